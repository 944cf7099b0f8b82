"""The inverted index: a plain table of stems and counts, so that every back end ranks alike."""

import posixpath
from collections.abc import Sequence

from crosslens.description import Description
from crosslens.records import Integers
from crosslens.store.backend import Backend
from crosslens.store.listing import Listing
from crosslens.store.stemming import stems_of
from crosslens.terms import terms

COLUMNS = ("text", "fields", "names")
"""Captions and keywords; the values of other fields; labels, and file and folder names."""
MAX_FIELD_WORDS = 200  # characters; a longer value can be filtered on, but is not searched
_COUNT_BITS = 24


def terms_of(description: Description, listings: list[Listing]) -> tuple[str, int]:
    """Return an item's terms, with a line for each column, and its length for BM25."""
    values = [
        value
        for name, own in description.fields.items()
        if name not in ("split", "date")
        for value in own
        if isinstance(value, str) and len(value) <= MAX_FIELD_WORDS and "://" not in value
    ]
    file_names = dict.fromkeys([posixpath.splitext(listing.name)[0] for listing in listings])
    columns = (description.captions + description.keywords, values, [*description.labels, *file_names])
    text, fields, names = (terms(" ".join(texts)) if texts else [] for texts in columns)
    return f"{' '.join(text)}\n{' '.join(fields)}\n{' '.join(names)}", len(text) + len(fields)


class Postings:
    """Looks stems up, and keeps them in step with the items' terms."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def occurrences(self, stem: str, columns: Sequence[str]) -> tuple[Integers, Integers]:
        """Return the ascending keys of the items that have a stem in the given columns, and how often each does."""
        count = " + ".join(f"in_{column}" for column in COLUMNS if column in columns) or "0"
        sql = f"SELECT (item << {_COUNT_BITS}) + {count} AS n FROM postings WHERE stem = ? AND {count} > 0"
        packed = self._backend.integers(sql, stem)
        packed.sort()
        return packed >> _COUNT_BITS, packed & (2**_COUNT_BITS - 1)

    def texts(self, items: list[int]) -> dict[int, str]:
        """Return the first terms of each item's captions and keywords, joined by spaces."""
        rows = self._backend.rows("SELECT key, substr(terms, 1, 1000) FROM items WHERE key IN ?", items)
        return {key: start.partition("\n")[0] for key, start in rows}

    def replace(self, items: dict[int, tuple[str, str]]) -> None:
        """Change each item's postings from those of its old terms to those of its new ones."""
        changed = {key: pair for key, pair in items.items() if pair[0] != pair[1]}
        stems = stems_of({term for pair in changed.values() for lines in pair for term in lines.split()})
        deleted, added = [], []
        for key, (old_terms, new_terms) in changed.items():
            old, new = _counts(old_terms, stems), _counts(new_terms, stems)
            deleted += [(stem, key) for stem, counts in old.items() if new.get(stem) != counts]
            added += [(stem, key, *counts) for stem, counts in new.items() if old.get(stem) != counts]
        self._backend.execute_many("DELETE FROM postings WHERE stem = ? AND item = ?", sorted(deleted))
        self._backend.execute_many("INSERT INTO postings VALUES (?, ?, ?, ?, ?)", sorted(added))


def _counts(lines: str, stems: dict[str, str]) -> dict[str, list[int]]:
    counts: dict[str, list[int]] = {}
    for column, line in enumerate(lines.split("\n")):
        for term in line.split():
            counts.setdefault(stems[term], [0, 0, 0])[column] += 1
    return counts
