"""What people searched for, what found nothing, and how two live models compare."""

import heapq
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from crosslens.errors import QueryError
from crosslens.evaluation.sequential import share_interval
from crosslens.store import Store
from crosslens.store.comparisons import LiveComparison
from crosslens.store.searches import QueryCounts


@dataclass(frozen=True)
class QueryLine:
    """A query's searches, and how many of them had no match and had a click."""

    query: str
    searches: int
    unmatched: int
    clicked: int


@dataclass(frozen=True)
class Standing:
    """A search is won by the model whose picks earned more: 1 for a click, 3 for a cart and 5 for a purchase.

    `share` is the second model's part of the wins, and `interval` holds it with 95% certainty, at all times at once.
    """

    models: tuple[str, str]
    started: str
    running: bool
    searches: int
    wins: tuple[int, int]
    share: float | None
    interval: tuple[float, float]
    winner: str | None


@dataclass(frozen=True)
class SearchReport:
    """The counts and lists are of the last `days`. `comparison` is the latest one, from its start."""

    days: float
    searches: int
    unmatched: int
    clicked: int
    top: list[QueryLine]
    no_match: list[QueryLine]
    no_click: list[QueryLine]
    """The queries that had matches, and never a click."""
    comparison: Standing | None


def search_report(store: Store, days: float, k: int) -> SearchReport:
    """Read the log."""
    if not 0 < days <= 1e6 or k < 1:
        raise QueryError("A report needs more than 0 days, and a k of at least 1.")
    counts = list(store.searches.by_query(int(time.time() - days * 86_400)))

    def first(times: Callable[[QueryCounts], int]) -> list[QueryLine]:
        return [QueryLine(*one) for one in heapq.nlargest(k, filter(times, counts), key=times)]

    latest = store.comparisons.latest()
    return SearchReport(
        days=days,
        searches=sum(one.searches for one in counts),
        unmatched=sum(one.unmatched for one in counts),
        clicked=sum(one.clicked for one in counts),
        top=first(lambda one: one.searches),
        no_match=first(lambda one: one.unmatched),
        no_click=first(lambda one: 0 if one.clicked else one.searches - one.unmatched),
        comparison=_standing(store, latest) if latest else None,
    )


def _standing(store: Store, comparison: LiveComparison) -> Standing:
    searches, wins = 0, Counter[int]()
    for search, interactions in store.searches.with_interactions(comparison.key):
        earned = Counter[int]()
        for _, position, clicks, bonus in interactions:
            if 0 < position <= len(search.teams):
                earned[search.teams[position - 1]] += clicks + bonus
        searches += 1
        if earned[1] != earned[2]:
            wins[1 if earned[1] > earned[2] else 2] += 1
    low, high = share_interval(wins[2], wins[1])
    return Standing(
        models=(comparison.first, comparison.second),
        started=datetime.fromtimestamp(comparison.started).isoformat(),
        running=comparison.ended is None,
        searches=searches,
        wins=(wins[1], wins[2]),
        share=wins[2] / wins.total() if wins else None,
        interval=(low, high),
        winner=comparison.second if low > 0.5 else comparison.first if high < 0.5 else None,
    )
