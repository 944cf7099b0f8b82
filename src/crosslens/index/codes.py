"""Search over a hashing model's codes, and the scan that it shares with two-stage search."""

import itertools

import numpy as np
from numpy.typing import NDArray

from crosslens.index.flat import FlatIndex, best
from crosslens.index.tiles import LANES, UNSCALED, PackedBits, Scales, pack
from crosslens.records import Floats, Integers, Mask

_COMPILED_FROM = 20_000
_SCANS_BEFORE_COMPILING = 4
_TILES_AT_ONCE = 16
_scans = itertools.count()


def nearest_keys(
    tiles: PackedBits, query: PackedBits, count: int, allowed: Mask, scales: Scales = UNSCALED
) -> Integers:
    """Return the nearest allowed keys.

    Loading the compiled kernel takes longer than several scans in NumPy, so small collections and one-off
    searches go without it. Both give the same keys.
    """
    if len(allowed) < _COMPILED_FROM or next(_scans) < _SCANS_BEFORE_COMPILING:
        return nearest_in_numpy(tiles, query, count, allowed, scales)
    from crosslens.index.hamming import nearest

    keys: Integers = nearest(tiles, query[None], count, allowed, scales)[0][0]
    return keys


def nearest_in_numpy(
    tiles: PackedBits, query: PackedBits, count: int, allowed: Mask, scales: Scales = UNSCALED
) -> Integers:
    """Do what `hamming.nearest` does, for one query."""
    distances = np.zeros((len(tiles), LANES), np.int32)
    for start in range(0, len(tiles), _TILES_AT_ONCE):
        block = slice(start, start + _TILES_AT_ONCE)
        for plane, words in enumerate(query):
            differing = np.bitwise_count(tiles[block] ^ words[:, None])
            distances[block] += differing.sum(axis=1, dtype=np.uint16) << plane
    keys = np.flatnonzero(allowed)
    found = distances.ravel()[keys]
    if len(scales):
        unrelated_distance = 32 * tiles.shape[1] * (2 ** len(query) - 1)
        found = (found - unrelated_distance) * scales[keys]
    return keys[best(-found, count)]


class HammingIndex(FlatIndex):
    """Scores are inner products with the codes read as ±1/√bits, which is 1 − 2 × distance / bits."""

    def __init__(self, tiles: PackedBits, live: Mask, bits: int) -> None:
        self.tiles = tiles
        self.live = live
        self.bits = bits

    def packed(self, keys: Integers) -> NDArray[np.uint8]:
        """Return codes as bytes."""
        words = np.ascontiguousarray(self.tiles[keys // LANES, :, keys % LANES])
        return words.view(np.uint8)[:, : self.bits // 8]

    def rows(self, keys: Integers) -> Floats:
        """Return codes as unit vectors."""
        signs = np.unpackbits(self.packed(keys), axis=1, bitorder="little").astype(np.float32) * 2 - 1
        return signs / np.float32(self.bits**0.5)

    def scores(self, query: Floats, keys: Integers) -> Floats:
        """Score the given keys, rounded so that equal distances tie exactly."""
        return super().scores(query, keys).round(4)

    def shortlist(self, query: Floats, count: int, allowed: Mask) -> Integers:
        """Return the allowed keys nearest to the query's signs."""
        return nearest_keys(self.tiles, pack(query >= 0)[None], count, allowed)
