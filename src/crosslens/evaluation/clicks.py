"""The stored clicks, corrected for position bias and split by query."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crosslens.errors import ModelError
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.store.clicks import UNKNOWN_POSITION
from crosslens.terms import terms

MAX_QUERIES = 10_000
MIN_QUERIES = 30
_LAST_POSITION = 100
_MAX_CTR = 10  # one click far down a list must not outweigh everything else
_SPLIT_PERCENTILES = {"test": (0, 5), "val": (5, 25), "train": (25, 100), "all": (0, 100)}


@dataclass(frozen=True)
class ClickLog:
    """One row for each query and item, in order of query."""

    queries: list[str]
    query_numbers: Integers
    """Each row's position in `queries`."""
    items: Integers
    examinations: Floats
    """How often the item was expected to be examined, given where it was shown. It is 0 without positions."""
    clicks: Floats

    @cached_property
    def starts(self) -> Integers:
        """Query q has the rows from `starts[q]` up to `starts[q + 1]`."""
        return np.searchsorted(self.query_numbers, np.arange(len(self.queries) + 1))

    @cached_property
    def debiased_ctr(self) -> Floats:
        """Clicks per examination. Without positions, log clicks relative to the query's most clicked item."""
        most_clicks = np.zeros(len(self.queries), np.float32)
        np.maximum.at(most_clicks, self.query_numbers, self.clicks)
        relative_clicks = np.log1p(self.clicks) / np.log1p(most_clicks[self.query_numbers]).clip(1e-6)
        per_examination = np.minimum(self.clicks / self.examinations.clip(1e-6), _MAX_CTR)
        return np.asarray(np.where(self.examinations > 0, per_examination, relative_clicks), np.float32)

    def keep(self, chosen: Mask) -> "ClickLog":
        """Keep some queries."""
        rows = chosen[self.query_numbers]
        return ClickLog(
            queries=[query for query, keep in zip(self.queries, chosen, strict=True) if keep],
            query_numbers=(np.cumsum(chosen) - 1)[self.query_numbers[rows]],
            items=self.items[rows],
            examinations=self.examinations[rows],
            clicks=self.clicks[rows],
        )

    def part(self, split: str) -> "ClickLog":
        """A query's words alone decide its split, so it stays held out as the log grows, in any word order."""
        hashes = np.array([zlib.crc32(" ".join(sorted(terms(query))).encode()) % 100 for query in self.queries])
        low, high = _SPLIT_PERCENTILES[split]
        return self.keep((low <= hashes) & (hashes < high))


def read_log(snapshot: Snapshot) -> ClickLog:
    """Add the stored clicks up by query and item."""
    numbers: dict[str, int] = {}
    numbered = (
        (numbers.setdefault(query, len(numbers)), *counts)
        for query, *counts in snapshot.store.clicks.tallies(MAX_QUERIES)
    )
    rows = np.fromiter(numbered, np.dtype((np.int64, 5)))
    rows = rows[np.isin(rows[:, 1], np.flatnonzero(snapshot.images.live))]
    queries, items, positions, impressions, clicks = rows.T
    joined, pairs = np.unique(queries << 32 | items, return_inverse=True)
    examinations = impressions * position_bias(positions.clip(max=_LAST_POSITION), pairs, impressions, clicks)
    log = ClickLog(
        queries=list(numbers),
        query_numbers=joined >> 32,
        items=joined & 0xFFFFFFFF,
        examinations=np.bincount(pairs, examinations, len(joined)).astype(np.float32),
        clicks=np.bincount(pairs, clicks, len(joined)).astype(np.float32),
    )
    log = log.keep(np.bincount(log.query_numbers, log.clicks, len(numbers)) > 0)
    if len(log.queries) < MIN_QUERIES or not all(log.part(split).queries for split in ("train", "val")):
        raise ModelError(
            f"Only {len(log.queries)} queries have clicks, too few to hold some out. Collect {MIN_QUERIES} or more."
        )
    return log


def position_bias(positions: Integers, pairs: Integers, impressions: Integers, clicks: Integers) -> NDArray[np.float64]:
    """Return each row's examination probability, rank^(−η), or 0 where the position says nothing.

    `pairs` numbers each row's query and item. η is fitted within each pair, from how its clicks fall across the
    positions that it had, which separates position from relevance. If no item ever moved, the prior keeps η at 1.
    """
    known = positions != UNKNOWN_POSITION
    if not (known & (impressions > clicks)).any():  # a list of clicks alone
        return np.zeros(len(positions))
    first_position = min(positions[known].min(), 1)
    log_rank = np.log(np.where(known, positions - first_position + 1, 1))

    def log_posterior(eta: float) -> float:
        examinations = np.bincount(pairs, impressions * np.exp(-eta * log_rank))
        log_likelihood = np.sum(clicks * known * (-eta * log_rank - np.log(examinations[pairs])))
        return float(log_likelihood - 2 * (eta - 1) ** 2)

    eta = max(np.linspace(0, 2, 41), key=log_posterior)
    return np.where(known, np.exp(-eta * log_rank), 0)
