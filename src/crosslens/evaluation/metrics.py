"""Measures every query's ranking, a block of queries at a time."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.compiled import CORES, kernel, pool
from crosslens.errors import QueryError
from crosslens.evaluation import ties
from crosslens.evaluation.formulas import Doubles, Measure, running_sums
from crosslens.evaluation.ties import Grades
from crosslens.records import Mask

STANDARD = (
    *("map", "hit@1", "hit@5", "hit@10", "precision@5", "precision@10", "recall@10", "mrr", "ndcg@10", "auc"),
    *("map_found@50", "map_min@50", "map_first@50"),
)
_BLOCK_CELLS = 8_000_000
_CELLS_FOR_A_THREAD = 100_000
_NEED_K = set(Measure) - {Measure.MAP, Measure.NDCG, Measure.DCG, Measure.MRR, Measure.AUC}


@dataclass(frozen=True)
class Scores:
    """Each query's value of each measure, with its numbers of `relevant` and `ranked` items."""

    per_query: dict[str, Doubles]
    relevant: Doubles
    ranked: Doubles
    by_radius: dict[str, list[float]] = field(default_factory=dict)
    """For codes: mean precision and recall within each Hamming radius."""

    def mean(self, name: str) -> float | None:
        """Average a measure over the queries for which it is defined."""
        values = self.per_query[name]
        return None if np.isnan(values).all() else float(np.nanmean(values))

    def summary(self) -> dict[str, Any]:
        """Return the means. `chance` is the precision of a random ranking, and about its mAP."""
        summary: dict[str, Any] = {name: self.mean(name) for name in self.per_query}
        summary["chance"] = float(np.mean(self.relevant / np.maximum(self.ranked, self.relevant.clip(1))))
        summary["queries"] = len(self.relevant)
        summary["queries_without_relevant"] = int(np.sum(self.relevant == 0))
        defined = {name: int(np.sum(~np.isnan(values))) for name, values in self.per_query.items()}
        partly_defined = {name: count for name, count in defined.items() if count < len(self.relevant)}
        if partly_defined:
            summary["queries_kept"] = partly_defined
        if self.by_radius:
            summary["by_radius"] = self.by_radius
        return summary


def measure(
    shape: tuple[int, int],
    scores: Callable[[slice], NDArray[Any]],
    grades: Callable[[slice], Grades | Mask],
    names: Sequence[str] = STANDARD,
    *,
    bits: int | None = None,
    exponential_gain: bool = False,
) -> Scores:
    """Measure a (queries, gallery) matrix that the two functions produce for any slice of queries.

    In `scores`, higher is better, and minus infinity means that the item was not returned. With `bits`, the
    scores are Hamming distances between codes of that length. In `grades`, above 0 is relevant; an item's gain is
    its grade, or 2^grade − 1 with `exponential_gain`. `names` are measures such as "map" or "ndcg@10".
    """
    query_count, gallery_size = shape
    measures = np.array([_parse(name) for name in names], float).reshape(-1, 2)
    sums = running_sums(gallery_size)
    out = np.zeros((query_count, len(names) + 2))
    tallies: list[NDArray[np.int32]] = []
    step = max(1, _BLOCK_CELLS // max(gallery_size, 1))
    for start in range(0, query_count, step):
        rows = slice(start, min(start + step, query_count))
        block = np.ascontiguousarray(scores(rows), np.uint16 if bits else np.float32)
        block_grades = _as_grades(grades(rows))
        gains = np.arange(block_grades.max(initial=1) + 1.0)
        if exponential_gain:
            gains = 2**gains - 1
        tallies += _measure_block(block, block_grades, gains, measures, sums, out=out[rows], bits=bits)
    per_query = dict(zip(names, out.T, strict=False))
    return Scores(per_query, relevant=out[:, -2], ranked=out[:, -1], by_radius=_by_radius(tallies))


def _as_grades(values: Grades | Mask) -> Grades:
    if values.dtype == bool:
        return np.ascontiguousarray(values).view(np.uint8)
    return values.astype(np.uint8)


def _measure_block(
    block: NDArray[Any],
    grades: Grades,
    gains: Doubles,
    measures: Doubles,
    sums: Doubles,
    *,
    out: Doubles,
    bits: int | None,
) -> list[NDArray[np.int32]]:
    """Fill in `out`. For codes, also return the counts of all items and of relevant ones at each distance."""
    rows_for_each_core = math.ceil(len(block) / CORES)
    fewest_rows = _CELLS_FOR_A_THREAD // max(block.shape[1], 1)
    step = max(1, min(rows_for_each_core, 16), fewest_rows)

    def measure_part(start: int) -> NDArray[np.int32] | None:
        part = slice(start, start + step)
        if not bits:
            if np.isnan(block[part]).any():
                raise QueryError("Some scores are NaN, so the ranking is undefined. Check the features and the model.")
            ties.measure_scores(block[part], grades[part], gains, measures, sums, out[part])
            return None
        counts = ties.tally(block[part], grades[part], len(gains), bits)
        ties.measure_tallies(counts, gains, measures, sums, out[part])
        return np.stack([counts.sum(axis=2), counts[:, :, 1:].sum(axis=2)], axis=1)

    starts = range(0, len(block), step)
    tallies = pool().map(measure_part, starts) if len(starts) > 1 else map(measure_part, starts)
    return [counts for counts in tallies if counts is not None]


def _by_radius(tallies: list[NDArray[np.int32]]) -> dict[str, list[float]]:
    """A query that finds nothing within a radius has precision 0 there."""
    if not tallies:
        return {}
    found, hits = np.concatenate(tallies).cumsum(axis=2).transpose(1, 0, 2)
    precision = hits / found.clip(1)
    recall = hits / hits[:, -1:].clip(1)
    return {"precision": precision.mean(axis=0).tolist(), "recall": recall.mean(axis=0).tolist()}


def check_measure(name: str) -> None:
    """Refuse an unknown measure."""
    _parse(name)


def _parse(name: str) -> tuple[int, float]:
    """Read a name such as "ndcg@10" as a `Measure` and its k, which is infinite if there is no cutoff."""
    base_name, _, cutoff = name.partition("@")
    with suppress(KeyError, ValueError):
        kind = Measure[base_name.upper()]
        k = float(cutoff or math.inf)
        if kind in (Measure.PRECISION_AT_RECALL, Measure.RECALL_AT_FALLOUT):
            valid = 0 <= k <= 1
        elif cutoff:
            valid = k >= 1 and k.is_integer()
        else:
            valid = kind not in _NEED_K
        if valid:
            return kind, k
    raise QueryError(f"There is no measure {name!r}. Write one such as {', '.join(STANDARD)}.")


def shared_labels(queries: Mask, gallery: Mask) -> Callable[[slice], Mask]:
    """Return `grades` for multi-hot labels: an item is relevant if it shares a label with the query."""

    def packed(labels: Mask) -> NDArray[np.uint32]:
        padded = np.pad(labels, ((0, 0), (0, -labels.shape[1] % 32)))
        return np.packbits(padded, axis=1).copy().view(np.uint32)

    query_words = packed(queries)
    gallery_words = packed(gallery).T.copy()
    return lambda rows: _overlap(query_words[rows], gallery_words)


@kernel
def _overlap(queries: NDArray[np.uint32], gallery: NDArray[np.uint32]) -> Mask:
    """Flag the pairs that have a bit in common. The shapes are (query, word) and (word, item)."""
    shared = np.zeros((len(queries), gallery.shape[1]), np.bool_)
    for row in range(len(queries)):
        flags = shared[row]
        for word in range(len(gallery)):
            query_bits = queries[row, word]
            if not query_bits:
                continue
            item_bits = gallery[word]
            for item in range(len(item_bits)):
                flags[item] |= (item_bits[item] & query_bits) != 0
    return shared
