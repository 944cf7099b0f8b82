"""Answers queries against one snapshot: encodes, filters, calls the ranker and builds the hits."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from crosslens.errors import QueryError
from crosslens.index.snapshot import Snapshot
from crosslens.models.saved import Model
from crosslens.records import Hit, Integers, Mask
from crosslens.search.bm25 import KeywordIndex, WordMatch
from crosslens.search.item_features import ItemFeatures
from crosslens.search.model_view import ModelView
from crosslens.search.query import Part, Query, QueryEncoder, checked_vector
from crosslens.search.ranker import Ranker, Ranking
from crosslens.search.weak import weak_hits
from crosslens.store.postings import COLUMNS

EXCLUDED_WEIGHT = 0.5
"""Chosen by `benchmarks/fusion.py`."""


class Searcher:
    """`columns` are the parts of an item's words that are searched.

    If the model has a tuned encoder, `untuned` gives the search that answers examples and vectors, and marks weak hits.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        encoder: QueryEncoder,
        model: Model,
        columns: Sequence[str] = COLUMNS,
        untuned: Callable[[], "Searcher"] | None = None,
    ) -> None:
        self.snapshot = snapshot
        self.encoder = encoder
        self.model = model
        self.words = KeywordIndex(snapshot, columns)
        self.view = ModelView(snapshot, model.pipeline, ItemFeatures(snapshot, encoder.load, self.words, model.seen))
        self.ranker = Ranker(snapshot, self.view)
        self._untuned = untuned
        self._filter = functools.lru_cache(maxsize=32)(self._read_filter)
        self._listed_by = functools.lru_cache(maxsize=2)(self._read_listed)

    def search(self, query: Query) -> list[Hit]:
        """Return one page of hits."""
        untuned = self._untuned() if self._untuned else self
        if untuned is not self and _needs_untuned_encoder(query):
            return untuned.search(replace(query, rescore=False))
        parts = self._encode(query)
        words = self._match_words(query)
        ranking = self.ranker.rank(query, parts, words, self.allowed(query.where, query.source))
        untuned_parts = parts if untuned is self else untuned._encode(query)
        weak = weak_hits(untuned.snapshot, query.target, ranking.keys[query.offset :], untuned_parts, words)
        return self._hits(query, ranking, weak)

    def ranking(self, query: Query, among: Integers | None = None) -> Ranking:
        """Rank without building hits. If `among` is given, only the items with those keys are ranked."""
        allowed = self.allowed(query.where, query.source)
        if among is not None:
            allowed = allowed & self.snapshot.mask(among)
        return self.ranker.rank(query, self._encode(query), self._match_words(query), allowed)

    def _hits(self, query: Query, ranking: Ranking, weak: Mask) -> list[Hit]:
        store = self.snapshot.store
        keys = ranking.keys[query.offset :]
        scores = ranking.scores[query.offset :].tolist()
        if query.target == "texts":
            item_keys = self.snapshot.caption_items[keys].tolist()
            texts = store.captions.read(keys.tolist())
        else:
            item_keys = keys.tolist()
            texts = {}
        explanations = ranking.explain(keys) if query.explain and len(keys) else None
        items = store.items.read(item_keys, query.source)
        # An item may have been deleted since the snapshot, and a caption may be another source's.
        return [
            Hit(
                **vars(items[item_key]),
                score=round(scores[rank], 6),
                weak=bool(weak[rank]),
                text=texts.get(key),
                explanation=explanations[rank] if explanations else None,
            )
            for rank, (key, item_key) in enumerate(zip(keys.tolist(), item_keys, strict=True))
            if item_key in items and (query.target == "images" or texts.get(key) in items[item_key].captions)
        ]

    def allowed(self, where: Sequence[str], source: int | None = None) -> Mask:
        """Mark the present items that pass all the filters and, given a source's key, that it lists."""
        masks = [self._filter(condition, source) for condition in where]
        if source is not None:
            masks.append(self._listed_by(source))
        return functools.reduce(np.logical_and, masks, self.snapshot.present)

    def _read_listed(self, source: int) -> Mask:
        return self.snapshot.mask(self.snapshot.store.listings.items_of(source))

    def _read_filter(self, condition: str, source: int | None) -> Mask:
        from crosslens.search import filters

        keys, wanted = filters.matching(self.snapshot.store, condition)
        named = self.snapshot.mask(keys)
        if source is not None and len(viewed := self.snapshot.store.items.with_view(source)):
            own, _ = filters.matching(self.snapshot.store.viewed_by(source), condition)
            named = np.where(self.snapshot.mask(viewed), self.snapshot.mask(own), named)
        return named if wanted else ~named

    def _encode(self, query: Query) -> list[Part]:
        if query.mode == "keyword" and query.target == "images":
            return []
        parts = [self.encoder.text(query.text)] if query.text else []
        if query.image is not None:
            parts.append(self.encoder.image(query.image))
        if query.like is not None:
            parts.append(Part("image", self.snapshot.images.rows(np.array([self.key_with_picture(query.like)]))[0]))
        if query.vector is not None:
            by_captions = query.target == "texts" and self.snapshot.vectors.width("text")
            index = self.snapshot.captions if by_captions else self.snapshot.images
            parts.append(Part("vector", checked_vector(query.vector, index.vectors.width)))
        return parts + [replace(self.encoder.text(text), weight=-EXCLUDED_WEIGHT) for text in query.exclude]

    def key_with_picture(self, public_id: str) -> int:
        """Return the key of an item that can be used as an example."""
        key = self.snapshot.store.items.find(public_id)
        if key >= len(self.snapshot.present):
            raise QueryError(f"{public_id!r} is still being indexed. Try again.")
        if not self.snapshot.images.live[key]:
            raise QueryError(f"{public_id!r} has no picture. Choose an item that has one.")
        return key

    def _match_words(self, query: Query) -> WordMatch | None:
        if query.mode == "visual" or not query.text:
            return None
        words = self.words.match(query.text)
        for unwanted in map(self.words.match, query.exclude):
            excluded = unwanted.complete | unwanted.exact
            words.scores[excluded] = 0
            words.complete[excluded] = False
            words.exact[excluded] = False
        return words


def _needs_untuned_encoder(query: Query) -> bool:
    """Example images and users' vectors are compared in the untuned encoder's space."""
    has_words = bool(query.text or query.exclude)
    if query.vector is None:
        return query.target == "images" and not has_words
    if has_words:
        raise QueryError("A vector is in the untuned encoder's space. Leave out the words, or use --model zero-shot.")
    return True
