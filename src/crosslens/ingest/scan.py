"""Compares what a source lists now with what the store holds, in temporary tables so that memory stays flat."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crosslens.progress import Advance
from crosslens.records import Entry, Skipped, Unreachable, printable
from crosslens.store.database import Database
from crosslens.store.items import DELETED_BY_HAND

_PAGE = 1024


class Content(NamedTuple):
    """What a file holds. Vectors hang on the hash of the pixels, which editing its keywords leaves alone."""

    file_hash: bytes | None
    pixel_hash: bytes
    width: int | None
    height: int | None
    embedded: str


class Change(NamedTuple):
    """A file that is new, or whose content or words may differ from the store's. Lists are joined by newlines."""

    path: bytes
    name: str
    stamp: str
    ids: str | None
    words: str | None
    sidecars: str | None
    stored_stamp: str | None = None
    stored: Content | None = None
    """What a file of this name held when it had that stamp."""


class Scan:
    """One look at a source."""

    def __init__(self, database: Database, found: Iterable[Entry | Skipped], advance: Advance) -> None:
        self._database = database
        self.skipped: list[Skipped] = []
        with database.transaction(write=False):
            database.execute("DROP TABLE IF EXISTS temp.mentions")
            database.execute("CREATE TEMP TABLE mentions (path BLOB, name, stamp, id, words, sidecars)")
            database.execute_many("INSERT INTO mentions VALUES (?, ?, ?, ?, ?, ?)", self._rows(found, advance))
            database.execute("CREATE INDEX mentions_by_path ON mentions (path)")
        self.file_count: int = database.value("SELECT count(DISTINCT path) FROM mentions")

    def _rows(self, found: Iterable[Entry | Skipped], advance: Advance) -> Iterator[tuple[object, ...]]:
        for number, entry in enumerate(found, 1):
            if number % _PAGE == 0:
                advance(_PAGE)
            if isinstance(entry, Skipped):
                self.skipped.append(entry)
            else:
                path, name, stamp, given_id, description, sidecars = entry
                given_id = given_id and " ".join(given_id.split())
                yield (
                    os.fsencode(path),
                    printable(name),
                    stamp,
                    given_id,
                    description and description.dumps(),
                    sidecars,
                )

    def vanished(self, source: int) -> list[tuple[int, bytes]]:
        """Return the key and path of each item that the source no longer lists, unless it is merely out of reach."""
        sql = """
            SELECT key, path FROM listings JOIN items ON key = item
            WHERE source = ? AND listed AND path NOT IN (SELECT path FROM mentions)"""
        out_of_reach = {os.fsencode(skip.path) for skip in self.skipped if isinstance(skip, Unreachable)}
        rows = self._database.execute(sql, source)
        return [(key, path) for key, path in rows if out_of_reach.isdisjoint(_with_parents(path))]

    def compare(self, source: int) -> int:
        """Find the changes, and return how many there are."""
        self._database.execute("DROP TABLE IF EXISTS temp.changed")
        sql = f"""
            CREATE TEMP TABLE changed AS
            SELECT now.path, now.name, now.stamp, now.ids, now.words, now.sidecars,
                iif(present, items.stamp, NULL) AS stored_stamp, {", ".join(Content._fields)},
                key, present AND listed AND old.ids IS NOT now.ids AS renumbered
            FROM (
                SELECT min(rowid) AS place, path, name, stamp, group_concat(id, char(10)) AS ids,
                    group_concat(words, char(10)) AS words, group_concat(sidecars, char(10)) AS sidecars
                FROM mentions GROUP BY path
            ) AS now
            LEFT JOIN items USING (path) LEFT JOIN listings AS old ON item = key AND source = ?
            WHERE (1, 1, now.stamp, now.name, now.ids, now.words, now.sidecars)
                IS NOT (present, listed, items.stamp, old.name, old.ids, old.words, old.sidecars)
                AND (present OR NOT {DELETED_BY_HAND})
            ORDER BY place"""
        self._database.execute(sql, source)
        return int(self._database.value("SELECT count(*) FROM changed"))

    def renumbered(self) -> list[int]:
        """Return the items whose table now gives them another id."""
        return [key for (key,) in self._database.execute("SELECT key FROM changed WHERE renumbered")]

    def touched(self) -> list[tuple[int, int, bytes, str, bytes]]:
        """Return the place, key, path, stamp and stored hash of each indexed file whose stamp has changed."""
        sql = (
            "SELECT rowid, key, path, stamp, file_hash FROM changed WHERE stored_stamp != stamp AND file_hash NOT NULL"
        )
        return self._database.execute(sql).fetchall()

    def postpone(self, place: int) -> None:
        """Move a change to the end."""
        self._database.execute("UPDATE changed SET rowid = (SELECT max(rowid) + 1 FROM changed) WHERE rowid = ?", place)

    def changes(self) -> Iterator[Change]:
        """Yield the changes, holding no cursor open between pages."""
        own, last = len(Change._fields) - 1, 0
        columns = ", ".join(Change._fields[:own] + Content._fields)
        sql = f"""
            SELECT rowid, file_hash NOT NULL, {columns}
            FROM changed WHERE rowid > ? ORDER BY rowid LIMIT ?"""
        while page := self._database.execute(sql, last, _PAGE).fetchall():
            for _, is_known, *cells in page:
                yield Change(*cells[:own])._replace(stored=Content(*cells[own:]) if is_known else None)
            last = page[-1][0]


def _with_parents(path: bytes) -> Iterator[bytes]:
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent
