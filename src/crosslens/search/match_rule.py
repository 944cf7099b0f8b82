"""Turns scores into matches. Scores are in spreads: standard deviations of an unrelated text's and picture's score.

Nothing matches unless the best score passes a gate, which rises with the collection's size, since so does the best
score of a thing that is absent. The bar then lies between a floor and the level of the sure matches. Neither depends on
the collection's mean, so a collection in which everything matches is no special case.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from crosslens.records import Floats


@dataclass(frozen=True)
class MatchRule:
    """The gate is `least_gate` for one picture, and gains `gate_growth` for each factor of e, up to `highest_gate`."""

    floor: float
    rise: float
    """The share of the way from the floor to the sure matches at which the bar lies."""
    least_gate: float
    gate_growth: float = 0.0
    highest_gate: float = math.inf
    sure_quantile: float = 0.8
    """Of the scores that pass the gate. Unlike their maximum, it does not grow with the collection."""
    extra_pictures: int = 0
    """The items' pictures after their first, such as videos' moments. Each is another chance of a false match."""

    def gate(self, count: int) -> float:
        """Return the score that the best of `count` items must reach."""
        pictures = max(count + self.extra_pictures, 1)
        return min(self.least_gate + self.gate_growth * math.log(pictures), self.highest_gate)

    def bar(self, scores: Floats) -> float:
        """Return the least of the items' scores that matches. It is infinite if none does."""
        sure = scores[scores >= self.gate(len(scores))]
        if not len(sure):
            return math.inf
        return self.floor + self.rise * (float(np.quantile(sure, self.sure_quantile)) - self.floor)


# Chosen by benchmarks/matches.py.
TEXT_AND_PICTURE = MatchRule(floor=3.0, rise=0.5, least_gate=3.3, gate_growth=0.32, highest_gate=5.43)
PHRASE_AND_CAPTIONED = replace(TEXT_AND_PICTURE, rise=0.7, sure_quantile=0.95)
"""For several words and items that have captions, such as a shop's, where most pictures are close to most queries."""

# Set by judgement, not by a benchmark.
TWO_PICTURES = MatchRule(floor=0.6, rise=0.4, least_gate=0.65)
"""For cosines, not spreads."""
SHOWN = 4.5
"""The pictures that have a keyword show it, if their median score is this high."""
