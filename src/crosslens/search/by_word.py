"""What a scorer reads that judges each word of a query by itself."""

import functools
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crosslens.encoders.base import sums_by_owner, unit
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers
from crosslens.search.bm25 import KeywordIndex
from crosslens.store import keywords
from crosslens.terms import content_words

WORDS_PER_QUERY, TERMS_PER_ITEM, BUCKETS = 8, 32, 4096


def number_of(term: str) -> int:
    """Name a term by a positive number that a 32-bit float holds exactly. Saved models depend on this formula."""
    return 1 + zlib.crc32(term.encode()) % (2**24 - 1)


@functools.lru_cache(maxsize=65_536)
def _bucket_of(term: str) -> int:
    return 1 + number_of(term) % (BUCKETS - 1)


@dataclass(frozen=True)
class WordInputs:
    """Nothing here is cached: it is asked about a shortlist only."""

    snapshot: Snapshot
    index: KeywordIndex

    def words(self, text: str) -> dict[str, str]:
        """Return a query's words by their stems. A long query describes a scene, not conditions, and has none."""
        words = content_words(text)
        if len(words) > WORDS_PER_QUERY:
            return {}
        return {stem: word for word in words for stem in keywords.stems(self.snapshot.database, [word])}

    def items(self, keys: Integers) -> tuple[Floats, Floats, Floats]:
        """Return the items' vectors, their mean captions, and the buckets of their terms, with 0 as padding."""
        snapshot = self.snapshot
        theirs, owners = snapshot.captions_of(keys)
        captions = np.zeros((len(keys), snapshot.vectors.width("text")), np.float32)
        if len(theirs):
            captioned, sums = sums_by_owner(snapshot.captions.rows(theirs), owners)
            captions[captioned] = unit(sums)
        buckets, texts = np.zeros((len(keys), TERMS_PER_ITEM), np.float32), keywords.texts(snapshot.database, keys)
        for row, key in zip(buckets, keys.tolist(), strict=True):
            own = list(dict.fromkeys(texts.get(key, "").split()))[:TERMS_PER_ITEM]
            row[: len(own)] = list(map(_bucket_of, own))
        return snapshot.images.rows(keys), captions, buckets

    def matches(self, stems: Sequence[str], keys: Integers) -> Floats:
        """Flag which of the stems each item has, shaped (items, stems)."""
        flags = np.zeros((len(keys), len(stems)), np.float32)
        for column, stem in zip(flags.T, stems, strict=True):
            having = self.index.having(stem)
            column[:] = np.searchsorted(having, keys, "right") - np.searchsorted(having, keys)
        return flags

    def for_graphs(self, text: str, keys: Integers) -> tuple[Floats, tuple[Floats, ...]]:
        """Return the query's word numbers, and the items' inputs, both padded to `WORDS_PER_QUERY`."""
        stems = list(self.words(text))
        padding = ((0, 0), (0, WORDS_PER_QUERY - len(stems)))
        numbers = np.array([[number_of(stem) for stem in stems]], np.float32)
        return np.pad(numbers, padding), (*self.items(keys), np.pad(self.matches(stems, keys), padding))
