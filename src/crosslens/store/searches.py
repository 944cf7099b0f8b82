"""The log of searches: what was asked, when, and what was shown. `clicks.py` has what came of them."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from crosslens.records import LoggedSearch
from crosslens.store.backend import Backend

_KEPT_POSITIONS = 1000
_KEY = np.dtype("<i8")


class QueryCounts(NamedTuple):
    """How often a query was searched for, how often that found no match, and how often a hit was clicked."""

    query: str
    searches: int
    unmatched: int
    clicked: int


class Interaction(NamedTuple):
    """A row of the click log."""

    item: int
    position: int
    clicks: int
    bonus: int


class Searches:
    """A search's pages are joined in one row, in which a position that is not known has the key 0."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def signing_key(self) -> bytes:
        """Return the secret that all of the collection's servers sign their query ids with."""
        return bytes(self._backend.value("SELECT secret FROM signing_key"))

    def get(self, key: int) -> LoggedSearch | None:
        """Return a search with all that it is known to have shown."""
        sql = "SELECT key, query, time, matches, shown, teams, comparison FROM searches WHERE key = ?"
        return next((_search(*row) for row in self._backend.rows(sql, key)), None)

    def save(self, page: LoggedSearch) -> None:
        """Store a page of a search. The caller holds the transaction."""
        earlier = self.get(page.key) or page._replace(shown=(), teams=())
        shown = np.array(_overlaid(earlier.shown, page.shown, page.offset), _KEY).tobytes()
        teams = bytes(_overlaid(earlier.teams, page.teams, page.offset))
        sql = """
            INSERT INTO searches VALUES (?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (key) DO UPDATE SET shown = excluded.shown, teams = excluded.teams"""
        self._backend.execute(sql, page.key, page.query, page.time, page.matches, shown, teams, page.comparison or None)

    def by_query(self, since: int) -> Iterator[QueryCounts]:
        """Count the searches from a Unix time on."""
        sql = """
            SELECT query, count(*), count(CASE WHEN matches = 0 THEN 1 END),
                count(CASE WHEN EXISTS (SELECT 1 FROM clicks WHERE search = key AND clicks > 0) THEN 1 END)
            FROM searches WHERE time >= ? AND query != '' GROUP BY query ORDER BY query"""
        return (QueryCounts(*row) for row in self._backend.stream(sql, since))

    def with_interactions(self, comparison: int | None = None) -> Iterator[tuple[LoggedSearch, list[Interaction]]]:
        """Yield every search, or those of one comparison, with its rows of the click log."""
        sql = f"""
            SELECT key, query, time, matches, shown, teams, comparison, item, position, clicks, bonus
            FROM searches LEFT JOIN clicks ON search = key {"AND clicks > 0 WHERE comparison = ?" if comparison else ""}
            ORDER BY key, item"""
        rows = self._backend.stream(sql, *([comparison] if comparison else []))
        for search, own in groupby(rows, key=lambda row: row[:7]):
            yield _search(*search), [Interaction(*row[7:]) for row in own if row[7] is not None]

    def expire(self, before: int) -> int:
        """Delete the searches from before a Unix time, with their clicks. Return their number."""
        with self._backend.transaction():
            keys = self._backend.column("SELECT key FROM searches WHERE time < ?", before)
            for table, column in (("clicks", "search"), ("log_ends", "search"), ("searches", "key")):
                self._backend.execute(f"DELETE FROM {table} WHERE {column} IN ?", keys)
            self._backend.execute("DELETE FROM past_queries WHERE time < ?", before)
        return len(keys)


def _search(
    key: int,
    query: str,
    time: int,
    matches: int | None,
    shown: bytes | None,
    teams: bytes | None,
    comparison: int | None,
) -> LoggedSearch:
    keys = tuple(np.frombuffer(shown or b"", _KEY).tolist())
    return LoggedSearch(key, query, time, matches, 0, keys, tuple(teams or b""), comparison or 0)


def _overlaid(earlier: tuple[int, ...], page: tuple[int, ...], offset: int) -> list[int]:
    if not page or offset >= _KEPT_POSITIONS:
        return list(earlier)
    before = [*earlier, *[0] * offset][:offset]
    return [*before, *page, *earlier[offset + len(page) :]][:_KEPT_POSITIONS]
