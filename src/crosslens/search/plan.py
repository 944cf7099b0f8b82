"""Chooses the signals for one query, and says how they add up."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from crosslens.index.flat import FlatIndex
from crosslens.index.snapshot import Snapshot
from crosslens.models.pipeline import Weights
from crosslens.records import Floats, Integers, Mask
from crosslens.search.bm25 import WordMatch
from crosslens.search.model_view import ModelView
from crosslens.search.query import Part, Query
from crosslens.search.signals import ArraySignal, CaptionSignal, Signal, VectorSignal

EXACT_BONUS = 100.0  # keeps scores falling from the exact matches to the rest, for tools that sort by score
_FEW_CAPTIONS = 20
Terms = dict[str, Floats]


@dataclass(frozen=True)
class Plan:
    """`terms` splits the score of some keys into named parts. Each tier of keys is used up before the next."""

    signals: list[Signal]
    terms: Callable[[Integers], Terms]
    tiers: list[Mask] = field(default_factory=list)

    def scores(self, keys: Integers) -> Floats:
        """Add the terms up."""
        return np.sum(list(self.terms(keys).values()), axis=0, dtype=np.float32)  # type: ignore[no-any-return]


def fuse(weights: Weights, pixels: Any, captions: Any, keywords: Any, trust: Any) -> dict[str, Any]:
    """Weigh the signals, given as arrays or, in training, as tensors.

    `trust` is 0 for an item with no caption, and low while there are too few captions to know their spread.
    A guess from the pixels makes up the rest, so that such items are not buried.
    """
    return {
        "pixels": pixels * (1 + (1 - trust) * weights.wordless),
        "captions": trust * weights.captions * captions,
        "keywords": weights.keywords * keywords,
    }


def caption_trust(snapshot: Snapshot) -> float:
    """Say how far the captions' z-scores can be relied on."""
    return len(snapshot.captions.sample) / (len(snapshot.captions.sample) + _FEW_CAPTIONS)


def plan_for_images(
    snapshot: Snapshot, view: ModelView, query: Query, parts: list[Part], words: WordMatch | None, allowed: Mask
) -> Plan:
    """Texts meet the model's view of the pixels; example images and vectors meet the untrained vectors."""
    if words and query.mode == "keyword":
        return _exact_first(
            Plan([ArraySignal(words.scores + words.exact)], lambda keys: {"keywords": words.scores[keys]}),
            words,
            allowed & ((words.scores > 0) | words.exact),
        )
    texts = [part for part in parts if part.kind == "text"]
    for_pixels, for_captions = [], []
    for part in texts:
        projected = view.pipeline.project("text", part.vector[None])
        adapted = view.pipeline.adapt(part.vector[None], projected)
        for_pixels.append(replace(part, vector=adapted[0][0], unadapted=projected[0]))
        for_captions.append(replace(part, vector=adapted[1][0], unadapted=part.vector))
    aimed = [(view.images, part) for part in for_pixels] + [
        (snapshot.images, part) for part in parts if part.kind != "text"
    ]
    pixels = vector_signals(aimed, plain=words is None)
    if words is None:
        return Plan([*pixels], lambda keys: {"pixels": _total(pixels, keys)}, [allowed])
    captions, weights = (
        CaptionSignal(snapshot, VectorSignal.standardised(snapshot.captions, for_captions)),
        view.pipeline.wiring.weights,
    )

    def terms(keys: Integers) -> Terms:
        closest = captions.scores(keys)
        trust = np.float32(caption_trust(snapshot)) * ~np.isnan(closest)
        return fuse(weights, _total(pixels, keys), np.nan_to_num(closest), words.scores[keys], trust)

    return _exact_first(Plan([*pixels, captions, ArraySignal(words.scores)], terms), words, allowed)


def plan_for_captions(
    snapshot: Snapshot, view: ModelView, query: Query, parts: list[Part], words: WordMatch | None, allowed: Mask
) -> Plan:
    """An image meets the model's view of the captions; texts and vectors meet the untrained vectors."""
    allowed = allowed[snapshot.caption_items]
    aimed = [
        (view.captions, replace(part, vector=view.pipeline.project("image", part.vector[None])[0]))
        if part.kind == "image"
        else (snapshot.captions, part)
        for part in parts
    ]
    meaning = vector_signals(aimed, plain=words is None)
    if words is None:
        return Plan([*meaning], lambda keys: {"captions": _total(meaning, keys)}, [allowed])
    by_words = ArraySignal(view.pipeline.wiring.weights.keywords * words.scores[snapshot.caption_items])
    tier = allowed & (by_words.values > 0) if query.mode == "keyword" else allowed
    return Plan(
        [*meaning, by_words],
        lambda keys: {"captions": _total(meaning, keys), "keywords": by_words.scores(keys)},
        [tier],
    )


def vector_signals(aimed: list[tuple[FlatIndex, Part]], *, plain: bool) -> list[VectorSignal]:
    """Return one signal for each index. With nothing to weigh it against, a query keeps its plain cosine."""
    if plain and len(aimed) == 1:
        return [VectorSignal(aimed[0][0], aimed[0][1].vector)]
    indexes = dict.fromkeys(index for index, _ in aimed)
    return [VectorSignal.standardised(index, [part for other, part in aimed if other is index]) for index in indexes]


def _total(signals: list[VectorSignal], keys: Integers) -> Floats:
    return sum((signal.scores(keys) for signal in signals[1:]), signals[0].scores(keys))


def _exact_first(plan: Plan, words: WordMatch, allowed: Mask) -> Plan:
    return Plan(
        plan.signals,
        lambda keys: plan.terms(keys) | {"exact": (EXACT_BONUS * words.exact[keys]).astype(np.float32)},
        [allowed & words.exact, allowed & ~words.exact],
    )
