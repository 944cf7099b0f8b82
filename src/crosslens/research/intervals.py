"""The 95% interval of one method's gain over another, allowing for both the queries and the seeds."""

import math
from dataclasses import replace

import numpy as np
from scipy import stats

from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.significance import Comparison, compare


def on_one_split(before: list[Doubles], after: list[Doubles]) -> Comparison:
    """Each list has a seed's values, for the same queries.

    The variance is that of the queries' paired differences plus each method's between seeds. Its degrees of freedom are
    Welch and Satterthwaite's.
    """
    by_queries = compare(np.mean(before, axis=0), np.mean(after, axis=0))
    if len(before) < 2 or by_queries.queries < 5:
        return by_queries
    defined = ~np.isnan(np.sum([*before, *after], axis=0))
    first, second = np.array(before)[:, defined], np.array(after)[:, defined]
    samples = [(second - first).mean(axis=0), first.mean(axis=1), second.mean(axis=1)]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not variances.any():
        return by_queries
    freedom = variances.sum() ** 2 / np.sum(variances**2 / [len(sample) - 1 for sample in samples])
    return _with_interval(by_queries, variances.sum(), freedom)


def on_drawn_splits(before: list[Doubles], after: list[Doubles], test_over_training: float) -> Comparison:
    """Each seed has its own queries. The splits share items, for which Nadeau and Bengio (2003) widen the variance."""
    pooled = compare(np.concatenate(before), np.concatenate(after))
    if len(before) < 2 or pooled.queries < 5:
        return pooled
    gains = np.array([np.nanmean(second - first) for first, second in zip(before, after, strict=True)])
    return _with_interval(pooled, gains.var(ddof=1) * (1 / len(gains) + test_over_training), len(gains) - 1)


def _with_interval(comparison: Comparison, variance: float, freedom: float) -> Comparison:
    gain, half_width = comparison.after - comparison.before, float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
    return replace(comparison, low=gain - half_width, high=gain + half_width)
