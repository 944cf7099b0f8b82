"""Whether one ranking really beats another."""

from dataclasses import dataclass

import numpy as np

from crosslens.evaluation.formulas import Doubles

_RESAMPLES = 2000
_FEWEST = 5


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


def compare(before: Doubles, after: Doubles) -> Comparison:
    """Resample the queries, keeping each one's two values together. Too few say nothing, so give ±1."""
    defined = ~np.isnan(before + after)
    before, after = (before[defined], after[defined]) if defined.any() else np.zeros((2, 1))
    gains, random = after - before, np.random.default_rng(0)
    means = [gains[random.integers(len(gains), size=len(gains))].mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975]).tolist() if len(gains) >= _FEWEST else (-1.0, 1.0)
    return Comparison(float(before.mean()), float(after.mean()), low, high, len(gains))
