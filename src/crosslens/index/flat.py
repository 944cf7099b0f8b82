"""Exact inner-product search over mapped vectors."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.index.rows import Rows
from crosslens.records import Floats, Integers, Mask

_SAMPLE = 1024


def best(scores: NDArray[Any], count: int) -> Integers:
    """Return the places of the highest scores, best first. Of equal scores the earlier wins."""
    places = np.arange(len(scores))
    if count < len(scores):
        bar = np.partition(scores, -count)[-count]
        places = np.flatnonzero(scores >= bar)
    return places[np.argsort(-scores[places], kind="stable")[:count]]


class FlatIndex:
    """Row n is the vector of key n, and counts only where `live`."""

    def __init__(self, vectors: Rows, live: Mask) -> None:
        self.vectors, self.live = vectors, live

    def rows(self, keys: Integers) -> Floats:
        """Return the given keys' vectors."""
        return self.vectors[keys]

    def scores(self, query: Floats, keys: Integers) -> Floats:
        """Score the given keys."""
        if not len(keys):
            return np.empty(0, np.float32)
        blocks = np.split(keys, range(256, len(keys), 256))  # small enough to stay in the processor's cache
        return np.concatenate([np.vecdot(self.rows(block), query) for block in blocks])

    def shortlist(self, query: Floats, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        keys = np.flatnonzero(allowed)
        # `vecdot` stays on one thread. A matrix product would leave BLAS threads spinning against the encoder.
        if len(keys) <= len(self.vectors.data) // 4:
            return keys[best(self.scores(query, keys), count)]
        return keys[best(np.vecdot(self.vectors.data, query)[self.vectors.slots[keys]], count)]

    def spread_keys(self, count: int) -> Integers:
        """Return keys spread evenly over the whole collection."""
        keys = np.flatnonzero(self.live)
        return keys[np.linspace(0, len(keys) - 1, min(len(keys), count), dtype=np.int64)]

    @cached_property
    def sample(self) -> Floats:
        """The vectors that statistics are taken from."""
        return self.rows(self.spread_keys(_SAMPLE))
