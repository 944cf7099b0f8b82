"""Reduces rows of scores and grades to groups of ties, and measures them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.compiled import kernel
from crosslens.evaluation.formulas import Doubles, formula
from crosslens.records import Floats

Grades = NDArray[np.uint8]
_UNRANKED = 0xFF800000  # the key of minus infinity


def measure_scores(scores: Floats, grades: Grades, *settings: Any) -> None:
    """Sort each row with its grades packed into the keys, which is several times faster than an argsort."""
    keys = _sort_keys(scores.view(np.uint32), grades)
    keys.sort(axis=1)
    _measure_sorted(keys, *settings)


@kernel
def _sort_keys(bits: NDArray[np.uint32], grades: Grades) -> NDArray[np.int64]:
    keys = np.empty(bits.shape, np.int64)
    for row in range(len(bits)):
        for place in range(bits.shape[1]):
            word = np.int64(bits[row, place])
            # A float's bits, read so that a higher score is a lower integer and the two zeros are one.
            descending = word if word > 0x80000000 else 0x7FFFFFFF - (word & 0x7FFFFFFF)
            keys[row, place] = descending << 8 | grades[row, place]
    return keys


@kernel
def _measure_sorted(keys: NDArray[np.int64], gains: Doubles, wanted: Doubles, sums: Doubles, out: Doubles) -> None:
    size = keys.shape[1]
    groups = np.empty((size + 1, 4))
    for row in range(len(keys)):
        line, counts = keys[row], np.zeros(len(gains))
        ranked = np.searchsorted(line, _UNRANKED << 8)
        count = start = hits = 0
        gain = 0.0
        for place in range(ranked):
            grade = line[place] & 255
            hits += grade > 0
            gain += gains[grade]
            if place + 1 == ranked or line[place + 1] >> 8 != line[place] >> 8:
                groups[count, 0], groups[count, 1], groups[count, 2], groups[count, 3] = (
                    start,
                    place + 1 - start,
                    hits,
                    gain,
                )
                count += hits > 0
                start, hits, gain = place + 1, 0, 0.0
        for grade in range(1, len(gains)):
            counts[grade] = np.sum(line & 255 == grade)
        _fill(groups[:count], counts, float(ranked), gains, wanted, sums, out[row])


@kernel
def tally(distances: NDArray[np.uint16], grades: Grades, levels: int, bits: int) -> NDArray[np.int32]:
    """Count each row's items by Hamming distance and grade, which needs no sort."""
    counts = np.zeros((len(distances), bits + 1, levels), np.int32)
    for row in range(len(distances)):
        cells = counts[row].ravel()
        for place in range(distances.shape[1]):
            cells[np.uint32(distances[row, place] * levels + grades[row, place])] += 1
    return counts


@kernel
def measure_tallies(counts: NDArray[np.int32], gains: Doubles, wanted: Doubles, sums: Doubles, out: Doubles) -> None:
    """Measure the rankings that `tally` describes."""
    groups = np.empty((counts.shape[1] + 1, 4))
    for row in range(len(counts)):
        count, before, by_grade = 0, 0.0, np.zeros(len(gains))
        for tied in counts[row]:
            size, gain = tied.sum(), 0.0
            for grade in range(len(gains)):
                gain += tied[grade] * gains[grade]
                by_grade[grade] += tied[grade]
            groups[count, 0], groups[count, 1], groups[count, 2], groups[count, 3] = before, size, size - tied[0], gain
            count += size > tied[0]
            before += size
        _fill(groups[:count], by_grade, before, gains, wanted, sums, out[row])


@kernel
def _fill(
    groups: Doubles, by_grade: Doubles, ranked: float, gains: Doubles, wanted: Doubles, sums: Doubles, out: Doubles
) -> None:
    ideal, count, relevant = np.empty((len(gains), 4)), 0, 0.0
    for grade in range(len(gains) - 1, 0, -1):
        size = by_grade[grade]
        if size:
            ideal[count, 0], ideal[count, 1], ideal[count, 2], ideal[count, 3] = (
                relevant,
                size,
                size,
                size * gains[grade],
            )
            count, relevant = count + 1, relevant + size
    for place in range(len(wanted)):
        out[place] = formula(int(wanted[place, 0]), wanted[place, 1], groups, ideal[:count], ranked, sums)
    out[-2], out[-1] = relevant, ranked
