"""Decides whether a model becomes active, on data that chose nothing about it, and says why."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from crosslens.evaluation.regressions import Check
from crosslens.evaluation.served import Outcomes, ServedTest
from crosslens.evaluation.significance import Comparison, compare
from crosslens.search.searcher import Searcher

ENOUGH_CASES = 8
_QUERIES_SHOWN = 5
_WORTH_SHOWING = 0.005
_SECOND_TRY = 1.15  # widens a 95% interval to 97.5%, which is Bonferroni's correction for two tries
_HARMLESS = 0.01
_UNITS = {"labels": "labelled items", "captions": "captioned items", "clicks": "queries with clicks or marks"}


@dataclass(frozen=True)
class QueryChange:
    """One held-out query's measure under the model that was active, and under the new one."""

    query: str
    before: float
    after: float


class Finding(NamedTuple):
    """How one source's held-out data fared. `size` counts all of that source's items or queries."""

    source: str
    size: int
    comparison: Comparison
    changes: list[QueryChange]
    """From the greatest gain to the greatest loss."""

    @classmethod
    def of(cls, source: str, size: int, test: ServedTest, before: Searcher, after: Searcher) -> Finding:
        """Run a test under two models."""
        old, new = test(before), test(after)
        return cls(source, size, compare(old.by_unit(), new.by_unit()), _changes(old, new))

    @property
    def gained(self) -> list[QueryChange]:
        """The queries that gained most."""
        return [one for one in self.changes if one.after - one.before > _WORTH_SHOWING][:_QUERIES_SHOWN]

    @property
    def lost(self) -> list[QueryChange]:
        """The queries that lost most."""
        return [one for one in reversed(self.changes) if one.before - one.after > _WORTH_SHOWING][:_QUERIES_SHOWN]


def _changes(old: Outcomes, new: Outcomes) -> list[QueryChange]:
    before = old.by_query()
    changes = [QueryChange(query, before[query], after) for query, after in new.by_query().items()]
    weights = dict(zip(new.queries, new.weights.tolist(), strict=True))
    return sorted(changes, key=lambda change: (change.before - change.after) * weights[change.query])


def objection(
    main: Finding, others: list[Finding], checks: list[Check], against: str, *, second_try: bool = False
) -> str | None:
    """Return why the new model must not take the place of the one named `against`, if there is a reason."""
    if failed := [check for check in checks if not check.passed]:
        return f"it spoils free-text search: {failed[0]}"
    for other in others:
        if other.comparison.high < -_HARMLESS:
            return f"it does clearly worse than {against} on the held-out {other.source}"
    comparison = main.comparison
    have = f"{main.size:,} {_UNITS[main.source]}"
    if comparison.queries < ENOUGH_CASES:
        needed = _rounded_up(main.size * ENOUGH_CASES / max(comparison.queries, 1))
        return f"{have} are too few to tell: {comparison.queries} could be held out. About {needed:,} are needed"
    gain = comparison.after - comparison.before
    margin = (gain - comparison.low) * (_SECOND_TRY if second_try else 1)
    if gain > margin:
        return None
    reason = f"it does not clearly beat {against} on validation data"
    if gain < _WORTH_SHOWING:
        return reason
    # An interval narrows with the square root of the data.
    needed = _rounded_up(1.1 * main.size * (margin / gain) ** 2)
    return f"{reason}. To show a gain of this size takes about {needed:,} where there are {have}"


def _rounded_up(number: float) -> int:
    """Round up to two significant figures."""
    step = 10 ** max(int(math.log10(max(number, 1))) - 1, 0)
    return int(math.ceil(number / step) * step)
