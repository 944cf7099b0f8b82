"""An interval for a share of wins that stays valid however often it is looked at.

It is Robbins' (1970) beta-binomial confidence sequence: the shares p at which a Beta mixture is less than 1/α times as
likely as p. By Ville's inequality, the true share ever leaves it with a chance of at most α.
"""

import math

_PRIOR = 25  # wins and losses each. Two rankers seldom differ by more than .4 to .6, where this is tightest.


def share_interval(wins: int, losses: int, alpha: float = 0.05) -> tuple[float, float]:
    """Return the lowest and highest share of wins that the counts leave possible."""
    if not wins + losses:
        return 0.0, 1.0
    least_likelihood = _log_beta(_PRIOR + wins, _PRIOR + losses) - _log_beta(_PRIOR, _PRIOR) + math.log(alpha)

    def edge(outside: float) -> float:
        inside = wins / (wins + losses)
        while abs(inside - outside) > 1e-6:
            middle = (inside + outside) / 2
            if wins * math.log(middle) + losses * math.log1p(-middle) > least_likelihood:
                inside = middle
            else:
                outside = middle
        return outside

    return edge(0), edge(1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
