"""Photos and weights for timing on a machine that has neither the data nor the model."""

import functools
import io
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import sentencepiece
import skimage.data
import transformers
from PIL import Image

from benchmarks.data import WORK
from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.files import built_once

_TILE = (320, 240)


@functools.cache
def _photos():
    return [Image.fromarray(getattr(skimage.data, name)()) for name in ("chelsea", "astronaut", "coffee", "rocket")]


def _save_mosaic(folder, size, number):
    random, mosaic = np.random.default_rng(number), Image.new("RGB", size)
    for top in range(0, size[1], _TILE[1]):
        for left in range(0, size[0], _TILE[0]):
            photo = _photos()[random.integers(4)]
            x, y = random.integers(np.subtract(photo.size, _TILE)).tolist()
            mosaic.paste(photo.crop((x, y, x + _TILE[0], y + _TILE[1])), (left, top))
    mosaic.save(folder / f"{number}.jpg", quality=92)


def jpegs(count, size):
    """Return a folder of distinct JPEGs, each a mosaic of unscaled crops of photos, so that it has a photo's detail."""

    def build(folder):
        with ProcessPoolExecutor() as pool:
            list(pool.map(functools.partial(_save_mosaic, folder, size), range(count), chunksize=16))

    return built_once(WORK / f"jpegs-{count}-{size[0]}", build)


def random_siglip(folder, **sizes):
    """Save the default encoder's architecture, or one of other `sizes`, with random weights and a small vocabulary."""
    words = {"vocab_size": 128, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.SiglipConfig(text_config=sizes | words, vision_config=sizes)
    transformers.SiglipModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessorPil(resample=Image.Resampling.BILINEAR).save_pretrained(folder)
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(EVERYDAY), model_writer=pieces, vocab_size=128, pad_id=3, minloglevel=2
    )
    (folder / "tokenizer.model").write_bytes(pieces.getvalue())
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GemmaTokenizer"}')
