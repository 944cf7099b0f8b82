"""The stored clicks as training data, with whole queries held out."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crosslens.errors import ModelError
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.metrics import measure
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.search.query import Query
from crosslens.search.searcher import Searcher
from crosslens.store.clicks import UNKNOWN_POSITION, tallies
from crosslens.terms import terms

MAX_QUERIES = 10_000
MIN_QUERIES = 30
MEASURE = "ndcg@10"
_LAST_POSITION = 100
_JUDGED_QUERIES = 500
_RANDOM_NEGATIVES = 100
_GRADES, _MOST_APPEAL = 20, 10  # one click far down a list must not outweigh everything else


@dataclass(frozen=True)
class ClickLog:
    """One row for each query and item, in order of query.

    `exposure` is how often the item was probably looked at, given where it was shown. It is 0 for a log
    without positions, which says what was clicked but not what was passed over.
    """

    queries: list[str]
    rows: Integers
    items: Integers
    exposure: Floats
    clicks: Floats

    @cached_property
    def appeal(self) -> Floats:
        """Clicks for each look, which is free of position bias. Without positions, clicks against the query's most."""
        most = np.zeros(len(self.queries), np.float32)
        np.maximum.at(most, self.rows, self.clicks)
        by_count = np.log1p(self.clicks) / np.log1p(most[self.rows]).clip(1e-6)
        by_looks = np.minimum(self.clicks / self.exposure.clip(1e-6), _MOST_APPEAL)
        return np.asarray(np.where(self.exposure > 0, by_looks, by_count), np.float32)

    def keep(self, chosen: Mask) -> "ClickLog":
        """Keep some queries."""
        theirs = chosen[self.rows]
        return replace(
            self,
            queries=[query for query, keep in zip(self.queries, chosen, strict=True) if keep],
            rows=(np.cumsum(chosen) - 1)[self.rows[theirs]],
            **{name: getattr(self, name)[theirs] for name in ("items", "exposure", "clicks")},
        )

    def part(self, split: str) -> "ClickLog":
        """A query's words alone decide its split, so it stays held out as the log grows, in any word order."""
        draws = np.array([zlib.crc32(" ".join(sorted(terms(query))).encode()) % 100 for query in self.queries])
        low, high = {"test": (0, 5), "val": (5, 25), "train": (25, 100), "all": (0, 100)}[split]
        return self.keep((low <= draws) & (draws < high))

    def per_query(self, searcher: Searcher) -> Doubles:
        """Search for each query, and measure the hits against its clicks.

        Only the results that users saw, and some random items, are ranked. A good result that was never
        shown could not be clicked, and would otherwise count against whichever model finds it.
        """
        present, edges = (
            np.flatnonzero(searcher.snapshot.present),
            np.searchsorted(self.rows, np.arange(len(self.queries) + 1)),
        )
        values, ranks = [], searcher.snapshot.vectors.spec.aligned or searcher.view.pipeline.projects
        for number in np.linspace(
            0, len(self.queries) - 1, min(len(self.queries), _JUDGED_QUERIES), dtype=int
        ).tolist():
            own = slice(edges[number], edges[number + 1])
            among = np.union1d(self.items[own], np.random.default_rng(number).choice(present, _RANDOM_NEGATIVES))
            query = Query(text=self.queries[number], k=len(among), mode="hybrid" if ranks else "keyword")
            keys, found = searcher.ranking(query, among)
            scores, grades = np.full((1, len(among)), -np.inf), np.zeros((1, len(among)), np.uint8)
            scores[0, np.searchsorted(among, keys)] = found
            grades[0, np.searchsorted(among, self.items[own])] = np.ceil(_GRADES * self.appeal[own])
            values.append(
                measure(scores.shape, scores.__getitem__, grades.__getitem__, [MEASURE]).per_query[MEASURE][0]
            )
        return np.array(values)


def read_log(snapshot: Snapshot) -> ClickLog:
    """Add the stored clicks up by query and item."""
    numbers: dict[str, int] = {}
    found = (
        (numbers.setdefault(query, len(numbers)), *counts) for query, *counts in tallies(snapshot.database, MAX_QUERIES)
    )
    table = np.fromiter(found, np.dtype((np.int64, 5)))
    queries, items, positions, shown, clicks = table[np.isin(table[:, 1], np.flatnonzero(snapshot.present))].T
    (rows, keys), pairs = _distinct_pairs(queries, items)
    looks = shown * position_bias(positions.clip(max=_LAST_POSITION), pairs, shown, clicks)
    log = ClickLog(
        list(numbers),
        rows,
        keys,
        *(np.bincount(pairs, values, len(rows)).astype(np.float32) for values in (looks, clicks)),
    )
    log = log.keep(np.bincount(rows, log.clicks, len(numbers)) > 0)
    if len(log.queries) < MIN_QUERIES or not all(log.part(split).queries for split in ("train", "val")):
        raise ModelError(
            f"Only {len(log.queries)} queries have clicks, too few to hold some out. Collect {MIN_QUERIES} or more."
        )
    return log


def _distinct_pairs(queries: Integers, items: Integers) -> tuple[tuple[Integers, Integers], Integers]:
    joined, pairs = np.unique(queries << 32 | items, return_inverse=True)
    return (joined >> 32, joined & 0xFFFFFFFF), pairs


def position_bias(positions: Integers, pairs: Integers, shown: Integers, clicks: Integers) -> NDArray[np.float64]:
    """Return each row's chance of being looked at, as rank^(−η), or 0 where the position says nothing.

    η is fitted within each query and item, from how its clicks fall across the positions that it had. That
    separates position from relevance. An item that never moved says nothing, and η then rests at 1.
    """
    known = positions != UNKNOWN_POSITION
    if not (known & (shown > clicks)).any():  # a list of clicks alone
        return np.zeros(len(positions))
    log_rank = np.log(np.where(known, positions - min(positions[known].min(), 1) + 1, 1))

    def likelihood(eta: float) -> float:
        looks = np.bincount(pairs, shown * np.exp(-eta * log_rank))
        return float(np.sum(clicks * known * (-eta * log_rank - np.log(looks[pairs]))) - 2 * (eta - 1) ** 2)

    return np.where(known, np.exp(-max(np.linspace(0, 2, 41), key=likelihood) * log_rank), 0)
