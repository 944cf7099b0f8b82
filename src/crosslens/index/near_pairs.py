"""Finds the pairs of a large collection that may be near each other, from its sign codes.

Two signs differ with a chance of θ/π, for the angle θ between the centred vectors (Charikar 2002). Each round sorts the
rows into buckets by a few random bits, and compares whole codes only within a bucket.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import PackedBits
from crosslens.compiled import kernel, popcount
from crosslens.index.copies import Pairs
from crosslens.records import Floats, Integers

_MISS_RATE = 0.01
_SLACK = 2.75  # standard deviations of a Hamming distance
_ROUND_COST = 12  # for each row, in comparisons of two codes
_LARGEST_BUCKET = 512
_RUN = 4096  # rows
_ROW_BITS = 32


class Round(NamedTuple):
    """`runs` each hold whole buckets, as their names and rows. A bucket in `crowded` is best compared in full."""

    number: int
    runs: list[tuple[Integers, Integers]]
    crowded: list[Integers]


class NearPairs:
    """`codes` are shaped (row, word), and `radii` are the rows' distances from the centre."""

    def __init__(self, codes: PackedBits, radii: Floats, threshold: float) -> None:
        self._codes, self._radii = codes, radii
        self._reach = 2 * (1 - threshold)  # a squared distance
        bits = 64 * codes.shape[1]
        typical_cosine = max(0, 1 - (1 - threshold) / max(float(np.mean(radii**2)), 1e-6))
        differing = math.acos(typical_cosine) / math.pi
        same_sign = 1 - differing - math.sqrt(differing * (1 - differing) / bits)  # some pairs' codes differ by more

        def rounds_for(length: int) -> int:
            return math.ceil(math.log(_MISS_RATE) / math.log(max(1 - same_sign**length, 1e-9)))

        length = min(range(25), key=lambda length: rounds_for(length) * (_ROUND_COST + len(codes) / 2**length))
        random = np.random.default_rng(0)
        self.round_count = rounds_for(length)
        self._chosen = np.array([random.permutation(bits)[:length] for _ in range(self.round_count)], np.uint64)
        distances = np.arange(bits + 1)
        least = (distances - _SLACK * np.sqrt(distances * (1 - distances / bits))).clip(0)
        self._highest_cosines = np.cos(np.pi * least / bits).astype(np.float32)

    def rounds(self) -> Iterator[Round]:
        """Yield each round's buckets."""
        for number, chosen in enumerate(self._chosen):
            ordered = np.sort(_named_rows(self._codes, chosen))
            names, rows = ordered >> _ROW_BITS, ordered & (2**_ROW_BITS - 1)
            starts = np.flatnonzero(np.diff(names, prepend=-1))
            sizes = np.diff(starts, append=len(names))
            is_crowded = sizes > _LARGEST_BUCKET
            crowded = [rows[start : start + size] for start, size in np.c_[starts, sizes][is_crowded]]
            if crowded:
                kept = np.repeat(~is_crowded, sizes)
                names, rows = names[kept], rows[kept]
            cuts = np.searchsorted(names, names[_RUN::_RUN])
            yield Round(number, list(zip(np.split(names, cuts), np.split(rows, cuts), strict=True)), crowded)

    def candidates(self, number: int, names: Integers, rows: Integers) -> Pairs:
        """Return the pairs of a run's rows that may be near, unless an earlier round has had them."""
        codes, radii = self._codes[rows], self._radii[rows]
        pairs = _candidates(codes, radii, names, self._highest_cosines, self._reach, self._chosen[:number])
        return rows[pairs[:, 0]], rows[pairs[:, 1]]


@kernel
def _bit(code: PackedBits, place: np.uint64) -> int:
    return int(np.int64((code[place >> np.uint64(6)] >> (place & np.uint64(63))) & np.uint64(1)))


@kernel
def _named_rows(codes: PackedBits, chosen: NDArray[np.uint64]) -> Integers:
    """Return each row's chosen bits and its number, in one integer."""
    named = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        code, name = codes[row], 0
        for place in chosen:
            name = name << 1 | _bit(code, place)
        named[row] = name << _ROW_BITS | row
    return named


@kernel
def _shared_a_bucket(first: PackedBits, second: PackedBits, rounds: NDArray[np.uint64]) -> bool:
    for chosen in rounds:
        agreed = 0
        while agreed < len(chosen) and _bit(first, chosen[agreed]) == _bit(second, chosen[agreed]):
            agreed += 1
        if agreed == len(chosen):
            return True
    return False


@kernel
def _candidates(
    codes: PackedBits, radii: Floats, names: Integers, cosines: Floats, reach: float, earlier: NDArray[np.uint64]
) -> NDArray[np.int32]:
    pairs, count = np.empty((len(codes) * _LARGEST_BUCKET // 2, 2), np.int32), 0
    for first in range(len(codes)):
        for second in range(first + 1, len(codes)):
            if names[second] != names[first]:
                break
            distance = np.uint64(0)
            for word in range(codes.shape[1]):
                distance += popcount(codes[first, word] ^ codes[second, word])
            least = radii[first] ** 2 + radii[second] ** 2 - 2 * radii[first] * radii[second] * cosines[distance]
            if least <= reach and not _shared_a_bucket(codes[first], codes[second], earlier):
                pairs[count, 0], pairs[count, 1] = first, second
                count += 1
    return pairs[:count]
