"""Hashed bag-of-words vectors, the text features of the cross-modal hashing papers."""

import re
import zlib
from collections.abc import Sequence

import numpy as np

from crosslens.encoders.base import unit
from crosslens.records import Floats

BAG_WIDTH = 2048


def bags_of_words(texts: Sequence[str]) -> Floats:
    """Flag each text's words by their hashes, so that no vocabulary is fitted and none can leak from test data."""
    bags = np.zeros((len(texts), BAG_WIDTH), np.float32)
    for bag, text in zip(bags, texts, strict=True):
        words = re.findall(r"\w+", text.casefold())
        buckets = [zlib.crc32(word.encode()) % BAG_WIDTH for word in words]
        bag[buckets] = 1
    return unit(bags)
