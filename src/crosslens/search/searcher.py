"""Answers queries against one snapshot, with one model."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from crosslens.errors import UNALIGNED, ModelError, QueryError
from crosslens.index.snapshot import Snapshot
from crosslens.models.saved import Model
from crosslens.records import Floats, Hit, Integers, Mask
from crosslens.search.bm25 import KeywordIndex, WordMatch
from crosslens.search.model_view import ModelView
from crosslens.search.plan import Plan, plan_for_captions, plan_for_images, vector_signals
from crosslens.search.query import Part, Query, QueryEncoder, checked_vector
from crosslens.search.ranking import SHORTLIST, rank, rerank
from crosslens.search.weak import weak_hits
from crosslens.store import filters, keywords
from crosslens.store.items import find_key, read_captions, read_items
from crosslens.store.sources import listed_keys

EXCLUDED_WEIGHT = 0.5
"""Chosen by `benchmarks/fusion.py`."""
_RESCORED = 2000


class Searcher:
    """`columns` are the parts of an item's words that are searched.

    If the model has a tuned encoder, `untuned` gives the search that answers examples and vectors, and marks weak hits.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        encoder: QueryEncoder,
        model: Model,
        columns: Sequence[str] = keywords.COLUMNS,
        untuned: Callable[[], "Searcher"] | None = None,
    ) -> None:
        self.snapshot, self.encoder, self.model, self._untuned = snapshot, encoder, model, untuned
        self.words = KeywordIndex(snapshot, columns)
        self.view = ModelView(snapshot, model, encoder.load, self.words)
        self._filter = functools.lru_cache(maxsize=32)(self._read_filter)
        self._listed_by = functools.lru_cache(maxsize=2)(self._read_listed)

    def search(self, query: Query) -> list[Hit]:
        """Return one page of hits."""
        snapshot, plain = self.snapshot, self._untuned() if self._untuned else self
        by_example = query.target == "images" and not (query.text or query.exclude)
        if plain is not self and query.vector is not None and (query.text or query.exclude):
            raise QueryError(
                "A vector is in the untuned encoder's space. Leave out the words, or use --model zero-shot."
            )
        if plain is not self and (by_example or query.vector is not None):
            return plain.search(replace(query, rescore=False))
        parts, words = self._encode(query), self._match_words(query)
        plan, keys, scores = self._rank(query, parts, words, None)
        keys, scores = keys[query.offset :], scores[query.offset :]
        owners = snapshot.caption_items[keys] if query.target == "texts" else keys
        texts = read_captions(snapshot.database, keys.tolist()) if query.target == "texts" else {}
        weak = weak_hits(plain.snapshot, query.target, keys, parts if plain is self else plain._encode(query), words)
        reasons = self._explain(query, plan, parts, keys) if query.explain and len(keys) else [None] * len(keys)
        items = read_items(snapshot.database, owners.tolist())
        return [
            Hit(**vars(items[owner]), score=round(score, 6), weak=is_weak, text=texts.get(key), explanation=why)
            for key, owner, score, is_weak, why in zip(
                keys.tolist(), owners.tolist(), scores.tolist(), weak.tolist(), reasons, strict=True
            )
            if owner in items
        ]

    def ranking(self, query: Query, among: Integers | None = None) -> tuple[Integers, Floats]:
        """Return just the keys and scores, from the given items only if there are any."""
        return self._rank(query, self._encode(query), self._match_words(query), among)[1:]

    def _rank(
        self, query: Query, parts: list[Part], words: WordMatch | None, among: Integers | None
    ) -> tuple[Plan, Integers, Floats]:
        self._check(query, parts)
        snapshot, count = self.snapshot, query.offset + query.k
        allowed = self.allowed(query.where, query.source)
        if among is not None:
            allowed = allowed & snapshot.mask(among)
        plan = (plan_for_captions if query.target == "texts" else plan_for_images)(
            snapshot, self.view, query, parts, words, allowed
        )
        if query.rescore and parts:
            index = snapshot.captions if query.target == "texts" else snapshot.images
            (exact,) = vector_signals([(index, part) for part in parts], plain=True)
            scorer, adds, depth = exact.scores, False, _RESCORED
        elif self._reranks(query, parts):
            scorer, adds, depth = (
                functools.partial(self._score_pairs, query, parts),
                self.view.pipeline.wiring.adds_to_first_stage,
                SHORTLIST,
            )
        else:
            return plan, *rank(plan, count)
        keys, scores = rerank(*rank(plan, max(count, depth)), scorer, adds=adds, depth=depth)
        return plan, keys[:count], scores[:count]

    def _check(self, query: Query, parts: list[Part]) -> None:
        pipeline, aligned = self.view.pipeline, self.snapshot.vectors.spec.aligned
        if query.rescore and not (pipeline.wiring.bits and aligned):
            raise QueryError(
                "Rescoring is for hashing models on CLIP or SigLIP. Name one with --model, or leave out --rescore."
            )
        if not (aligned or pipeline.projects) and any(part.crosses(query.target) for part in parts):
            raise ModelError(UNALIGNED)

    def _reranks(self, query: Query, parts: list[Part]) -> bool:
        """A scorer compares one text with one image, and visual mode skips one that reads the items' words."""
        pipeline, kinds = self.view.pipeline, [part.kind for part in parts]
        if not pipeline.scores_pairs:
            return False
        if query.target == "texts":
            return kinds == ["image"] and not (pipeline.wiring.attends or pipeline.wiring.by_word)
        return kinds == ["text"] and not (query.mode == "visual" and pipeline.wiring.keywords == "own")

    def _score_pairs(self, query: Query, parts: list[Part], keys: Integers) -> Floats:
        if query.target == "images":
            return self.view.score_items(query.text or "", parts[0].vector, keys)
        pipeline = self.view.pipeline
        captions = pipeline.run("query_state", self.snapshot.captions.rows(keys))
        return pipeline.score_pairs(captions, pipeline.run("item_state", parts[0].vector[None]))[:, 0]

    def _explain(self, query: Query, plan: Plan, parts: list[Part], keys: Integers) -> Sequence[dict[str, Any] | None]:
        ascending, places = np.unique(keys, return_inverse=True)
        terms = {name: values[places].astype(float).round(4).tolist() for name, values in plan.terms(ascending).items()}
        reranked = query.target == "images" and self._reranks(query, parts)
        attention = self.view.explain(query.text or "", parts[0].vector, keys) if reranked else [{}] * len(keys)
        reasons = []
        for place, attended in enumerate(attention):
            own = {name: values[place] for name, values in terms.items()}
            pixels, total = max(own.get("pixels", 0), 0), sum(max(value, 0) for value in own.values())
            share = round(pixels / total, 4) if total else float("pixels" in own)
            reasons.append({"pixels": share, "words": round(1 - share, 4), "terms": own} | attended)
        return reasons

    def allowed(self, where: Sequence[str], source: int | None = None) -> Mask:
        """Mark the present items that pass all the filters and, given a source's key, that it lists."""
        masks = [self._filter(condition) for condition in where]
        if source is not None:
            masks.append(self._listed_by(source))
        return functools.reduce(np.logical_and, masks, self.snapshot.present)

    def _read_listed(self, source: int) -> Mask:
        return self.snapshot.mask(listed_keys(self.snapshot.database, source))

    def _read_filter(self, condition: str) -> Mask:
        keys, wanted = filters.matching(self.snapshot.database, condition)
        return self.snapshot.mask(keys) if wanted else ~self.snapshot.mask(keys)

    def _encode(self, query: Query) -> list[Part]:
        if query.mode == "keyword" and query.target == "images":
            return []
        parts = [self.encoder.text(query.text)] if query.text else []
        if query.image is not None:
            parts.append(self.encoder.image(query.image))
        if query.like is not None:
            parts.append(Part("image", self.snapshot.images.rows(np.array([self._key_of(query.like)]))[0]))
        if query.vector is not None:
            index = (
                self.snapshot.images
                if query.target == "images" or not self.snapshot.vectors.width("text")
                else self.snapshot.captions
            )
            parts.append(Part("vector", checked_vector(query.vector, index.vectors.shape[1])))
        return parts + [replace(self.encoder.text(text), weight=-EXCLUDED_WEIGHT) for text in query.exclude]

    def _key_of(self, public_id: str) -> int:
        key = find_key(self.snapshot.database, public_id)
        if key >= len(self.snapshot.present):
            raise QueryError(f"{public_id!r} is still being indexed. Try again.")
        return key

    def _match_words(self, query: Query) -> WordMatch | None:
        if query.mode == "visual" or not query.text:
            return None
        words = self.words.match(query.text)
        for unwanted in map(self.words.match, query.exclude):
            named = unwanted.complete | unwanted.exact
            words.scores[named], words.complete[named], words.exact[named] = 0, False, False
        return words
