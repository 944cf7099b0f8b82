"""What a query is understood against: the data that the collection has, and that the caller may see."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crosslens.encoders.base import Encoder
from crosslens.index.snapshot import Snapshot
from crosslens.records import Mask
from crosslens.search.bm25 import KeywordIndex
from crosslens.search.query import Query
from crosslens.search.selection import Selection
from crosslens.search.visual import VisualEvidence
from crosslens.store.stemming import stems_of
from crosslens.terms import terms

GAP = "\0"
"""Stands for each character of a query that has been read."""
_READ_FOR_A_PHRASE = 500


class Constraint(NamedTuple):
    """The characters from `start` to `end` mean these filters, and that hits are to be without these things."""

    start: int
    end: int
    where: Sequence[str] = ()
    without: Sequence[str] = ()


@dataclass(frozen=True)
class QueryContext:
    """`encoder` and `evidence` are the untuned encoder's. They are called only if a query may hold a name."""

    query: Query
    snapshot: Snapshot
    selection: Selection
    words: KeywordIndex
    encoder: Callable[[], Encoder]
    evidence: Callable[[str], VisualEvidence]
    today: datetime.date = field(default_factory=datetime.date.today)

    @cached_property
    def field_names(self) -> list[str]:
        """The collection's fields that the caller may filter on."""
        names, visible = self.snapshot.store.fields.names(), self.query.fields
        return [name for name in names if visible is None or name in visible]

    def has_field(self, name: str) -> bool:
        """Say whether the caller may filter on a field, and may see an item that has it."""
        if name not in self.field_names or self.query.source is None:
            return name in self.field_names
        return bool(self.passing()[self.selection.column(name, self.query.source).items].any())

    @property
    def searches_words(self) -> bool:
        """Whether the items' words may be looked at."""
        return self.query.mode != "visual"

    def passing(self, *where: str) -> Mask:
        """Mark the items that pass some filters."""
        return self.selection.allowed(where, self.query.source)

    def mentioning(self, text: str) -> Mask:
        """Mark the items that have all of a text's words."""
        return self.passing() & self.words.match(text).complete & self.searches_words

    def has_phrase(self, text: str) -> bool:
        """Say whether any item's captions or keywords have these words in a row."""
        if not self.searches_words:
            return False
        having = self.passing()
        for stem in stems_of(terms(text)).values():
            having = having & self.snapshot.mask(self.words.having(stem))
        texts = self.snapshot.store.postings.texts(np.flatnonzero(having)[:_READ_FOR_A_PHRASE].tolist())
        wanted = f" {' '.join(terms(text))} "
        return any(wanted in f" {own} " for own in texts.values())

    def is_an_items_name(self, text: str) -> bool:
        """Say whether a text as a whole is an item's id, code, keyword or file name, which a search puts first."""
        return self.searches_words and bool((self.passing() & self.words.named(text)).any())
