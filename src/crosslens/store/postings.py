"""The inverted index: a plain table of stems and counts, so that every back end ranks alike."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from crosslens.records import Integers
from crosslens.store.backend import Backend
from crosslens.store.index_keys import index_key
from crosslens.store.item_terms import EXACT, FIELD, parts_in
from crosslens.store.stemming import stems_of
from crosslens.store.words import AFTER_ALL_TEXT, Words

COLUMNS = ("text", "fields", "names")
"""Groups of parts: captions and keywords; all fields; and labels, ids, and file and folder names."""
_PARTS_OF = {"text": ("captions", "keywords"), "names": ("labels", "id", "files")}
_IS_A_FIELD = f"substr(part, 1, 1) = '{FIELD}'"
_COUNT_BITS = 24
_KEY = ("source", "stem", "item", "part")


def parts_of(columns: Sequence[str]) -> list[str]:
    """Spell out the groups among some columns, but for `fields`."""
    return [part for column in columns for part in _PARTS_OF.get(column, (column,))]


class Postings:
    """Looks stems up, and keeps them in step with the items' terms. `columns` are parts, or groups of them.

    Given a `source`, it holds the terms of that source's views of shared items.
    """

    def __init__(self, backend: Backend, source: int = 0) -> None:
        self._backend, self._source = backend, source

    def occurrences(self, stem: str, columns: Sequence[str]) -> tuple[Integers, Integers]:
        """Return the ascending keys of the items that have a stem in the given columns, and how often each does."""
        packed = self._select(f"(item << {_COUNT_BITS}) + count", "stem = ?", [index_key(stem)], columns)
        packed.sort()
        keys, counts = packed >> _COUNT_BITS, packed & (2**_COUNT_BITS - 1)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        return keys[starts], np.add.reduceat(counts, starts)

    def exactly(self, phrase: str, columns: Sequence[str]) -> Integers:
        """Return the items that have a phrase as a whole keyword, id, code or file name."""
        return self._select("item", "stem = ?", [index_key(EXACT + phrase)], columns)

    def with_code_starting(self, start: str, columns: Sequence[str]) -> Integers:
        """Return the items whose id or code begins so. A number in a caption is seldom one."""
        parts = "'id'" if start.isdecimal() else "'id', 'captions'"
        condition = f"stem BETWEEN ? AND ? AND (part IN ({parts}) OR {_IS_A_FIELD})"
        return self._select("item", condition, [EXACT + start, EXACT + start + AFTER_ALL_TEXT], columns)

    def _select(self, wanted: str, condition: str, parameters: list[str], columns: Sequence[str]) -> Integers:
        if set(COLUMNS) - set(columns):
            parts = parts_of(columns)
            listed = f"part IN ({', '.join('?' * len(parts)) or 'NULL'})"
            condition += f" AND ({listed} OR {_IS_A_FIELD})" if "fields" in columns else f" AND {listed}"
            parameters = parameters + parts
        sql = f"SELECT {wanted} AS n FROM postings WHERE source = ? AND {condition}"
        return self._backend.integers(sql, self._source, *parameters)

    def texts(self, items: list[int]) -> dict[int, str]:
        """Return the first terms of each item's captions and keywords, joined by spaces."""
        rows = self._backend.rows("SELECT key, substr(terms, 1, 1100) FROM items WHERE key IN ?", items)
        lines = {key: [line.partition("\t")[2] for line in start.split("\n")[:2]] for key, start in rows}
        return {key: " ".join(own).strip()[:1000] for key, own in lines.items()}

    def replace(self, items: dict[int, tuple[str, str]]) -> None:
        """Change each item's postings from those of its old terms to those of its new ones."""
        changed = {key: pair for key, pair in items.items() if pair[0] != pair[1]}
        old, new = ([(key, lines[side]) for key, lines in changed.items() if lines[side]] for side in (0, 1))
        (gone, old_words), (come, word_counts) = _postings_of(old), _postings_of(new)
        word_counts.subtract(old_words)
        source = self._source
        deleted = [(source, *posting) for posting, count in gone.items() if come[posting] != count]
        added = [(source, *posting, count) for posting, count in come.items() if gone.get(posting) != count]
        self._backend.delete_rows("postings", _KEY, sorted(deleted))
        self._backend.add_rows("postings", (*_KEY, "count"), sorted(added))
        Words(self._backend).count(word_counts)


def _postings_of(items: list[tuple[int, str]]) -> tuple[Counter[tuple[str, int, str]], Counter[str]]:
    """Count each stem in each item's parts, and the items that have each term."""
    occurrences = [(term, key, part) for key, lines in items for part, own in parts_in(lines) for term in own]
    item_counts = Counter([term for term, _ in {(term, key) for term, key, _ in occurrences}])
    stems = stems_of([term for term in item_counts if not term.startswith(EXACT)])
    stems = {term: index_key(stems.get(term, term)) for term in item_counts}
    return Counter([(stems[term], key, part) for term, key, part in occurrences]), item_counts
