"""Each measure for one query, as its expectation over every order of tied scores.

A ranking arrives as `groups`, one row for each run of tied items that holds a relevant one:
(items before it, its size, its relevant items, their total gain). `sums` has running totals by rank:
row 0 of 1/rank, row 1 of the discount 1/log2(rank + 1), and row 2 of log(rank).
"""

import math
from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from crosslens.compiled import kernel

Doubles = NDArray[np.float64]
"""An array of 64-bit floats, where `Floats` has 32-bit ones."""


class Measure(IntEnum):
    """The measures. `docs/methods.md` defines them; the last two are points on curves."""

    MAP = auto()
    MAP_MIN = auto()
    MAP_FOUND = auto()
    MAP_FIRST = auto()
    PRECISION = auto()
    RECALL = auto()
    HIT = auto()
    MRR = auto()
    DCG = auto()
    NDCG = auto()
    AUC = auto()
    PRECISION_AT_RECALL = auto()
    RECALL_AT_FALLOUT = auto()


def running_sums(size: int) -> Doubles:
    """Return `sums` for rankings of up to `size` items."""
    ranks = np.arange(1, size + 1)
    terms = [1 / ranks, 1 / np.log2(ranks + 1), np.log(ranks)]
    return np.pad(np.cumsum(terms, axis=1), ((0, 0), (1, 0)))


@kernel
def _log_choose(n: float, k: float, sums: Doubles) -> float:
    return float(sums[2, int(n)] - sums[2, int(k)] - sums[2, int(n - k)]) if 0 <= k <= n else -math.inf


@kernel
def _hypergeometric(size: float, hits: float, drawn: float, found: float, sums: Doubles) -> float:
    """The probability that the first `drawn` places of a group hold exactly `found` of its hits."""
    ways = _log_choose(hits, found, sums) + _log_choose(size - hits, drawn - found, sums)
    return math.exp(ways - _log_choose(size, drawn, sums))


@kernel
def _group_precision_sum(before: float, found: float, size: float, hits: float, places: float, sums: Doubles) -> float:
    """The sum of the precisions at the hits among a group's first places, after `found` earlier hits."""
    if size == 1:
        return hits * (found + 1) / (before + 1)
    others = (hits - 1) / (size - 1)
    reciprocals = float(sums[0, int(before + places)] - sums[0, int(before)])
    return hits / size * (others * places + (found + 1 - others * (before + 1)) * reciprocals)


@kernel
def _precision_sum(groups: Doubles, k: float, sums: Doubles) -> float:
    """The sum of the precisions at the hits in the top k."""
    total = found = 0.0
    for row in range(len(groups)):
        before, size, hits = groups[row, 0], groups[row, 1], groups[row, 2]
        if before >= k:
            break
        total += _group_precision_sum(before, found, size, hits, min(size, k - before), sums)
        found += hits
    return total


@kernel
def _map_found(groups: Doubles, k: float, sums: Doubles) -> float:
    """Average precision in the top k, divided by the number of hits found there."""
    total = found = 0.0
    for before, size, hits, _ in groups:
        if before >= k:
            break
        if before + size > k:  # the divisor depends on how the tie falls, so average over that
            places = k - before
            fewest = 0 if found else 1  # with no hit at all, the measure is 0
            mean = 0.0
            for inside in range(fewest, int(min(hits, places)) + 1):
                with_group = total + _group_precision_sum(before, found, places, float(inside), places, sums)
                mean += _hypergeometric(size, hits, places, float(inside), sums) * with_group / (found + inside)
            return mean
        total += _group_precision_sum(before, found, size, hits, size, sums)
        found += hits
    return total / max(found, 1.0)


@kernel
def _expected_reciprocal_rank(before: float, size: float, hits: float, nth: float, sums: Doubles) -> float:
    """The expected 1/rank of a group's nth hit."""
    mean = 0.0
    for place in range(int(nth), int(size - hits + nth) + 1):
        probability = _hypergeometric(size, hits, place - 1.0, nth - 1, sums) * (hits - nth + 1) / (size - place + 1)
        mean += probability / (before + place)
    return mean


@kernel
def _precision_sum_of_first(groups: Doubles, count: float, sums: Doubles) -> float:
    """The sum of the precisions at the first `count` hits, wherever they rank."""
    total = found = 0.0
    for before, size, hits, _ in groups:
        if found + hits > count:
            for nth in range(1, int(count - found) + 1):
                total += (found + nth) * _expected_reciprocal_rank(before, size, hits, float(nth), sums)
            break
        total += _group_precision_sum(before, found, size, hits, size, sums)
        found += hits
    return total


@kernel
def _hits_within(groups: Doubles, k: float) -> float:
    found = 0.0
    for before, size, hits, _ in groups:
        if before >= k:
            break
        found += hits * min(size, k - before) / size
    return found


@kernel
def _any_hit(groups: Doubles, k: float, sums: Doubles) -> float:
    before, size, hits, _ = groups[0]
    if before >= k:
        return 0.0
    return 1 - _hypergeometric(size, hits, min(size, k - before), 0.0, sums)


@kernel
def _dcg(groups: Doubles, k: float, sums: Doubles) -> float:
    total = 0.0
    for before, size, _, gain in groups:
        if before >= k:
            break
        total += gain / size * (sums[1, int(min(before + size, k))] - sums[1, int(before)])
    return total


@kernel
def _auc(groups: Doubles, relevant: float, irrelevant: float) -> float:
    wins = found = 0.0
    for before, size, hits, _ in groups:
        wins += hits * (irrelevant - (before - found) - (size - hits) / 2)
        found += hits
    return wins / (relevant * irrelevant) if irrelevant else math.nan


@kernel
def _precision_at_hit(groups: Doubles, wanted: float) -> float:
    """The precision at the expected rank of hit number `wanted`."""
    found = 0.0
    for before, size, hits, _ in groups:
        if found + hits >= wanted:
            return float(wanted / (before + (wanted - found) * (size + 1) / (hits + 1)))
        found += hits
    return 0.0


@kernel
def _hits_at_misses(groups: Doubles, allowed: float) -> float:
    """The number of hits when `allowed` irrelevant items have been retrieved."""
    found = 0.0
    for before, size, hits, _ in groups:
        spare = allowed - (before - found)
        if spare < size - hits:
            if spare > 0:
                found += hits * spare / (size - hits)
            return float(found)
        found += hits
    return found


@kernel
def compute_measure(  # noqa: C901
    name: int, k: float, groups: Doubles, ideal: Doubles, ranked: float, sums: Doubles
) -> float:
    """Compute a `Measure` at `k`. `ideal` is the best possible ranking, and `ranked` the length of this one."""
    if not len(groups):
        return math.nan if name == Measure.AUC else 0.0
    relevant = float(ideal[-1, 0] + ideal[-1, 1])
    if name == Measure.MAP:
        return _precision_sum(groups, k, sums) / relevant
    if name == Measure.MAP_MIN:
        return _precision_sum(groups, k, sums) / min(k, relevant)
    if name == Measure.MAP_FOUND:
        return _map_found(groups, k, sums)
    if name == Measure.MAP_FIRST:
        return _precision_sum_of_first(groups, min(k, relevant), sums) / min(k, relevant)
    if name == Measure.PRECISION:
        return _hits_within(groups, k) / k
    if name == Measure.RECALL:
        return _hits_within(groups, k) / relevant
    if name == Measure.HIT:
        return _any_hit(groups, k, sums)
    if name == Measure.MRR:
        return _expected_reciprocal_rank(groups[0, 0], groups[0, 1], groups[0, 2], 1.0, sums)
    if name == Measure.DCG:
        return _dcg(groups, k, sums)
    if name == Measure.NDCG:
        return _dcg(groups, k, sums) / _dcg(ideal, k, sums)
    if name == Measure.PRECISION_AT_RECALL:
        return _precision_at_hit(groups, max(1.0, math.ceil(k * relevant - 1e-9)))
    irrelevant = ranked - _hits_within(groups, math.inf)
    if name == Measure.AUC:
        return _auc(groups, relevant, irrelevant)
    return _hits_at_misses(groups, k * irrelevant) / relevant
