"""BM25 over the stored postings, on a scale that means the same for every query."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.store.postings import COLUMNS
from crosslens.store.stemming import stems_of
from crosslens.terms import codes, content_words, phrase

K1, B = 1.2, 0.75
_SHORT_QUERY = 3  # a longer one describes a scene, which another writer would put in other words


class WordMatch(NamedTuple):
    """How each item's words meet a query, indexed by item key."""

    scores: Floats
    """BM25 over the query's total IDF: about 1 for all of a short query's words, and small for one stray word."""
    complete: Mask
    exact: Mask
    """The query is one of the item's keywords, or contains its id or product code."""


class KeywordIndex:
    """Scores items by their words."""

    def __init__(self, snapshot: Snapshot, columns: Sequence[str] = COLUMNS) -> None:
        self._snapshot, self._columns = snapshot, columns
        self._postings = functools.lru_cache(maxsize=512)(self._read_postings)

    def _read_postings(self, stem: str) -> tuple[Integers, Floats]:
        snapshot = self._snapshot
        keys, counts = snapshot.store.postings.occurrences(stem, self._columns)
        known = keys < len(snapshot.present)
        keys, counts = keys[known], counts[known]
        lengths = snapshot.word_counts[keys]
        # An item with only a file name counts as average, or its name would outweigh any caption.
        relative = np.where(lengths > 0, lengths / snapshot.mean_word_count, 1)
        return keys, (counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative))).astype(np.float32)

    def having(self, stem: str) -> Integers:
        """Return the keys of the items that have a stem, in ascending order."""
        return self._postings(stem)[0]

    def match(self, text: str) -> WordMatch:
        """Score every item."""
        snapshot = self._snapshot
        stems = sorted(set(stems_of(content_words(text)).values()))
        scores, found = np.zeros(len(snapshot.present), np.float32), np.zeros(len(snapshot.present), np.int16)
        total = 1e-9
        for keys, saturation in map(self._postings, stems):
            idf = math.log(1 + (max(snapshot.count - len(keys), 0) + 0.5) / (len(keys) + 0.5))
            scores[keys] += idf * saturation
            found[keys] += 1
            total += idf
        total *= max(1, len(stems) / _SHORT_QUERY)
        phrases = [spelling for spelling in (phrase(text), *codes(text)) if spelling]
        exact = snapshot.mask(snapshot.store.fields.exact_matches(phrases, self._columns))
        return WordMatch(scores / np.float32(total), found == max(len(stems), 1), exact)
