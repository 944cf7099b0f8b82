"""Keeps a model from burying what it knows nothing about.

An item is protected if it has a rare word of the query, or if it has all of the words and one of them, or the item, is
new to the model. A protected item among the first hits of the untrained search keeps at least that rank.
Labels say nothing of a scene, so under a model of labels a description's first hits keep their ranks too.
"""

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.models.pipeline import PipelineConfig
from crosslens.records import Integers, Mask
from crosslens.search.bm25 import KeywordIndex, WordMatch
from crosslens.store.stemming import stems_of
from crosslens.terms import content_words

PROTECTED_RANKS = 100
FIRST_HITS = 3
_DESCRIPTION = 4  # words
# A word is rare if no more than this many items have it, or this share of them.
RARE = (3, 0.001)
RARE_AND_UNLEARNED = (10, 0.02)


def kept_hits(text: str, model: PipelineConfig) -> int:
    """Return how many of the untrained search's first hits keep their ranks, whatever their words."""
    stems = set(stems_of(content_words(text)).values())
    is_a_description = len(stems) >= _DESCRIPTION and not stems <= model.learned_stems
    return FIRST_HITS if model.keeps_first_hits and is_a_description else 0


def protected_items(
    text: str, match: WordMatch, words: KeywordIndex, snapshot: Snapshot, model: PipelineConfig
) -> Mask:
    """Mark the items that a model may not push down for a text."""
    protected = match.complete.copy()
    stems = set(stems_of(content_words(text)).values())
    if stems <= model.learned_stems:
        protected[: model.last_item + 1] = False
    for stem in stems:
        count, share = RARE if stem in model.learned_stems else RARE_AND_UNLEARNED
        having = words.having(stem)
        if len(having) <= max(count, share * snapshot.count):
            protected[having] = True
    return protected


def with_ranks_kept(keys: Integers, untrained: Integers, kept: Mask) -> Integers:
    """Return as many keys as there are, with those of `untrained` that are `kept` at their ranks there or above."""
    promised = {rank: key for rank, key in enumerate(untrained.tolist()) if kept[rank]}
    order: dict[int, None] = {}
    for key in keys[: len(untrained)].tolist():
        while (due := promised.get(len(order))) is not None and due not in order:
            order[due] = None
        order[key] = None
    head = np.fromiter(order, np.int64)
    return np.concatenate([head, keys[~np.isin(keys, head)]])[: len(keys)]
