"""Reduces rows of scores and grades to groups of ties, and measures them.

`gains` has the gain of each grade, `measures` has a (`Measure`, k) row for each measure, and `formulas` describes
`groups` and `sums`. Each row of `out` receives the measures, then the numbers of relevant and of ranked items.
"""

import numpy as np
from numpy.typing import NDArray

from crosslens.compiled import kernel
from crosslens.evaluation.formulas import Doubles, compute_measure
from crosslens.records import Floats

Grades = NDArray[np.uint8]
_UNRANKED = 0xFF800000  # the key of minus infinity


def measure_scores(
    scores: Floats, grades: Grades, gains: Doubles, measures: Doubles, sums: Doubles, out: Doubles
) -> None:
    """Sort each row with its grades packed into the keys, which is several times faster than an argsort."""
    keys = _sort_keys(scores.view(np.uint32), grades)
    keys.sort(axis=1)
    _measure_sorted(keys, gains, measures, sums, out)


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
def _set_group(groups: Doubles, row: int, before: float, size: float, hits: float, gain: float) -> None:
    groups[row, 0] = before
    groups[row, 1] = size
    groups[row, 2] = hits
    groups[row, 3] = gain


@kernel
def _measure_sorted(keys: NDArray[np.int64], gains: Doubles, measures: Doubles, sums: Doubles, out: Doubles) -> None:
    size = keys.shape[1]
    groups = np.empty((size + 1, 4))
    for row in range(len(keys)):
        row_keys = keys[row]
        ranked = np.searchsorted(row_keys, _UNRANKED << 8)
        count = start = hits = 0
        gain = 0.0
        for place in range(ranked):
            grade = row_keys[place] & 255
            hits += grade > 0
            gain += gains[grade]
            if place + 1 == ranked or row_keys[place + 1] >> 8 != row_keys[place] >> 8:
                _set_group(groups, count, start, place + 1 - start, hits, gain)
                count += hits > 0  # a group with no hits is overwritten, which needs no branch
                start = place + 1
                hits = 0
                gain = 0.0
        by_grade = np.zeros(len(gains))
        for grade in range(1, len(gains)):
            by_grade[grade] = np.sum(row_keys & 255 == grade)
        _measure_groups(groups[:count], by_grade, float(ranked), gains, measures, sums, out[row])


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
def measure_tallies(counts: NDArray[np.int32], gains: Doubles, measures: Doubles, sums: Doubles, out: Doubles) -> None:
    """Measure the rankings that `tally` describes."""
    groups = np.empty((counts.shape[1] + 1, 4))
    for row in range(len(counts)):
        count = 0
        before = 0.0
        by_grade = np.zeros(len(gains))
        for tied in counts[row]:
            size = tied.sum()
            gain = 0.0
            for grade in range(len(gains)):
                gain += tied[grade] * gains[grade]
                by_grade[grade] += tied[grade]
            hits = size - tied[0]
            _set_group(groups, count, before, size, hits, gain)
            count += hits > 0
            before += size
        _measure_groups(groups[:count], by_grade, before, gains, measures, sums, out[row])


@kernel
def _measure_groups(
    groups: Doubles, by_grade: Doubles, ranked: float, gains: Doubles, measures: Doubles, sums: Doubles, out: Doubles
) -> None:
    """Fill in one row of `out`. `by_grade` counts the query's items of each grade, which gives the ideal ranking."""
    ideal = np.empty((len(gains), 4))
    count = 0
    relevant = 0.0
    for grade in range(len(gains) - 1, 0, -1):
        size = by_grade[grade]
        if size:
            _set_group(ideal, count, relevant, size, size, size * gains[grade])
            count += 1
            relevant += size
    for column in range(len(measures)):
        name, k = int(measures[column, 0]), measures[column, 1]
        out[column] = compute_measure(name, k, groups, ideal[:count], ranked, sums)
    out[-2] = relevant
    out[-1] = ranked
