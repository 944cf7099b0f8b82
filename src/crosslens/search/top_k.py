"""Orders keys so that the first n ranks are the same however many are asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crosslens.index.flat import best
from crosslens.records import Floats, Integers, Mask
from crosslens.search.fusion import combine, total
from crosslens.search.signals import Signal

SHORTLIST = 200
"""The ranks that the first round fills, which are also those that a scorer reorders."""
_ROUND_GROWTH = 8
_SCORE_ALL_UP_TO = 2048
Terms = dict[str, Floats]


@dataclass(frozen=True)
class Plan:
    """One query's first stage."""

    signals: list[Signal]
    """Where candidates come from."""
    terms: Callable[[Integers], Terms]
    """Returns the named parts of the scores of some keys, which are in ascending order."""
    tiers: list[Mask]
    """The keys that may be returned. All those of one tier rank above those of the next."""
    exhaustive: bool = False
    """Whether to score every key, and so do without candidates."""


@dataclass(frozen=True)
class Reranker:
    """Scores the first `depth` keys again. If it `adds`, its score is a correction to the first stage's."""

    scores: Callable[[Integers], Floats]
    depth: int
    adds: bool


def top_k(plan: Plan, count: int) -> tuple[Integers, Floats]:
    """Return the best `count` keys with their scores, which never rise.

    Ranks are filled in rounds of fixed sizes, each from the signals' shortlists of what is left. Asking
    for more only adds rounds, so pages neither repeat nor skip.
    """
    keys = [np.empty(0, np.int64)]
    scores = [np.empty(0, np.float32)]
    for tier in plan.tiers:
        left = tier.copy()
        round_size = SHORTLIST
        while count > 0 and (left_count := int(np.count_nonzero(left))):
            if plan.exhaustive or left_count <= max(_SCORE_ALL_UP_TO, round_size):
                candidates = np.flatnonzero(left)
                round_size = left_count
            else:
                candidates = np.unique(np.concatenate([signal.shortlist(round_size, left) for signal in plan.signals]))
                if not len(candidates):  # no signal knows these keys
                    candidates = np.flatnonzero(left)[:round_size]
            fused = total(plan.terms(candidates)).astype(np.float32)
            chosen = best(fused, min(round_size, count))
            keys.append(candidates[chosen])
            scores.append(fused[chosen])
            left[keys[-1]] = False
            count -= len(chosen)
            round_size *= _ROUND_GROWTH
    # A later round can find a key that the earlier shortlists missed. It keeps its rank, so its score is capped.
    return np.concatenate(keys), np.minimum.accumulate(np.concatenate(scores))


def rerank(keys: Integers, scores: Floats, reranker: Reranker) -> tuple[Integers, Floats]:
    """Reorder the first ranks. Exact matches stay first, and the ranks beyond the depth keep their order."""
    if not len(keys):
        return keys, scores
    depth = reranker.depth
    head = combine(scores[:depth], reranker.scores(keys[:depth]), adds=reranker.adds).astype(np.float32)
    order = best(head, depth)
    tail = scores[depth:] - scores[:depth][-1] + head.min()
    return np.concatenate([keys[order], keys[depth:]]), np.concatenate([head[order], tail])
