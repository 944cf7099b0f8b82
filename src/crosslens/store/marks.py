"""The owner's marks: that an item is a right or a wrong hit for a query."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from crosslens.store.backend import Backend
from crosslens.store.index_keys import index_key
from crosslens.terms import spelling_key


class StoredMark(NamedTuple):
    """`query` is spelled as it was when the mark was made."""

    query: str
    item: int
    right: bool
    for_label: bool
    """Whether it was given as a label's counter-example, and so is as private as the labels."""
    date: str


class Marks:
    """A query stands for all of its spellings. A wrong mark on a label's name is a counter-example of that label."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, query: str, items: Sequence[int], *, right: bool, for_label: bool = False) -> None:
        """Mark items, replacing their earlier marks for the query. The first item becomes the newest mark."""
        date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        distinct = list(dict.fromkeys(items))
        self.remove(query, distinct)
        rows = [(_key_of(query), item, query, right, for_label, date) for item in reversed(distinct)]
        self._backend.insert("marks", ("spelling_key", "item", "query", "is_right", "for_label", "date"), rows)

    def remove(self, query: str, items: Sequence[int]) -> None:
        """Delete some items' marks for a query."""
        self._backend.execute("DELETE FROM marks WHERE spelling_key = ? AND item IN ?", _key_of(query), list(items))

    def of_query(self, query: str) -> list[StoredMark]:
        """Return a query's marks, newest first. Their items may be hidden."""
        return self._read("WHERE spelling_key = ?", _key_of(query))

    def all(self) -> list[StoredMark]:
        """Return every mark, newest first."""
        return self._read("")

    def _read(self, condition: str, *parameters: str) -> list[StoredMark]:
        sql = f"SELECT query, item, is_right, for_label, date FROM marks {condition} ORDER BY key DESC"
        rows = self._backend.rows(sql, *parameters)
        return [
            StoredMark(query, item, bool(right), bool(for_label), date) for query, item, right, for_label, date in rows
        ]

    def move(self, old: int, new: int) -> None:
        """Give one item's marks to another, for the queries for which that has none of its own."""
        sql = """
            UPDATE marks SET item = ?
            WHERE item = ? AND spelling_key NOT IN (SELECT spelling_key FROM marks WHERE item = ?)"""
        self._backend.execute(sql, new, old, new)


def _key_of(query: str) -> str:
    return index_key(spelling_key(query))
