"""Text towers. Each takes rows of token ids, padded with −1."""

from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import Tensor, nn
from torch.nn import functional

from crosslens.encoders.pytorch.tower import Tower
from crosslens.encoders.word_vectors import read_word2vec

_MAX_VOCABULARY = 200_000
_MAX_TOKENS = 128
_WINDOWS = (3, 4, 5)
_FILTERS = 100


class HubTexts(Tower):
    """A sentence-transformers model with its `pooling`, or the text tower of a CLIP model."""

    def __init__(self, model: Any, tokenizer: Any, limit: int, pooling: str) -> None:
        super().__init__()
        self.model = getattr(model, "text_model", model)
        self.projection = getattr(model, "text_projection", None)
        self.input_config = {"untrained": False}
        self._pooling = pooling
        self._pad_id = tokenizer.pad_token_id or 0
        self.tokenizer = tokenizer.backend_tokenizer
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(limit)

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Encode a batch."""
        mask = inputs >= 0
        output = self.model(input_ids=torch.where(mask, inputs, self._pad_id), attention_mask=mask.long())
        tokens = output.last_hidden_state
        if self.projection:
            pooled = output.get("pooler_output")
            if pooled is None:
                pooled = tokens[:, 0]
            return torch.as_tensor(self.projection(pooled)[:, None])
        if self._pooling == "cls":
            return torch.as_tensor(tokens[:, :1])
        mean_weights = mask / mask.sum(dim=1, keepdim=True).clamp(min=1)
        return torch.as_tensor(mean_weights[:, None].to(tokens.dtype) @ tokens)


class SentenceCnn(Tower):
    """Kim's network (2014) over fixed word vectors. It starts from the same random weights on every machine."""

    def __init__(self, path: str) -> None:
        super().__init__()
        words, vectors = read_word2vec(path, _MAX_VOCABULARY)
        self.input_config = {"untrained": True}
        self.tokenizer = _word_tokenizer(words)
        embeddings = functional.normalize(torch.tensor(vectors))
        # Row 0, for unknown words, is zero.
        self.table = nn.Buffer(functional.pad(embeddings, (0, 0, 1, 0)), persistent=False)
        self.filters = nn.ModuleList(nn.Conv1d(vectors.shape[1], _FILTERS, window) for window in _WINDOWS)
        random = np.random.RandomState(0)  # the one generator whose stream NumPy promises to keep
        for parameter in self.parameters():
            # Biases draw values too, and then start at zero. Skipping the draw would change the later weights.
            values = random.normal(0, 0.1, parameter.shape)
            if parameter.ndim == 1:
                values *= 0
            parameter.data = torch.tensor(values, dtype=torch.float32)

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Take each filter's strongest response, among the windows that start at a word."""
        words = self.table[inputs.clamp(min=0)].mT
        mask = (inputs >= 0)[:, None]
        maxima = []
        for window, convolution in zip(_WINDOWS, self.filters, strict=True):
            responses = convolution(functional.pad(words, (0, window - 1))).relu() * mask
            maxima.append(responses.amax(dim=2))
        return torch.cat(maxima, dim=1)[:, None]


def _word_tokenizer(words: list[str]) -> Tokenizer:
    """Number lower-cased words from 1, leaving 0 for unknown ones."""
    ids: dict[str, int] = {}
    for word_id, word in enumerate(words, 1):
        ids.setdefault(word.lower(), word_id)  # the commonest spelling comes first in the file
    tokenizer = Tokenizer(models.WordLevel(ids | {"[?]": 0}, "[?]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer
