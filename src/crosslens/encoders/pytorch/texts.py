"""Text towers. Each takes rows of token numbers, padded with −1."""

from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn
from torch.nn import functional

from crosslens.encoders.pytorch.tower import Tower

_MOST_WORDS, _SENTENCE_WORDS = 200_000, 128
_WINDOWS, _FILTERS = (3, 4, 5), 100


class HubTexts(Tower):
    """A sentence-transformers model with its `pooling`, or the text half of a CLIP model."""

    def __init__(self, model: Any, tokenizer: Any, limit: int, pooling: str) -> None:
        super().__init__()
        self.model, self.projection = getattr(model, "text_model", model), getattr(model, "text_projection", None)
        self.about, self._pooling, self._padding = {"untrained": False}, pooling, tokenizer.pad_token_id or 0
        self.tokenizer = tokenizer.backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(limit)

    def forward(self, inputs: Tensor, regions: bool = False) -> Tensor:
        """Encode a batch."""
        real = inputs >= 0
        output = self.model(input_ids=torch.where(real, inputs, self._padding), attention_mask=real.long())
        tokens, pooled = output.last_hidden_state, output.get("pooler_output")
        if self.projection:
            return torch.as_tensor(self.projection(tokens[:, 0] if pooled is None else pooled)[:, None])
        if self._pooling == "cls":
            return torch.as_tensor(tokens[:, :1])
        return torch.as_tensor((real / real.sum(dim=1, keepdim=True).clamp(min=1))[:, None].to(tokens.dtype) @ tokens)


class SentenceCnn(Tower):
    """Kim's network (2014) over fixed word vectors. It starts from the same random weights on every machine."""

    def __init__(self, path: str) -> None:
        from gensim.models import KeyedVectors

        super().__init__()
        binary = path.lower().removesuffix(".gz").endswith(".bin")
        read = KeyedVectors.load_word2vec_format(path, binary=binary, unicode_errors="replace", limit=_MOST_WORDS)
        # The commonest spelling comes first in the file, and wins. Number 0 is an unknown word.
        numbers = {word.lower(): number for number, word in reversed(list(enumerate(read.index_to_key, 1)))}
        self.about, self.tokenizer = {"untrained": True}, Tokenizer(models.WordLevel(numbers | {"[?]": 0}, "[?]"))
        self.tokenizer.normalizer, self.tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
        self.tokenizer.enable_truncation(_SENTENCE_WORDS)
        self.table = nn.Buffer(
            functional.pad(functional.normalize(torch.tensor(read.vectors)), (0, 0, 1, 0)), persistent=False
        )
        self.filters = nn.ModuleList(nn.Conv1d(read.vector_size, _FILTERS, window) for window in _WINDOWS)
        random = np.random.RandomState(0)  # the one generator whose stream NumPy promises to keep
        for parameter in self.parameters():
            parameter.data = torch.tensor(
                random.normal(0, 0.1, parameter.shape) * (parameter.ndim > 1), dtype=torch.float32
            )

    def forward(self, inputs: Tensor, regions: bool = False) -> Tensor:
        """Take each filter's strongest response, among the windows that start at a word."""
        words, real = self.table[inputs.clamp(min=0)].mT, (inputs >= 0)[:, None]
        responses = (
            layer(functional.pad(words, (0, window - 1))).relu() * real
            for window, layer in zip(_WINDOWS, self.filters, strict=True)
        )
        return torch.cat([response.amax(dim=2) for response in responses], dim=1)[:, None]
