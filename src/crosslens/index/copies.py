"""Finds resized and recompressed copies by their perceptual hashes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import PackedBits
from crosslens.records import Integers

_BANDS = 16
_DIFFERING_BITS = _BANDS - 1  # so two hashes this close agree on at least one whole band
# In levels of 255. Two shades of one lipstick differ by 4, and 98% of resized copies by 3 or less.
_SAME_COLOURS = 3
_RESIZED_COLOURS = 8

Pairs = tuple[Integers, Integers]


def copies(hashes: NDArray[Any], areas_of: Callable[[Integers], Integers]) -> Iterator[Pairs]:
    """Yield pairs of positions in `hashes`, which are `perceptual.RECORD`s. `areas_of` gives their sizes in pixels.

    Pictures of one size must agree closely, since a shop's products are shot alike. A smaller picture may differ
    more, but is joined only to the one larger picture that it is most like.
    """
    _, distinct, same_as = np.unique(hashes.view(f"V{hashes.itemsize}"), return_index=True, return_inverse=True)
    yield np.arange(len(hashes)), distinct[same_as]
    nearest_larger = np.full(len(hashes), -1)
    least_difference = np.full(len(hashes), np.inf)
    for near in _near_pairs(hashes["shape"][distinct]):
        first, second = distinct[near[0]], distinct[near[1]]
        differences = np.abs(hashes["colours"][first].astype(np.int16) - hashes["colours"][second])
        alike = differences.max(axis=1) <= _RESIZED_COLOURS
        first, second, differences = first[alike], second[alike], differences[alike]
        growth = areas_of(second) - areas_of(first)
        same = (growth == 0) & (differences.max(axis=1) <= _SAME_COLOURS)
        yield first[same], second[same]

        smaller = np.where(growth > 0, first, second)[growth != 0]
        larger = np.where(growth > 0, second, first)[growth != 0]
        difference = np.square(differences[growth != 0]).sum(axis=1)
        np.minimum.at(least_difference, smaller, difference)
        is_nearest = difference == least_difference[smaller]
        nearest_larger[smaller[is_nearest]] = larger[is_nearest]
    resized = np.flatnonzero(nearest_larger >= 0)
    yield resized, nearest_larger[resized]


def _near_pairs(shapes: PackedBits) -> Iterator[Pairs]:
    """Yield every pair of hashes that differ in few bits, some more than once, without comparing them all."""
    bits = np.unpackbits(np.ascontiguousarray(shapes).view(np.uint8), axis=1)
    for band in range(_BANDS):
        # A band takes bits from all frequencies. The lowest ones alone would be the same for many pictures.
        chosen = (np.arange(_BANDS) * (_BANDS + 1) + band * _BANDS) % bits.shape[1]
        names = np.packbits(bits[:, chosen], axis=1).copy(order="C").view(np.uint16).ravel()
        order = np.argsort(names, kind="stable")
        names = names[order]
        starts = np.arange(len(order))
        for step in range(1, len(order)):
            starts = starts[starts + step < len(order)]
            starts = starts[names[starts] == names[starts + step]]
            if not len(starts):
                break
            first, second = order[starts], order[starts + step]
            near = np.bitwise_count(shapes[first] ^ shapes[second]).sum(axis=1) <= _DIFFERING_BITS
            if near.any():
                yield first[near], second[near]
