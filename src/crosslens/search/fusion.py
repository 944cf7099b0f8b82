"""Joins signals into one ranking, whose first n places are the same however many are asked for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from crosslens.index.flat import best
from crosslens.records import Floats, Integers, Mask
from crosslens.search.signals import Signal

_FIRST_ROUND = 128
_DEPTH = 2  # each signal offers this many candidates for every place that a round fills
_SCORE_ALL_UP_TO = 2048


@dataclass(frozen=True, kw_only=True)
class Weights:
    """How much each signal counts beside the pixels' z-score. `benchmarks/fusion.py` chose the defaults."""

    captions: float = 0.5
    keywords: float = 2.0
    wordless: float = 0.5
    """An item with no caption gets this much more of its pixel score, in place of what words would add."""
    excluded: float = 0.5

    def fuse(self, pixels: Floats, captions: Floats, keywords: Floats, trust: float) -> Floats:
        """Combine the scores. `trust` is low while there are too few captions to know their spread."""
        guess = self.wordless * pixels
        from_captions = trust * self.captions * captions + (1 - trust) * guess
        return np.asarray(pixels + np.where(np.isnan(captions), guess, from_captions) + self.keywords * keywords)


def rank(
    signals: Iterable[Signal], score: Callable[[Integers], Floats], tiers: Iterable[Mask], count: int
) -> tuple[Integers, Floats]:
    """Return the best `count` keys with their scores, using up each tier of allowed keys before the next.

    Places are filled in rounds of fixed sizes, each from the signals' shortlists of what is left. Asking
    for more only adds rounds, so pages neither repeat nor skip.
    """
    keys, scores = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    wanted = count
    for tier in tiers:
        left, places = tier.copy(), _FIRST_ROUND
        while wanted > 0 and (size := int(np.count_nonzero(left))):
            if size <= max(_SCORE_ALL_UP_TO, _DEPTH * places):
                candidates, places = np.flatnonzero(left), size
            else:
                candidates = np.unique(np.concatenate([signal.shortlist(_DEPTH * places, left) for signal in signals]))
            fused = score(candidates)
            chosen = best(fused, min(places, wanted))
            keys.append(candidates[chosen])
            scores.append(fused[chosen])
            left[keys[-1]] = False
            wanted, places = wanted - len(chosen), places * 8
    return np.concatenate(keys), np.concatenate(scores)
