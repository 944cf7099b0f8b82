"""Field values by type, for filters and facets. Text is stored in folded case."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crosslens.description import ISO_DATE, FieldType, Value
from crosslens.records import Integers
from crosslens.store.backend import Backend
from crosslens.store.composing import Composed
from crosslens.store.index_keys import index_key
from crosslens.store.words import AFTER_ALL_TEXT
from crosslens.terms import fold, spelling_key

LABEL_KEYS = " labels"
"""The name under which labels are kept by their `spelling_key`. No field's name starts with a space."""
_SAMPLE = 200


class Bound(NamedTuple):
    """One end of a range, such as `>= 10`."""

    operator: str
    value: str | float


class FieldValues(NamedTuple):
    """A field's distinct values, with text in folded case. `items` has `counts[n]` keys for value n, in that order."""

    values: list[Value]
    spellings: list[Value]
    counts: list[int]
    items: Integers


class FieldIndex:
    """Labels, keywords and folders are indexed here too, as the fields `label`, `keyword` and `folder`.

    Given a `source`, it holds the values of that source's views of shared items. Names and types are the collection's.
    """

    def __init__(self, backend: Backend, source: int | None = None) -> None:
        self._backend = backend
        self._prefix = "" if source is None else f" {source} "

    def names(self) -> list[str]:
        """Return the names that have values, hopping along the indexes instead of scanning them."""
        found = set()
        for table in ("text_values", "number_values"):
            name = f" {AFTER_ALL_TEXT}"
            while name := self._backend.value(f"SELECT min(name) FROM {table} WHERE name > ?", name):
                found.add(name)
        return sorted(found)

    def type_of(self, name: str) -> FieldType | None:
        """Return the type that most of a field's values have, or None if it has none."""
        numbers = self._backend.column(
            "SELECT value FROM number_values WHERE name = ? ORDER BY value LIMIT ?", name, _SAMPLE
        )
        texts = self._backend.column(
            "SELECT value FROM text_values WHERE name = ? ORDER BY value LIMIT ?", name, _SAMPLE
        )
        if numbers and len(numbers) >= len(texts):
            return "number"
        if not texts:
            return None
        return "date" if 2 * sum(bool(ISO_DATE.fullmatch(text)) for text in texts) >= len(texts) else "text"

    def some_items(self, name: str) -> list[int]:
        """Return a sample of the items that have a field."""
        sql = "SELECT item FROM {} WHERE name = ? ORDER BY value DESC, item DESC LIMIT ?"
        return [
            item
            for table in ("number_values", "text_values")
            for item in self._backend.column(sql.format(table), name, _SAMPLE)
        ]

    def has_numbers(self, name: str) -> bool:
        """Say whether any of a field's values is a number."""
        return bool(self._backend.value("SELECT 1 FROM number_values WHERE name = ? LIMIT 1", name))

    def counts(self, name: str) -> dict[str, int]:
        """Count the items that have each text value, under a spelling that one of them uses."""
        sql = """
            SELECT min(coalesce(spelling, value)), count(*)
            FROM text_values WHERE name = ? GROUP BY value ORDER BY value"""
        return dict(self._backend.rows(sql, self._prefix + name))

    def values(self, name: str) -> FieldValues:
        """Return all of a field's values, with the items that have each."""
        sql = "SELECT value, {}, count(*), {} FROM {} WHERE name = ? GROUP BY value ORDER BY value"
        rows = [
            row
            for table, spelling in (("number_values", "value"), ("text_values", "min(coalesce(spelling, value))"))
            for row in self._backend.rows(
                sql.format(spelling, self._backend.joined("item", ",", "item"), table), self._prefix + name
            )
        ]
        values, spellings, counts, items = ([row[column] for row in rows] for column in range(4))
        return FieldValues(values, spellings, counts, np.fromstring(",".join(items), np.int64, sep=","))

    def spelling(self, name: str, text: str) -> str | None:
        """Return how one of the items that have a text spells it, or None if none has."""
        sql = "SELECT coalesce(spelling, value) FROM text_values WHERE name = ? AND value = ? ORDER BY item LIMIT 1"
        spelling: str | None = self._backend.value(sql, name, _stored(text))
        return spelling

    def longer(self, name: str, text: str) -> list[str]:
        """Return the spellings of a field's values whose first words are a text."""
        sql = """
            SELECT min(coalesce(spelling, value)) FROM text_values WHERE name = ? AND value > ? AND value < ?
            GROUP BY value ORDER BY value"""
        return self._backend.column(sql, name, f"{fold(text)} ", f"{fold(text)}!")

    def distinct_texts(self, name: str) -> list[str]:
        """Return a field's text values in folded case."""
        return self._backend.column("SELECT DISTINCT value FROM text_values WHERE name = ? ORDER BY value", name)

    def having(self, name: str) -> Integers:
        """Return the items that have a field, in ascending order."""
        sql = "SELECT item AS n FROM text_values WHERE name = ? UNION ALL SELECT item FROM number_values WHERE name = ?"
        return np.unique(self._backend.integers(sql, self._prefix + name, self._prefix + name))

    def with_text(self, name: str, texts: Sequence[str]) -> Integers:
        """Return the items that have one of the texts, in any case and with or without accents."""
        sql = "SELECT item AS n FROM text_values WHERE name = ? AND value IN ?"
        return self._backend.integers(sql, self._prefix + name, list(map(_stored, texts)))

    def with_numbers(self, name: str, bounds: Sequence[Bound]) -> Integers:
        """Return the items that have a number within the bounds."""
        return self._within("number_values", name, bounds, "")

    def with_dates(self, name: str, bounds: Sequence[Bound]) -> Integers:
        """Return the items that have a date within the bounds, which are starts of ISO dates."""
        return self._within("text_values", name, bounds, "AND value LIKE '____-__-__%'")

    def with_texts_between(self, name: str, bounds: Sequence[Bound]) -> Integers:
        """Return the items that have a text within the bounds, in alphabetical order."""
        return self._within("text_values", name, bounds, "")

    def _within(self, table: str, name: str, bounds: Sequence[Bound], more: str) -> Integers:
        conditions = "".join(f" AND value {bound.operator} ?" for bound in bounds)
        values = [_stored(bound.value) if isinstance(bound.value, str) else bound.value for bound in bounds]
        return self._backend.integers(
            f"SELECT item AS n FROM {table} WHERE name = ?{conditions} {more}", self._prefix + name, *values
        )

    def add(self, items: dict[int, Composed]) -> None:
        """Index items that have no values now."""
        numbers, texts = [], []
        for key, item in items.items():
            spellings: dict[tuple[str, str], str | None] = {}
            for name, values in item.description.fields.items():
                numbers += [(self._prefix + name, value, key) for value in set(values) if not isinstance(value, str)]
            for name, text in _texts(item):
                value = _stored(text)
                spellings.setdefault((self._prefix + name, value), None if value == text else text)
            for label in () if self._prefix else item.description.labels:
                spellings.setdefault((LABEL_KEYS, index_key(spelling_key(label))), label)
            texts += [(name, value, key, spelling) for (name, value), spelling in spellings.items()]
        self._backend.add_rows("number_values", ("name", "value", "item"), numbers)
        self._backend.add_rows("text_values", ("name", "value", "item", "spelling"), texts)

    def delete(self, items: list[int]) -> None:
        """Forget items' values."""
        self._backend.execute("DELETE FROM number_values WHERE item IN ?", items)
        self._backend.execute("DELETE FROM text_values WHERE item IN ?", items)


def _stored(text: str) -> str:
    return index_key(fold(text))


def _texts(item: Composed) -> Iterator[tuple[str, str]]:
    description = item.description
    for name, values in description.fields.items():
        for value in values:
            if isinstance(value, str):
                yield name, value
    for label in description.labels:
        yield "label", label
    for keyword in description.keywords:
        yield "keyword", keyword
    if description.group:
        yield "group", description.group
    for listing in item.listings:
        folders = listing.name.split("/")[:-1]
        for depth in range(len(folders)):
            yield "folder", "/".join(folders[: depth + 1])
