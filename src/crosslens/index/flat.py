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


def best_allowed(scores: Floats, count: int, allowed: Mask) -> Integers:
    """Return the allowed places of the highest scores, best first, with ties in no particular order.

    A bar taken from a sample spares it most of a long array.
    """
    places = np.empty(0, np.int64)
    stride = count // 32
    if stride > 1 and len(sample := scores[::stride][allowed[::stride]]) > 64:
        places = np.flatnonzero(scores >= np.partition(sample, -64)[-64])
        places = places[allowed[places]]
    if len(places) < count:
        places = np.flatnonzero(allowed)
    return places[np.argsort(-scores[places])[:count]]


def spread_keys(live: Mask, count: int) -> Integers:
    """Return up to `count` of the live keys, evenly spaced."""
    keys = np.flatnonzero(live)
    return keys[np.linspace(0, len(keys) - 1, min(len(keys), count), dtype=np.int64)]


class FlatIndex:
    """Row n is the vector of key n, and counts only where `live`."""

    is_exact = True
    """Whether `estimates` are the scores themselves."""

    def __init__(self, vectors: Rows, live: Mask) -> None:
        self.vectors, self.live = vectors, live
        self._last_scan: tuple[bytes, Floats] = (b"", np.empty(0, np.float32))

    def rows(self, keys: Integers) -> Floats:
        """Return the given keys' vectors."""
        return self.vectors[keys]

    def scores(self, query: Floats, keys: Integers) -> Floats:
        """Score the given keys."""
        if not len(keys):
            return np.empty(0, np.float32)
        if self.is_exact and len(keys) > len(self.vectors.data) // 4:  # gathering rows takes longer than reading all
            return self.estimates(query)[keys]
        return self.vectors.products(query, keys)

    def estimates(self, query: Floats) -> Floats:
        """Score every key as quickly as can be. The ranking and the match set share a scan, so the last is kept."""
        last_query, estimates = self._last_scan
        if last_query != query.tobytes():
            estimates = self._scan(query) if self.live.any() else np.zeros(len(self.live), np.float32)
            estimates.flags.writeable = False
            self._last_scan = (query.tobytes(), estimates)
        return estimates

    def _scan(self, query: Floats) -> Floats:
        return self.vectors.all_products(query)

    def shortlist(self, query: Floats, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        keys = np.flatnonzero(allowed)
        return keys[best(self.scores(query, keys), count)]

    def spread_keys(self, count: int) -> Integers:
        """Return keys spread evenly over the whole collection."""
        return spread_keys(self.live, count)

    @cached_property
    def sample_keys(self) -> Integers:
        """The keys that statistics are taken from."""
        return self.spread_keys(_SAMPLE)

    @cached_property
    def sample(self) -> Floats:
        """Their vectors."""
        return self.rows(self.sample_keys)
