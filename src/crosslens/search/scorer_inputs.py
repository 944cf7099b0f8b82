"""The inputs that a scorer can declare by name. Saved models store these names, so none may change its meaning."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Flag, auto

import numpy as np

from crosslens.errors import ModelError
from crosslens.records import Floats, Integers
from crosslens.search.item_features import (
    KEYWORDS_PER_ITEM,
    MANY_KEYWORDS,
    WORDS_PER_QUERY,
    ItemFeatures,
    repeat_as_grid,
    term_number,
)


class Need(Flag):
    """What an input is computed from, besides the encoder's vector."""

    NOTHING = 0
    COLLECTION = auto()
    """The image is a stored item, not an outside image or a row of a feature file."""
    GRID = auto()
    """The vectors of the item's 3×3 cells, which are stored before training."""
    CLUSTERS = auto()
    """The regions that indexing stores."""
    OWN_WORDS = auto()
    """The item's own words, which visual mode and the label and pair protocols do not search."""
    QUERY_TEXT = auto()
    """The query's words. An item state that depends on them cannot be cached."""


@dataclass(frozen=True)
class Batch:
    """The queries or items that one graph runs on. Only `vectors` is known in every setting."""

    vectors: Floats
    keys: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    stored: ItemFeatures | None = None
    query_text: str = ""
    region_scores: Floats | None = None
    """For a projector that has `region_words`."""

    @property
    def features(self) -> ItemFeatures:
        """The collection's features, for inputs that need them."""
        if self.stored is None:
            raise ModelError("This method reads regions and keywords, which feature files lack. Give it images.")
        return self.stored


@dataclass(frozen=True)
class ScorerInput:
    """`provide` returns one row for each row of a batch."""

    provide: Callable[[Batch], Floats]
    needs: Need = Need.NOTHING
    keywords: Callable[[Batch], list[list[str]]] | None = None
    """For an input of keyword vectors: each item's keywords, in the order of the vectors."""
    keyword_count: int = 0


def _keyword_input(
    read: Callable[[ItemFeatures, Integers, int], list[list[str]]], needs: Need, count: int = KEYWORDS_PER_ITEM
) -> ScorerInput:
    def keywords(batch: Batch) -> list[list[str]]:
        return read(batch.features, batch.keys, count)

    def provide(batch: Batch) -> Floats:
        rows, vectors = batch.features.embed_keywords(keywords(batch), count)
        return vectors[rows]

    return ScorerInput(provide, needs, keywords, count)


def _word_numbers(batch: Batch) -> Floats:
    numbers = np.zeros((len(batch.vectors), WORDS_PER_QUERY), np.float32)
    stems = batch.features.query_words(batch.query_text)
    numbers[:, : len(stems)] = [term_number(stem) for stem in stems]
    return numbers


def _word_matches(batch: Batch) -> Floats:
    stems = list(batch.features.query_words(batch.query_text))
    matches = batch.features.stem_matches(stems, batch.keys)
    return np.pad(matches, ((0, 0), (0, WORDS_PER_QUERY - len(stems))))


_ITEM_WORDS = Need.COLLECTION | Need.OWN_WORDS
INPUTS = {
    # Of a query.
    "text": ScorerInput(lambda batch: batch.vectors),
    "word_numbers": ScorerInput(_word_numbers, Need.COLLECTION | Need.QUERY_TEXT),
    # Of an item.
    "image": ScorerInput(lambda batch: batch.vectors),
    "grid": ScorerInput(lambda batch: batch.features.grid(batch.keys), Need.COLLECTION | Need.GRID),
    "clusters": ScorerInput(lambda batch: batch.features.clusters(batch.keys), Need.COLLECTION | Need.CLUSTERS),
    "own_keywords": _keyword_input(ItemFeatures.own_keywords, _ITEM_WORDS),
    "many_own_keywords": _keyword_input(ItemFeatures.own_keywords, _ITEM_WORDS, MANY_KEYWORDS),
    "suggested_keywords": _keyword_input(ItemFeatures.suggested_keywords, Need.COLLECTION),
    "many_suggested_keywords": _keyword_input(ItemFeatures.suggested_keywords, Need.COLLECTION, MANY_KEYWORDS),
    "mean_caption": ScorerInput(lambda batch: batch.features.mean_captions(batch.keys), _ITEM_WORDS),
    "term_buckets": ScorerInput(lambda batch: batch.features.term_buckets(batch.keys), _ITEM_WORDS),
    "stem_buckets": ScorerInput(lambda batch: batch.features.stem_buckets(batch.keys), _ITEM_WORDS),
    "word_matches": ScorerInput(_word_matches, _ITEM_WORDS | Need.QUERY_TEXT),
    # Placeholders, for ablations whose graph has an input that it does not use.
    "repeated_image": ScorerInput(lambda batch: repeat_as_grid(batch.vectors)),
    "no_keywords": _keyword_input(lambda features, keys, count: [[] for _ in keys], Need.COLLECTION),
}


def scorer_input(name: str) -> ScorerInput:
    """Look an input up."""
    if name not in INPUTS:
        raise ModelError(f"This model reads {name!r}, which this version cannot provide. Upgrade crosslens.")
    return INPUTS[name]


def needs_of(names: Iterable[str]) -> Need:
    """Return all that the named inputs need."""
    needs = Need.NOTHING
    for name in names:
        needs |= scorer_input(name).needs
    return needs


def gather(names: Iterable[str], batch: Batch) -> list[Floats]:
    """Return the named inputs for a batch."""
    return [scorer_input(name).provide(batch) for name in names]


def keywords_of(names: Iterable[str], batch: Batch) -> list[list[str]]:
    """Return each item's keywords, as the one keyword input among `names` has them."""
    (keywords,) = filter(None, (scorer_input(name).keywords for name in names))
    return keywords(batch)
