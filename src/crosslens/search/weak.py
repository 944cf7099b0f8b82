"""Marks the hits that are nearest to a query without matching it."""

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.records import Integers, Mask
from crosslens.search.bm25 import WordMatch
from crosslens.search.query import Part, Target
from crosslens.search.signals import PictureSignal, VectorSignal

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
    item_keys = snapshot.caption_items[keys] if target == "texts" else keys
    strong = (words.complete | words.exact)[item_keys] if words else np.zeros(len(keys), bool)
    for part in parts:
        if part.crosses(target) and not snapshot.vectors.spec.aligned:  # the encoder's cosine means nothing
            strong |= part.weight > 0
        elif part.weight > 0 and len(keys):
            strong |= _close_captions(snapshot, part, keys) if target == "texts" else _close_items(snapshot, part, keys)
    return ~strong


def _close_captions(snapshot: Snapshot, part: Part, keys: Integers) -> Mask:
    return snapshot.captions.scores(part.vector, keys) >= (
        SIMILAR_TEXTS if part.kind == "text" else part.match_threshold
    )


def _close_items(snapshot: Snapshot, part: Part, keys: Integers) -> Mask:
    """An item is close by any of its pictures. Short titles are close to most queries, so they do not count."""
    pictures = PictureSignal.over(VectorSignal(snapshot.images, part.vector), snapshot.extra_images, snapshot)
    close = pictures.scores(keys) >= (SIMILAR_IMAGES if part.kind == "image" else part.match_threshold)
    return close if snapshot.pictureless is None else close & ~snapshot.pictureless[keys]
