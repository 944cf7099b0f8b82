"""Answers queries against one snapshot."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crosslens.index.flat import FlatIndex
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Hit, Integers, Mask
from crosslens.search.bm25 import KeywordIndex, WordMatch
from crosslens.search.fusion import Weights, rank
from crosslens.search.query import Part, Query, QueryEncoder, checked_vector
from crosslens.search.signals import ArraySignal, CaptionSignal, Signal, VectorSignal
from crosslens.search.weak import weak_hits
from crosslens.store import filters, keywords
from crosslens.store.items import read_captions, read_items

_EXACT_BONUS = 100.0  # keeps scores falling from the exact matches to the rest, for tools that sort by score
_FEW_CAPTIONS = 20


@dataclass
class Searcher:
    """`word_columns` are the parts of an item's words that are searched."""

    snapshot: Snapshot
    encoder: QueryEncoder
    weights: Weights = field(default_factory=Weights)
    word_columns: Sequence[str] = keywords.COLUMNS

    def __post_init__(self) -> None:
        self._words = KeywordIndex(self.snapshot, self.word_columns)
        self._filter = functools.lru_cache(maxsize=32)(self._read_filter)

    def search(self, query: Query) -> list[Hit]:
        """Return one page of hits."""
        snapshot = self.snapshot
        allowed = functools.reduce(np.logical_and, map(self._filter, query.where), snapshot.present)
        parts = self._encode(query)
        words = self._match_words(query)
        ranking = self._rank_captions if query.target == "texts" else self._rank_images
        keys, scores = ranking(query, parts, words, allowed)
        keys, scores = keys[query.offset :], scores[query.offset :]
        owners = snapshot.caption_items[keys] if query.target == "texts" else keys
        texts = read_captions(snapshot.database, keys.tolist()) if query.target == "texts" else {}
        weak = weak_hits(snapshot, query.target, keys, parts, words)
        items = read_items(snapshot.database, owners.tolist())
        return [
            Hit(**vars(items[owner]), score=round(score, 6), weak=is_weak, text=texts.get(key))
            for key, owner, score, is_weak in zip(*(a.tolist() for a in (keys, owners, scores, weak)), strict=True)
            if owner in items
        ]

    def _read_filter(self, condition: str) -> Mask:
        keys, wanted = filters.matching(self.snapshot.database, condition)
        return self.snapshot.mask(keys) if wanted else ~self.snapshot.mask(keys)

    def _encode(self, query: Query) -> list[Part]:
        if query.mode == "keyword" and query.target == "images":
            return []
        parts = [self.encoder.text(query.text)] if query.text else []
        if query.image is not None:
            parts.append(self.encoder.image(query.image))
        if query.vector is not None:
            parts.append(Part("vector", checked_vector(query.vector, self.snapshot.images.vectors.shape[1])))
        return parts + [replace(self.encoder.text(text), weight=-self.weights.excluded) for text in query.exclude]

    def _match_words(self, query: Query) -> WordMatch | None:
        if query.mode == "visual" or not query.text:
            return None
        words = self._words.match(query.text)
        for unwanted in map(self._words.match, query.exclude):
            named = unwanted.complete | unwanted.exact
            words.scores[named], words.complete[named], words.exact[named] = 0, False, False
        return words

    def _rank_images(
        self, query: Query, parts: list[Part], words: WordMatch | None, allowed: Mask
    ) -> tuple[Integers, Floats]:
        count = query.offset + query.k
        if words is None:
            signal = _alone(self.snapshot.images, parts)
            return rank([signal], signal.scores, [allowed], count)
        by_words, others = ArraySignal(words.scores), allowed & ~words.exact
        signals: list[Signal]
        fused: Callable[[Integers], Floats]
        if query.mode == "keyword":
            signals, fused, others = (
                [ArraySignal(words.scores + words.exact)],
                by_words.scores,
                others & (words.scores > 0),
            )
        else:
            signals, fused = self.hybrid(parts, by_words)

        def score(keys: Integers) -> Floats:
            return np.asarray(fused(keys) + _EXACT_BONUS * words.exact[keys], np.float32)

        return rank(signals, score, [allowed & words.exact, others], count)

    def hybrid(self, parts: list[Part], by_words: Signal) -> tuple[list[Signal], Callable[[Integers], Floats]]:
        """Return the signals of a hybrid search, and the function that fuses them."""
        snapshot = self.snapshot
        pixels = VectorSignal.standardised(snapshot.images, parts)
        texts = [part for part in parts if part.kind == "text"]
        captions = CaptionSignal(snapshot, VectorSignal.standardised(snapshot.captions, texts))
        trust = len(snapshot.captions.sample) / (len(snapshot.captions.sample) + _FEW_CAPTIONS)
        return [pixels, captions, by_words], lambda keys: self.weights.fuse(
            pixels.scores(keys), captions.scores(keys), by_words.scores(keys), trust
        )

    def _rank_captions(
        self, query: Query, parts: list[Part], words: WordMatch | None, allowed: Mask
    ) -> tuple[Integers, Floats]:
        index, owners = self.snapshot.captions, self.snapshot.caption_items
        count, allowed = query.offset + query.k, allowed[owners]
        if words is None or not allowed.any():
            signal = _alone(index, parts)
            return rank([signal], signal.scores, [allowed], count)
        meaning = VectorSignal.standardised(index, parts)
        by_words = ArraySignal((self.weights.keywords * words.scores)[owners])
        if query.mode == "keyword":
            allowed &= by_words.values > 0
        return rank([meaning, by_words], lambda keys: meaning.scores(keys) + by_words.scores(keys), [allowed], count)


def _alone(index: FlatIndex, parts: list[Part]) -> VectorSignal:
    """With nothing to weigh it against, a query keeps its plain cosine."""
    return VectorSignal(index, parts[0].vector) if len(parts) == 1 else VectorSignal.standardised(index, parts)
