"""Held-out labels, captions and clicks as queries for the search that users get, over the whole collection.

No answer is given away: marks are off, labels and file names are not searched as words, and only the training items'
labels teach concepts.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.formulas import Doubles
from crosslens.index.flat import spread_keys
from crosslens.records import Floats, Integers, Mask
from crosslens.search.audience import Audience
from crosslens.search.query import Mode, Query
from crosslens.search.searcher import Searcher

EVALUATED = Audience(columns=("text", "fields"))
"""Labels, folder names and file names would give answers away, so evaluation does not search them."""
MEASURES = {"labels": "map", "captions": "mrr", "clicks": "ndcg@10"}
MAX_QUERIES = 300
_DEPTH = 2000
_CLICK_DEPTH = 1000
_NEGATIVE_SHARE = 0.05
_CLICK_QUERIES = 1000
_PRIOR_EXAMINATIONS = 0.3
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Outcomes(NamedTuple):
    """A value for each case. Cases with one `unit` come from one held-out item or query, and are not independent."""

    queries: list[str]
    units: Integers
    values: Doubles
    weights: Doubles
    """How much each case counts. Their mean is 1."""

    def by_unit(self) -> Doubles:
        """Return each unit's weighted mean."""
        _, units = np.unique(self.units, return_inverse=True)
        return np.asarray(np.bincount(units, self.values * self.weights) / np.bincount(units))

    def by_query(self) -> dict[str, float]:
        """Return each query's mean."""
        texts, queries = np.unique(self.queries, return_inverse=True)
        return dict(
            zip(texts.tolist(), (np.bincount(queries, self.values) / np.bincount(queries)).tolist(), strict=True)
        )


ServedTest = Callable[[Searcher], Outcomes]
"""Takes a searcher that keeps to `EVALUATED`."""


def _outcomes(cases: list[tuple[str, int, float]]) -> Outcomes:
    queries, units, values = ([case[column] for case in cases] for column in range(3))
    return Outcomes(
        list(map(str, queries)), np.array(units, np.int64), np.array(values, np.float64), np.ones(len(cases))
    )


def _ranked(searcher: Searcher, query: Query, among: Integers | None = None) -> Integers:
    """A pair of encoders with no model can only search words."""
    mode: Mode = query.mode if searcher.ranker.crosses_modalities else "keyword"
    return searcher.ranking(replace(query, mode=mode, uses_marks=False), among).keys


def _precisions(ranked: Integers, relevant: Integers) -> Doubles:
    """Return the precision at each of the ascending `relevant` keys, or 0 for one that was not found."""
    ranks = np.flatnonzero(np.isin(ranked, relevant))
    precisions = np.zeros(len(relevant))
    precisions[np.searchsorted(relevant, ranked[ranks])] = np.arange(1, len(ranks) + 1) / (ranks + 1)
    return precisions


def _first_captions(data: Dataset, count: int) -> list[tuple[int, str]]:
    """Return up to `count` rows, each with its first caption."""
    assert data.caption_texts is not None
    rows = spread_keys(data.captioned, count)
    return list(zip(rows.tolist(), data.caption_texts[np.searchsorted(data.owners, rows)], strict=True))


def label_test(data: Dataset, held_out: Mask, *, taught: bool = True, by_captions: bool = True) -> ServedTest:
    """Search for each label's name, and for each held-out item's caption, to find the items with that label.

    They rank the held-out items and all unlabelled ones, which count as wrong. So where many items are unlabelled,
    the level is too low, though for every model alike.
    """
    judged, names = data.where(held_out & data.labelled), [name.replace("_", " ") for name in data.label_names]
    known, teachers = data.keys[~held_out & data.labelled], data.keys[(data.splits == "train") & taught]
    columns = spread_keys(np.asarray(judged.labels.any(axis=0)), MAX_QUERIES).tolist()
    captions = _first_captions(judged, MAX_QUERIES) if by_captions else []

    def run(searcher: Searcher) -> Outcomes:
        searcher.prepare_texts([*(names[column] for column in columns), *(text for _, text in captions)])
        snapshot = searcher.snapshot
        among, labels_of = np.flatnonzero(snapshot.present & ~snapshot.mask(known)), snapshot.mask(teachers)

        def ranked(text: str) -> Integers:
            return _ranked(searcher, Query(text=text, k=_DEPTH, labels_of=labels_of), among)

        cases = []
        for column in columns:
            relevant = judged.keys[judged.labels[:, column]]
            precisions = _precisions(ranked(names[column]), relevant)
            cases += [(names[column], key, value) for key, value in zip(relevant, precisions, strict=True)]
        for row, text in captions:
            key, sharing = judged.keys[row], judged.keys[judged.labels[:, judged.labels[row]].any(axis=1)]
            if len(sharing) > 1:
                hits = ranked(text)
                cases.append((text, key, _precisions(hits[hits != key], sharing[sharing != key]).mean()))
        return _outcomes(cases)

    return run


def caption_test(data: Dataset, held_out: Mask) -> ServedTest:
    """Search for held-out items by their own captions. It is in visual mode, or each would find its own words."""
    judged = data.where(held_out)
    captions = _first_captions(judged, MAX_QUERIES)

    def run(searcher: Searcher) -> Outcomes:
        if not searcher.ranker.crosses_modalities:
            return _outcomes([(text, judged.keys[row], 0.0) for row, text in captions])
        searcher.prepare_texts([text for _, text in captions])
        cases = []
        for row, text in captions:
            hits = _ranked(searcher, Query(text=text, k=_DEPTH, mode="visual"))
            cases.append((text, judged.keys[row], _precisions(hits, judged.keys[row : row + 1])[0]))
        return _outcomes(cases)

    return run


def click_test(log: ClickLog) -> ServedTest:
    """Search for logged queries, and take nDCG@10 with debiased click rates as gains.

    A good result that was never shown could not be clicked, and would count against whichever model finds it. So the
    ranking is condensed to the results that users saw, and a random twentieth of the others. A query counts for more
    the more is known of it, since one click says little.
    """
    numbers = spread_keys(np.ones(len(log.queries), bool), _CLICK_QUERIES).tolist()

    def run(searcher: Searcher) -> Outcomes:
        searcher.prepare_texts([log.queries[number] for number in numbers])
        cases, weights = [], []
        for number in numbers:
            logged = slice(log.starts[number], log.starts[number + 1])
            gains = dict(zip(log.items[logged].tolist(), _click_gains(log, logged).tolist(), strict=True))
            hits = _ranked(searcher, Query(text=log.queries[number], k=_CLICK_DEPTH))
            is_sampled = (hits * 2654435761 + number * 40503) % 1009 < 1009 * _NEGATIVE_SHARE
            condensed = hits[is_sampled | np.isin(hits, log.items[logged])].tolist()
            ideal = _dcg(sorted(gains.values(), reverse=True))
            cases.append((log.queries[number], number, _dcg([gains.get(key, 0) for key in condensed]) / ideal))
            weights.append(ideal * np.sqrt(max(log.examinations[logged].sum(), log.clicks[logged].sum())))
        return _outcomes(cases)._replace(weights=np.array(weights) / (np.mean(weights) if weights else 1))

    return run


def _click_gains(log: ClickLog, rows: slice) -> Floats:
    """Shrink one query's click rates towards their mean, or a chance click far down would outweigh all the others."""
    clicks, examinations = log.clicks[rows], log.examinations[rows]
    if not examinations.all():
        return log.debiased_ctr[rows]
    mean = clicks.sum() / examinations.sum()
    return np.asarray((clicks + _PRIOR_EXAMINATIONS * mean) / (examinations + _PRIOR_EXAMINATIONS))


def _dcg(gains: list[float]) -> float:
    first = gains[: len(_DISCOUNTS)]
    return float(_DISCOUNTS[: len(first)] @ first)
