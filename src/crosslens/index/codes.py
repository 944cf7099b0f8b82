"""Search over a hashing model's codes, and the scans over packed bits that other indexes share."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import PackedBits, pack
from crosslens.index.flat import FlatIndex, best
from crosslens.index.tiles import LANES, Scales
from crosslens.records import Floats, Integers, Mask

_COMPILED_FROM = 20_000
_SCANS_BEFORE_COMPILING = 4
_ALWAYS_COMPILED = 100
_TILES_AT_ONCE = 16
_STEPS = {2: 1.0, 3: 0.59}  # in standard deviations: the best for normal coordinates (Max 1960)
_scans = itertools.count()


class QuantisedQuery(NamedTuple):
    """A vector of `length` coordinates, each of which is about `unit` × Σ 2^p (±1), with the signs of plane p."""

    planes: PackedBits
    unit: np.float32
    length: int

    @classmethod
    def of(cls, vector: Floats, bits: int) -> QuantisedQuery:
        """Keep 2 or 3 bits of each coordinate."""
        energy = float(vector @ vector)
        step = _STEPS[bits] * math.sqrt(energy / len(vector)) + 1e-20
        top = 2**bits - 1
        levels = np.rint(vector / step + top / 2).clip(0, top).astype(np.uint8)
        planes = pack((levels >> np.arange(bits)[:, None]) & 1 > 0)
        unit = energy / max(float(vector @ (2.0 * levels - top)), 1e-20)  # which makes inner products unbiased
        return cls(planes, np.float32(unit), len(vector))


def use_kernel(size: int, least: int) -> bool:
    """Say whether to run a scan of `size` keys compiled. NumPy gives the same result.

    Loading the kernels takes longer than several scans in NumPy, so small scans and one-off searches go without.
    """
    return size >= least and (size >= _ALWAYS_COMPILED * least or next(_scans) >= _SCANS_BEFORE_COMPILING)


def nearest_keys(tiles: PackedBits, query: PackedBits, count: int, allowed: Mask) -> Integers:
    """Return the nearest allowed keys."""
    if use_kernel(len(allowed), _COMPILED_FROM):
        from crosslens.index.hamming import nearest

        nearest_first: Integers = nearest(tiles, query[None], count, allowed)[0][0]
        return nearest_first
    keys = np.flatnonzero(allowed)
    return keys[best(-distances_in_numpy(tiles, query)[keys], count)]


def inner_products(tiles: PackedBits, query: QuantisedQuery, scales: Scales) -> Floats:
    """Return a query's inner product with each code, read as ± its scale."""
    agreed = query.length * (2 ** len(query.planes) - 1)
    if use_kernel(len(scales), _COMPILED_FROM):
        from crosslens.index.hamming import scaled_products

        return scaled_products(tiles, query.planes, scales, agreed, query.unit)
    levels = agreed - 2 * distances_in_numpy(tiles, query.planes)
    return np.asarray(levels.astype(np.float32) * query.unit * scales.astype(np.float32))


def distances_in_numpy(tiles: PackedBits, query: PackedBits) -> NDArray[np.int32]:
    """Return the distance from one query to every code, as `hamming.py` defines it."""
    distances = np.zeros((len(tiles), LANES), np.int32)
    for start in range(0, len(tiles), _TILES_AT_ONCE):
        block = slice(start, start + _TILES_AT_ONCE)
        for plane, words in enumerate(query):
            differing = np.bitwise_count(tiles[block] ^ words[:, None])
            distances[block] += differing.sum(axis=1, dtype=np.uint16) << plane
    return distances.ravel()


class HammingIndex(FlatIndex):
    """Scores are inner products with the codes read as ±1/√bits, which is 1 − 2 × distance / bits."""

    is_exact = False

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
        return np.asarray(np.vecdot(self.rows(keys), query)).round(4)

    def estimates(self, query: Floats) -> Floats:
        """Score every key by the query's signs."""
        distances = distances_in_numpy(self.tiles, pack(query >= 0)[None])[: len(self.live)]
        return (1 - 2 * distances / self.bits).astype(np.float32)

    def shortlist(self, query: Floats, count: int, allowed: Mask) -> Integers:
        """Return the allowed keys nearest to the query's signs."""
        return nearest_keys(self.tiles, pack(query >= 0)[None], count, allowed)
