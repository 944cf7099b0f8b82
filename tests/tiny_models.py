"""Real architectures at toy sizes, with random weights, saved as a hub model is."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tests.fakes import COLOURS
from tests.worlds import CLASSES

WORDS = ["[unk]", "[pad]", "[end]", *COLOURS, *sorted(set(CLASSES.values())), "thing", "picture", "one", "a", "dog"]
TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2}


def _save(folder, model, *processors):
    for part in (model, *processors):
        part.save_pretrained(folder)
    return folder


def _tokenizer():
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[unk]"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("$A [end]", special_tokens=[("[end]", 2)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[pad]", model_max_length=32)


def resnet(folder):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 40], depths=[1, 2])
    return _save(
        folder, transformers.ResNetModel(config), transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    )


def bert(folder):
    torch.manual_seed(0)
    return _save(folder, transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **TOWER)), _tokenizer())


def clip(folder):
    torch.manual_seed(0)
    text = TOWER | {"vocab_size": len(WORDS), "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 1}
    config = transformers.CLIPConfig(
        text_config=text | {"eos_token_id": 2},
        vision_config=TOWER | {"image_size": 32, "patch_size": 8},
        projection_dim=24,
    )
    framing = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    return _save(folder, transformers.CLIPModel(config), framing, _tokenizer())


def word2vec(path):
    """The binary layout of word2vec's own tool."""
    vectors = np.random.default_rng(0).standard_normal((len(WORDS), 20)).astype("<f4")
    rows = (
        word.capitalize().encode() + b" " + vector.tobytes() + b"\n"
        for word, vector in zip(WORDS, vectors, strict=True)
    )
    path.write_bytes(f"{len(WORDS)} 20\n".encode() + b"".join(rows))
    return path
