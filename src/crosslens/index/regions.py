"""Scores pictures by their best region together with the whole picture.

    score = (max_r q · region_r + w q · whole) / (1 + w)

A region is the picture's mean region plus a coded deviation. The mean and the whole picture are the same for all r, so
they are cached as one `context` vector, and only the deviations are compared one by one.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crosslens.bits import PackedBits
from crosslens.index.codes import QuantisedQuery, use_kernel
from crosslens.index.flat import FlatIndex, spread_keys
from crosslens.index.mirror import Arrays, Mirror
from crosslens.index.rows import Rows, resized
from crosslens.index.two_stage import vector_index
from crosslens.records import Floats, Integers
from crosslens.regions import Regions, decoded

WHOLE_WEIGHT = 0.5
"""w. It is part of the cache's name."""
POOLED_REGIONS = 2
_QUERY_BITS = 3
_MEAN_LEVEL = 1.63  # what a sign alone stands for, since 32% of normal coordinates have the level 3
_SAMPLE = 256
_COMPILED_FROM = 1000
_PICTURES_AT_ONCE = 64


class RegionQuery(NamedTuple):
    """A query vector, and its coordinates in the encoder's region basis."""

    vector: Floats
    coordinates: QuantisedQuery
    pooled: bool = False
    """Whether the mean of the two best regions counts, in place of the best."""

    @classmethod
    def of(cls, vector: Floats, basis: Floats, *, pooled: bool = False) -> RegionQuery:
        """Project and quantise a vector."""
        return cls(vector, QuantisedQuery.of(np.vecdot(basis.T, vector), _QUERY_BITS), pooled)


def region_rows(regions: Regions, wholes: Floats) -> Arrays:
    """Return what `RegionIndex` caches. The sketch is the signs of the first, most distinct, half of the regions."""
    half = (regions.codes.shape[3] + 1) // 2
    return {
        "context": (regions.means + WHOLE_WEIGHT * wholes) / np.float32(1 + WHOLE_WEIGHT),
        "deviations": regions.codes,
        "steps": regions.scales / np.float32(1 + WHOLE_WEIGHT),
        "sketch": regions.codes[:, :1, :, :half],
        "layout": regions.layouts,
    }


class RegionIndex:
    """Has the regions of those of a table's first `size` keys that are `live`. `derive` reads their `region_rows`."""

    def __init__(self, mirror: Mirror, derive: Callable[[Integers], Arrays], size: int) -> None:
        columns, mirror = mirror.open(derive)
        self._rows: dict[str, Rows] = {name: rows.resized(size) for name, rows in columns.items()}
        self.live = self._rows["context"].slots > 0
        # The mirror may be newer than the snapshot, and what is derived from it needs all of its rows.
        self._context: FlatIndex = vector_index(mirror, columns["context"], columns["context"].slots > 0)

    @cached_property
    def sample_keys(self) -> Integers:
        """Live keys, spread evenly, that statistics are taken from."""
        return spread_keys(self.live, _SAMPLE)

    def scores(self, query: RegionQuery, keys: Integers) -> Floats:
        """Score some live keys."""
        return self._context.scores(query.vector, keys) + self._best("deviations", query, keys)

    def estimates(self, query: RegionQuery) -> Floats:
        """Score every key roughly, from a quarter of the codes."""
        keys = np.flatnonzero(self.live)
        estimates = resized(self._context.estimates(query.vector), len(self.live)).copy()
        estimates[keys] += _MEAN_LEVEL * self._best("sketch", query, keys)
        return estimates

    def contexts(self, keys: Integers) -> Floats:
        """Return the part that all of a picture's regions share, for some live keys."""
        return self._context.rows(keys)

    def deviations(self, keys: Integers, coordinates: int) -> Floats:
        """Return (key, region, coordinate): what each region adds to its context, in the region basis."""
        return decoded(self._rows["deviations"][keys], self._rows["steps"][keys], coordinates)

    def patch_scores(self, query: RegionQuery, keys: Integers) -> Floats:
        """Return (key, row, column): the deviation's score for the region that each patch belongs to."""
        layouts = self._rows["layout"][keys]
        scores = deviation_scores(self._rows["deviations"][keys], self._rows["steps"][keys], query.coordinates)
        return np.asarray(scores[np.arange(len(keys))[:, None, None], layouts] * query.coordinates.unit)

    def _best(self, column: str, query: RegionQuery, keys: Integers) -> Floats:
        codes, steps, coordinates = self._rows[column], self._rows["steps"], query.coordinates
        if use_kernel(len(keys), _COMPILED_FROM):
            from crosslens.index.region_scan import best_scores

            agreed = _agreed(codes.data, coordinates)
            best = best_scores(codes.data, steps.data, codes.fetched(keys), coordinates.planes, agreed, query.pooled)
        else:
            best = np.empty(len(keys), np.float32)
            for start in range(0, len(keys), _PICTURES_AT_ONCE):
                block = slice(start, start + _PICTURES_AT_ONCE)
                scores = deviation_scores(codes[keys[block]], steps[keys[block]], coordinates)
                best[block] = np.sort(scores)[:, -POOLED_REGIONS:].mean(axis=1) if query.pooled else scores.max(axis=1)
        return best * coordinates.unit


def deviation_scores(codes: PackedBits, scales: Floats, query: QuantisedQuery) -> Floats:
    """Return (picture, region): inner products in the query's unit, for `codes` as in `Regions` or a part of them."""
    pictures, planes, _, count = codes.shape
    differing = np.zeros((pictures, count), np.int32)
    for query_plane, words in enumerate(query.planes):
        by_plane = np.bitwise_count(codes ^ words[:, None]).sum(axis=2, dtype=np.uint16)
        for plane in range(planes):
            differing += by_plane[:, plane].astype(np.int32) << (query_plane + planes - 1 - plane)
    return (_agreed(codes, query) - 2 * differing).astype(np.float32) * scales[:, :count]


def _agreed(codes: PackedBits, query: QuantisedQuery) -> int:
    """Return the inner product of levels if every bit agreed."""
    return int(query.length * (2 ** len(query.planes) - 1) * (2 ** codes.shape[1] - 1))
