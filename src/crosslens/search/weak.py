"""Marks the hits that are nearest to a query without matching it."""

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.records import Integers, Mask
from crosslens.search.bm25 import WordMatch
from crosslens.search.query import Part, Target

# Cosines within one modality, chosen by benchmarks/weak.py.
SIMILAR_IMAGES = 0.65
SIMILAR_TEXTS = 0.82


def weak_hits(
    snapshot: Snapshot,
    target: Target,
    keys: Integers,
    parts: list[Part],
    words: WordMatch | None,
) -> Mask:
    """Mark the hits that neither contain all the query's words nor come close to any part of it."""
    index = snapshot.captions if target == "texts" else snapshot.images
    item_keys = snapshot.caption_items[keys] if target == "texts" else keys
    strong = (words.complete | words.exact)[item_keys] if words else np.zeros(len(keys), bool)
    thresholds = {("image", "images"): SIMILAR_IMAGES, ("text", "texts"): SIMILAR_TEXTS}
    for part in parts:
        if part.crosses(target) and not snapshot.vectors.spec.aligned:  # the encoder's cosine means nothing
            strong |= part.weight > 0
        elif part.weight > 0 and len(keys):
            strong |= index.scores(part.vector, keys) >= thresholds.get((part.kind, target), part.match_threshold)
    return ~strong
