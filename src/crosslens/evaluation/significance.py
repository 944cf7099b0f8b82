"""A paired bootstrap interval for the difference between two runs."""

import math
from dataclasses import dataclass

import numpy as np

from crosslens.evaluation.formulas import Doubles

_RESAMPLES = 2000
_MIN_QUERIES = 5


@dataclass(frozen=True)
class Comparison:
    """Two means over the same queries, and a 95% interval for `after - before`."""

    before: float
    after: float
    low: float
    high: float
    queries: int

    def __str__(self) -> str:
        gain = self.after - self.before
        return f"{self.before:.3f} → {self.after:.3f} ({gain:+.3f}, 95% interval {self.low:+.3f} to {self.high:+.3f})"


NO_COMPARISON = Comparison(0.0, 0.0, -1.0, 1.0, 0)


def compare(before: Doubles, after: Doubles) -> Comparison:
    """Compare per-query values of a measure, `before` and `after` a change, by a paired bootstrap.

    Queries with a NaN in either are left out. With fewer than five queries, the interval is −1 to 1.
    """
    defined = ~np.isnan(before + after)
    if not defined.any():
        return NO_COMPARISON
    before, after = before[defined], after[defined]
    differences = after - before
    count = len(differences)
    if count < _MIN_QUERIES:
        low, high = -1.0, 1.0
    else:
        random = np.random.default_rng(0)
        means = [differences[random.integers(count, size=count)].mean() for _ in range(_RESAMPLES)]
        # A plain percentile interval is too narrow on few queries. This widens it about as Student's t would.
        widening = (1 + 1.25 / (count - 2)) * math.sqrt(count / (count - 1))
        mean = differences.mean()
        low, high = (mean + widening * (np.quantile(means, [0.025, 0.975]) - mean)).tolist()
    return Comparison(float(before.mean()), float(after.mean()), low, high, count)
