"""Chooses the signals for one query, and says how they add up."""

import functools
from dataclasses import replace

import numpy as np

from crosslens.index.flat import FlatIndex
from crosslens.index.snapshot import Snapshot
from crosslens.records import Integers, Mask
from crosslens.search.bm25 import WordMatch
from crosslens.search.encoded_query import EncodedQuery
from crosslens.search.fusion import EXACT_BONUS, Standardiser, caption_confidence, fuse
from crosslens.search.model_view import ModelView
from crosslens.search.query import Part, Query, Target
from crosslens.search.signals import ArraySignal, BestPerItem, Estimable, PictureSignal, Signal, SumSignal, VectorSignal
from crosslens.search.top_k import Plan, Terms
from crosslens.search.visual import GainSignal

PartsByIndex = list[tuple[FlatIndex, Part]]
"""Each part of a query, with the index that it is scored against."""


class FirstStage:
    """Plans queries against one snapshot, with one model's projector, adapter and weights."""

    def __init__(self, snapshot: Snapshot, view: ModelView) -> None:
        self._snapshot = snapshot
        self._view = view
        self._pipeline = view.pipeline
        self.standardiser = functools.cache(lambda index: Standardiser(index.sample))

    def plan(self, encoded: EncodedQuery, allowed: Mask) -> Plan:
        """Return the plan for a query, among the `allowed` items or captions."""
        query, words = encoded.query, encoded.words
        if query.target == "texts":
            plan = self._for_captions(query, encoded.parts, words, allowed)
        elif words and query.mode == "keyword":
            plan = _by_keywords(words, allowed, encoded.pinned | self._snapshot.mask(encoded.feedback.labelled))
        elif encoded.parts:
            plan = self._for_images(encoded, allowed)
        else:
            plan = self._beside_concepts(encoded, allowed)
        plan = replace(plan, exhaustive=self._snapshot.is_small)
        return encoded.feedback.planned(plan, scale=1 + self._pipeline.config.weights.wordless if words else 1)

    def untrained_signal(self, target: Target, parts: list[Part]) -> Signal:
        """Return the parts' similarity in the encoder's own space, whatever the model."""
        if target == "texts":
            return self._vector_signal([(self._snapshot.captions, part) for part in parts], fused=False)
        return self._pixel_signal([(self._snapshot.images, part) for part in parts], fused=False)

    def similarity(self, target: Target, part: Part) -> Estimable:
        """Return one part's cosines, through the model's projector if it is a text for images, or the reverse."""
        if target == "texts":
            index, projected = self._against_captions(part)
            return VectorSignal(index, projected.vector)
        if part.kind != "text":
            return self._pictures(VectorSignal(self._snapshot.images, part.vector))
        return self._pictures(VectorSignal(self._view.images, self._pipeline.project("text", part.vector[None])[0]))

    def _for_images(self, encoded: EncodedQuery, allowed: Mask) -> Plan:
        """Texts are scored against projected image vectors; example images and vectors against the encoder's."""
        snapshot, words = self._snapshot, encoded.words
        for_pixels: PartsByIndex = []
        for_captions: PartsByIndex = []
        for part in encoded.parts:
            if part.kind != "text":
                for_pixels.append((snapshot.images, part))
                continue
            text = self._pipeline.text_queries(part.vector[None])
            pixel_part = replace(part, vector=text.for_pixels[0], unadapted=text.projected[0])
            caption_part = replace(part, vector=text.for_captions[0], unadapted=part.vector)
            for_pixels.append((self._view.images, pixel_part))
            for_captions.append((snapshot.captions, caption_part))

        pixels = self._with_regions(for_pixels, encoded)
        if words is None:
            tiers = [allowed & (snapshot.images.live | encoded.pinned)]
            if all(part.weight < 0 for part in encoded.parts):  # an item with no picture shows nothing unwanted
                tiers.append(allowed & ~tiers[0])
            return Plan([pixels], lambda keys: {"pixels": pixels.scores(keys)}, tiers)
        if not for_captions:  # a concept stands for all of the text
            return self._beside_concepts(encoded, allowed, pixels)
        (each_caption,) = self._signal_per_index(for_captions, fused=True)
        captions = BestPerItem(each_caption, snapshot.caption_items, snapshot.captions_of, len(allowed))
        weights = self._pipeline.config.weights

        def terms(keys: Integers) -> Terms:
            best_captions, owners = captions.scores_and_owners(keys)
            confidence = caption_confidence(self.standardiser(snapshot.captions), owners, len(keys))
            fused = fuse(weights, pixels.scores(keys), best_captions, words.scores[keys], confidence)
            if snapshot.pictureless is not None:  # an item's caption stands in for the picture that it lacks
                fused["captions"] = fused["captions"] + best_captions * snapshot.pictureless[keys]
            return fused

        return _exact_first(Plan([pixels, captions, ArraySignal(words.scores)], terms, [allowed]), words)

    def _beside_concepts(self, encoded: EncodedQuery, allowed: Mask, examples: Signal | None = None) -> Plan:
        """Plan the rest of a query that leaves no text for the encoder."""
        words = encoded.words
        if words is None:
            return Plan([], lambda keys: {}, [allowed & (self._snapshot.images.live | encoded.pinned)])
        signals: dict[str, Signal] = {"pixels": examples} if examples else {}
        signals["keywords"] = ArraySignal(self._pipeline.config.weights.keywords * words.scores)

        def terms(keys: Integers) -> Terms:
            return {name: signal.scores(keys) for name, signal in signals.items()}

        return _exact_first(Plan(list(signals.values()), terms, [allowed]), words)

    def _for_captions(self, query: Query, parts: list[Part], words: WordMatch | None, allowed: Mask) -> Plan:
        snapshot = self._snapshot
        captions = self._vector_signal([self._against_captions(part) for part in parts], fused=words is not None)
        if words is None:
            return Plan([captions], lambda keys: {"captions": captions.scores(keys)}, [allowed])
        keywords = ArraySignal(self._pipeline.config.weights.keywords * words.scores[snapshot.caption_items])
        if query.mode == "keyword":
            allowed = allowed & (keywords.values > 0)

        def terms(keys: Integers) -> Terms:
            return {"captions": captions.scores(keys), "keywords": keywords.scores(keys)}

        return Plan([captions, keywords], terms, [allowed])

    def _against_captions(self, part: Part) -> tuple[FlatIndex, Part]:
        """An image is scored against projected caption vectors; texts and vectors against the encoder's."""
        if part.kind != "image":
            return self._snapshot.captions, part
        return self._view.captions, replace(part, vector=self._view.project_example(part))

    def _pixel_signal(self, by_index: PartsByIndex, *, fused: bool) -> Signal:
        """Score items by their best pictures."""
        return SumSignal([self._pictures(first) for first in self._signal_per_index(by_index, fused=fused)])

    def _with_regions(self, by_index: PartsByIndex, encoded: EncodedQuery) -> Signal:
        """Add what the regions show to the pixels' score, on that score's scale."""
        fused = encoded.words is not None or bool(encoded.feedback.concepts)
        pixels = self._pixel_signal(by_index, fused=fused)
        with_regions = [one for one in encoded.evidence if one.has_regions]
        if self._pipeline.config.bits or not with_regions:  # a hashing model ranks by its codes alone
            return pixels
        unit = 1.0
        if _keeps_cosines(by_index, fused=fused):
            index, part = by_index[0]
            unit = float(self.standardiser(index).spread(part.vector)[0])
        return SumSignal([pixels, *(GainSignal(one, unit * one.part.weight, encoded.words) for one in with_regions)])

    def _pictures(self, first: VectorSignal) -> Estimable:
        snapshot = self._snapshot
        extra_images = snapshot.extra_images if first.index is snapshot.images else self._view.extra_images
        return PictureSignal.of(first, replace(first, index=extra_images), snapshot)

    def _vector_signal(self, by_index: PartsByIndex, *, fused: bool) -> Signal:
        return SumSignal(self._signal_per_index(by_index, fused=fused))

    def _signal_per_index(self, by_index: PartsByIndex, *, fused: bool) -> list[VectorSignal]:
        """Add up the parts' z-scores."""
        if _keeps_cosines(by_index, fused=fused):
            index, part = by_index[0]
            return [VectorSignal(index, part.vector)]
        grouped: dict[FlatIndex, list[Part]] = {}
        for index, part in by_index:
            grouped.setdefault(index, []).append(part)
        return [VectorSignal.standardised(index, self.standardiser(index), parts) for index, parts in grouped.items()]


def _keeps_cosines(by_index: PartsByIndex, *, fused: bool) -> bool:
    """A single wanted part that is not `fused` with other signals is scored on its cosine's scale."""
    return len(by_index) == 1 and by_index[0][1].weight > 0 and not fused


def _by_keywords(words: WordMatch, allowed: Mask, taught: Mask) -> Plan:
    matching = allowed & ((words.scores > 0) | words.exact | taught)
    signal = ArraySignal(words.scores + words.exact)
    return _exact_first(Plan([signal], lambda keys: {"keywords": words.scores[keys]}, [matching]), words)


def _exact_first(plan: Plan, words: WordMatch) -> Plan:
    def terms(keys: Integers) -> Terms:
        return plan.terms(keys) | {"exact": (EXACT_BONUS * words.exact[keys]).astype(np.float32)}

    (allowed,) = plan.tiers
    return Plan(plan.signals, terms, [allowed & words.exact, allowed & ~words.exact])
