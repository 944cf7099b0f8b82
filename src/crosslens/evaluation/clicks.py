"""The stored clicks and marks, corrected for position bias and split by query."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crosslens.errors import ModelError
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.store.clicks import UNKNOWN_POSITION
from crosslens.store.stemming import stems_of
from crosslens.terms import content_words

MAX_QUERIES = 10_000
MIN_QUERIES = 30
_LAST_POSITION = 100
_MAX_CTR = 10  # one click far down a list must not outweigh everything else
_MARK_EXAMINATIONS = 2  # a mark counts as this many looks at an item, each with a click if it is right
# Click methods have little to choose, so most of the validation queries decide.
_SPLIT_PERCENTILES = {"test": (0, 5), "choosing": (5, 9), "deciding": (9, 30), "train": (30, 100)}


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

    def keep(self, chosen: Mask) -> ClickLog:
        """Keep some queries."""
        rows = chosen[self.query_numbers]
        return ClickLog(
            queries=[query for query, keep in zip(self.queries, chosen, strict=True) if keep],
            query_numbers=(np.cumsum(chosen) - 1)[self.query_numbers[rows]],
            items=self.items[rows],
            examinations=self.examinations[rows],
            clicks=self.clicks[rows],
        )

    def part(self, split: str) -> ClickLog:
        """Keep one split's queries."""
        return self.keep(np.array([is_in_split(query, split) for query in self.queries], bool))


def query_stems(query: str) -> str:
    """Spell a query by its stems' letters in order, so that "navy t-shirts" and "tshirt, navy" are one."""
    return "".join(sorted("".join(set(stems_of(content_words(query)).values()))))


def is_in_split(query: str, split: str) -> bool:
    """A query's stems alone decide its split, so it stays held out as the log grows."""
    low, high = _SPLIT_PERCENTILES[split]
    return low <= zlib.crc32(query_stems(query).encode()) % 100 < high


def read_log(snapshot: Snapshot) -> ClickLog:
    """Add the stored clicks and marks up by query and item."""
    numbers: dict[str, int] = {}
    numbered = (
        (numbers.setdefault(query, len(numbers)), *counts)
        for query, *counts in snapshot.store.clicks.tallies(MAX_QUERIES)
    )
    rows = np.fromiter(numbered, np.dtype((np.int64, 5)))
    pictured = np.flatnonzero(snapshot.images.live)
    queries, items, positions, impressions, clicks = rows[np.isin(rows[:, 1], pictured)].T
    _, pairs = np.unique(queries << 32 | items, return_inverse=True)
    examinations = impressions * position_bias(positions.clip(max=_LAST_POSITION), pairs, impressions, clicks)

    marks = [
        (numbers.setdefault(one.query.lower(), len(numbers)), one.item, one.right) for one in snapshot.store.marks.all()
    ]
    marked = np.array(marks, np.int64).reshape(-1, 3)
    marked_queries, marked_items, is_right = marked[np.isin(marked[:, 1], pictured)].T
    marked_pairs = marked_queries << 32 | marked_items
    unmarked = ~np.isin(queries << 32 | items, marked_pairs)  # the owner's word replaces the shoppers'
    joined, pairs = np.unique(np.r_[(queries << 32 | items)[unmarked], marked_pairs], return_inverse=True)
    examinations = np.r_[examinations[unmarked], np.full(len(marked_pairs), _MARK_EXAMINATIONS)]
    clicks = np.r_[clicks[unmarked], _MARK_EXAMINATIONS * is_right]
    log = ClickLog(
        queries=list(numbers),
        query_numbers=joined >> 32,
        items=joined & 0xFFFFFFFF,
        examinations=np.bincount(pairs, examinations, len(joined)).astype(np.float32),
        clicks=np.bincount(pairs, clicks, len(joined)).astype(np.float32),
    )
    log = log.keep(np.bincount(log.query_numbers, log.clicks, len(numbers)) > 0)
    if len(log.queries) < MIN_QUERIES or not log.part("train").queries:
        raise ModelError(
            f"Only {len(log.queries)} queries have clicks or right marks, too few to hold some out. "
            f"Training takes {MIN_QUERIES}, and a clear verdict usually hundreds."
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
