"""Measures every query's ranking, a block of queries at a time."""

import math
from collections.abc import Callable, Sequence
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
        summary["queries"], summary["queries_without_relevant"] = len(self.relevant), int(np.sum(self.relevant == 0))
        kept = {name: int(np.sum(~np.isnan(values))) for name, values in self.per_query.items()}
        extras = {
            "queries_kept": {name: n for name, n in kept.items() if n < len(self.relevant)},
            "by_radius": self.by_radius,
        }
        return summary | {name: extra for name, extra in extras.items() if extra}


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

    A higher score is better, and minus infinity means that the item was not returned. With `bits`, the
    scores are Hamming distances instead. A grade above 0 is relevant, and gains itself or 2^grade − 1.
    """
    wanted = np.array([_parse(name) for name in names], float).reshape(-1, 2)
    sums, out = running_sums(shape[1]), np.zeros((shape[0], len(names) + 2))
    tallies: list[NDArray[np.int32]] = []
    step = max(1, _BLOCK_CELLS // max(shape[1], 1))
    for start in range(0, shape[0], step):
        rows = slice(start, min(start + step, shape[0]))
        block, marks = np.ascontiguousarray(scores(rows), np.uint16 if bits else np.float32), grades(rows)
        marks = np.ascontiguousarray(marks).view(np.uint8) if marks.dtype == bool else marks.astype(np.uint8)
        levels = np.arange(marks.max(initial=1) + 1.0)
        settings = (2**levels - 1 if exponential_gain else levels, wanted, sums)
        tallies += _measure_block(block, marks, settings, out[rows], bits)
    return Scores(dict(zip(names, out.T, strict=False)), out[:, -2], out[:, -1], _by_radius(tallies))


def _measure_block(
    block: NDArray[Any], marks: Grades, settings: tuple[Doubles, Doubles, Doubles], out: Doubles, bits: int | None
) -> list[NDArray[np.int32]]:
    step = max(1, min(math.ceil(len(block) / CORES), 16), _CELLS_FOR_A_THREAD // max(block.shape[1], 1))

    def work(start: int) -> NDArray[np.int32] | None:
        part = slice(start, start + step)
        if not bits:
            if np.isnan(block[part]).any():
                raise QueryError("Some scores are NaN, so the ranking is undefined. Check the features and the model.")
            ties.measure_scores(block[part], marks[part], *settings, out[part])
            return None
        counts = ties.tally(block[part], marks[part], len(settings[0]), bits)
        ties.measure_tallies(counts, *settings, out[part])
        return np.stack([counts.sum(axis=2), counts[:, :, 1:].sum(axis=2)], axis=1)

    each = map if len(block) <= step else pool().map
    return [counts for counts in each(work, range(0, len(block), step)) if counts is not None]


def _by_radius(tallies: list[NDArray[np.int32]]) -> dict[str, list[float]]:
    """A query that finds nothing within a radius has precision 0 there."""
    if not tallies:
        return {}
    found, hits = np.concatenate(tallies).cumsum(axis=2).transpose(1, 0, 2)
    precision, recall = hits / found.clip(1), hits / hits[:, -1:].clip(1)
    return {"precision": precision.mean(axis=0).tolist(), "recall": recall.mean(axis=0).tolist()}


def _parse(name: str) -> tuple[int, float]:
    kind, _, cut = name.partition("@")
    try:
        which, k = Measure[kind.upper()], float(cut or math.inf)
        is_share = which in (Measure.PRECISION_AT_RECALL, Measure.RECALL_AT_FALLOUT)
        if (0 <= k <= 1) if is_share else (k >= 1 and k.is_integer()) if cut else which not in _NEED_K:
            return which, k
    except (KeyError, ValueError):
        pass
    raise QueryError(f"There is no measure {name!r}. Write one such as {', '.join(STANDARD)}.")


def shared_labels(queries: Mask, gallery: Mask) -> Callable[[slice], Mask]:
    """Return `grades` for multi-hot labels: an item is relevant if it shares a label with the query."""

    def packed(labels: Mask) -> NDArray[np.uint32]:
        return np.packbits(np.pad(labels, ((0, 0), (0, -labels.shape[1] % 32))), axis=1).copy().view(np.uint32)

    asked, held = packed(queries), packed(gallery).T.copy()
    return lambda rows: _overlap(asked[rows], held)


@kernel
def _overlap(asked: NDArray[np.uint32], held: NDArray[np.uint32]) -> Mask:
    shared = np.zeros((len(asked), held.shape[1]), np.bool_)
    for row in range(len(asked)):
        for word in range(len(held)):
            bits, line, others = asked[row, word], shared[row], held[word]
            for place in range(len(others) if bits else 0):
                line[place] |= (others[place] & bits) != 0
    return shared
