"""Orders keys so that the first n places are the same however many are asked for."""

from collections.abc import Callable

import numpy as np

from crosslens.index.flat import best
from crosslens.records import Floats, Integers
from crosslens.search.plan import EXACT_BONUS, Plan

SHORTLIST = 200
"""The places that the first round fills, which are also those that a scorer reorders."""
_SCORE_ALL_UP_TO = 2048


def rank(plan: Plan, count: int) -> tuple[Integers, Floats]:
    """Return the best `count` keys with their scores.

    Places are filled in rounds of fixed sizes, each from the signals' shortlists of what is left. Asking
    for more only adds rounds, so pages neither repeat nor skip.
    """
    keys, scores = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for tier in plan.tiers:
        left, places = tier.copy(), SHORTLIST
        while count > 0 and (size := int(np.count_nonzero(left))):
            if size <= max(_SCORE_ALL_UP_TO, places):
                candidates, places = np.flatnonzero(left), size
            else:
                candidates = np.unique(np.concatenate([signal.shortlist(places, left) for signal in plan.signals]))
            fused = plan.scores(candidates)
            chosen = best(fused, min(places, count))
            keys.append(candidates[chosen])
            scores.append(fused[chosen])
            left[keys[-1]] = False
            count, places = count - len(chosen), places * 8
    return np.concatenate(keys), np.concatenate(scores)


def rerank(
    keys: Integers, scores: Floats, scorer: Callable[[Integers], Floats], *, adds: bool, depth: int
) -> tuple[Integers, Floats]:
    """Reorder the first places by a scorer. Exact matches stay first, and the rest stay below, in their order."""
    if not len(keys):
        return keys, scores
    head = scores[:depth]
    kept = head if adds else np.where(head > EXACT_BONUS / 2, EXACT_BONUS, 0)
    new = (kept + scorer(keys[:depth])).astype(np.float32)
    order = best(new, depth)
    return np.concatenate([keys[order], keys[depth:]]), np.concatenate(
        [new[order], scores[depth:] - head[-1] + new.min()]
    )
