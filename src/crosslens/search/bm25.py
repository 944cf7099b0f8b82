"""BM25 over the stored postings, on a scale that means the same for every query."""

import functools
import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.media import SUFFIXES
from crosslens.records import Floats, Integers, Mask
from crosslens.search.audience import OWNER, Audience
from crosslens.store.postings import Postings
from crosslens.store.stemming import stems_of
from crosslens.terms import codes, content_words, is_part_of_a_code, phrase, terms

K1, B = 1.2, 0.75
_SHORT_QUERY = 3  # a longer one describes a scene, which another writer would put in other words


class WordMatch(NamedTuple):
    """How each item's words meet a query, indexed by item key."""

    scores: Floats
    """BM25 over the query's total IDF: about 1 for all of a short query's words, and small for one stray word."""
    coverage: Floats
    """The share of the query's IDF that the item has."""
    complete: Mask
    exact: Mask
    """The query is one of the item's keywords, or contains its id or product code."""
    length: int
    """The number of the query's words."""

    @property
    def sure(self) -> Mask:
        """The items whose words leave no doubt."""
        return self.complete | self.exact

    def clear(self, items: Mask) -> None:
        """Let some items have none of the words."""
        for column in (self.scores, self.coverage, self.complete, self.exact):
            column[items] = 0


class KeywordIndex:
    """Scores the `visible` items by the words that an audience may search. Other words count only for length."""

    def __init__(self, snapshot: Snapshot, audience: Audience = OWNER, visible: Mask | None = None) -> None:
        self._snapshot, self._columns = snapshot, audience.columns
        self._visible = snapshot.present if visible is None else visible
        self._count = int(np.count_nonzero(self._visible))
        self._postings = functools.lru_cache(maxsize=4096)(self._read_postings)
        store, source = snapshot.store, audience.source
        self._tables = [(store.postings, self._visible)]
        if source is not None and len(keys := store.items.with_view(source)):
            viewed = snapshot.mask(keys) & self._visible
            self._tables = [(store.postings, self._visible & ~viewed), (store.viewed_by(source).postings, viewed)]

    def _read_postings(self, stem: str) -> tuple[Integers, Floats]:
        snapshot, found = self._snapshot, []
        for postings, items in self._tables:
            pairs = np.stack(postings.occurrences(stem, self._columns))
            pairs = pairs[:, pairs[0] < len(items)]
            found.append(pairs[:, items[pairs[0]]])
        pairs = np.hstack(found)
        keys, counts = np.ascontiguousarray(pairs[:, np.argsort(pairs[0], kind="stable")])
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
        size = len(snapshot.present)
        scores, coverage, found = np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.int16)
        choices = _stem_choices(text)
        total = 1e-9
        for stems in choices:
            postings = [self._postings(stem) for stem in stems]
            having = functools.reduce(np.union1d, [keys for keys, _ in postings])
            idf = math.log(1 + (max(self._count - len(having), 0) + 0.5) / (len(having) + 0.5))
            for keys, saturation in postings:
                scores[keys] += idf * saturation
            coverage[having] += idf
            found[having] += 1
            total += idf
        scores /= total * max(1, len(choices) / _SHORT_QUERY)
        coverage /= total
        complete = found == max(len(choices), 1)
        exact = self.named(text)
        if not exact.any():
            exact = self._exactly(codes(text))
        if not exact.any() and (parts := [part for part in text.split() if is_part_of_a_code(part)]):
            exact = self._snapshot.mask(np.concatenate([self.with_partial_code(part) for part in parts]))
            if len(parts) == len(text.split()):  # the middle or the end of a code, which no picture shows
                exact |= complete
        return WordMatch(scores, coverage, complete, exact, len(choices))

    def named(self, text: str) -> Mask:
        """Mark the items that have the text as an id, code, keyword or file name, or else as the start of a code."""
        is_path = os.path.splitext(text)[1].lower() in SUFFIXES
        named = self._exactly([phrase(text), phrase(os.path.basename(text)) if is_path else ""])
        return named if named.any() else self._snapshot.mask(self.with_partial_code(text))

    def with_partial_code(self, text: str) -> Integers:
        """Return the items whose id, or a code such as whose SKU, begins with a text that looks like one."""
        if not is_part_of_a_code(text):
            return np.empty(0, np.int64)
        return np.flatnonzero(self._marked(lambda postings: postings.with_code_starting(phrase(text), self._columns)))

    def _exactly(self, phrases: list[str]) -> Mask:
        def having_any(postings: Postings) -> Integers:
            found = [postings.exactly(one, self._columns) for one in phrases if one]
            return np.concatenate([np.empty(0, np.int64), *found])

        return self._marked(having_any)

    def _marked(self, look_up: Callable[[Postings], Integers]) -> Mask:
        masks = (self._snapshot.mask(look_up(postings)) & items for postings, items in self._tables)
        return functools.reduce(np.logical_or, masks)


def _stem_choices(text: str) -> list[list[str]]:
    """Return a query's distinct stems. Those that "or" joins are one entry, which any of them meets."""
    stems, every = stems_of(content_words(text)), terms(text, query=True)
    choices = {stem: {stem} for stem in stems.values()}
    for before, joiner, after in zip(every, every[1:], every[2:], strict=False):
        if joiner == "or" and before in stems and after in stems:
            joined = choices[stems[before]] | choices[stems[after]]
            choices.update(dict.fromkeys(joined, joined))
    return [list(stems) for stems in sorted({tuple(sorted(choice)) for choice in choices.values()})]
