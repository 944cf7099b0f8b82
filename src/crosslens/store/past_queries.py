"""The queries that have been asked, for completing one."""

from collections.abc import Mapping

from crosslens.store.backend import Backend
from crosslens.store.words import AFTER_ALL_TEXT

ENOUGH_VISITORS = 5
VISITOR_BYTES = 8
_LONGEST = 100  # characters


class PastQueries:
    """The owner is offered all of them. A source's visitors are offered those that enough of them have asked."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, counts: Mapping[str, int], time: int, source: int = 0) -> None:
        """Count searches. `source` is that of the public server that was asked. The caller holds the transaction."""
        sql = """
            INSERT INTO past_queries VALUES (?, ?, ?, ?, ?, FALSE) ON CONFLICT (query, source)
            DO UPDATE SET searches = past_queries.searches + excluded.searches, time = excluded.time"""
        rows = [(query, source, count, time, b"") for query, count in counts.items() if 0 < len(query) <= _LONGEST]
        self._backend.execute_many(sql, rows)

    def add_visitor(self, query: str, source: int, visitor: bytes) -> None:
        """Note who asked a query that has been added, until enough have."""
        condition = "WHERE query = ? AND source = ? AND NOT is_shared"
        known = self._backend.value(f"SELECT visitors FROM past_queries {condition}", query, source)
        if known is None or visitor in known:
            return
        is_shared = len(known + visitor) >= ENOUGH_VISITORS * VISITOR_BYTES
        sql = f"UPDATE past_queries SET visitors = ?, is_shared = ? {condition}"
        self._backend.execute(sql, b"" if is_shared else known + visitor, is_shared, query, source)

    def starting(self, text: str, source: int | None, limit: int) -> list[str]:
        """Return the most asked queries that begin with a text."""
        start = " ".join(text.lower().split()) + " " * text[-1].isspace()
        shared = "" if source is None else f"AND source = {source:d} AND is_shared"
        sql = f"""
            SELECT query FROM past_queries WHERE query BETWEEN ? AND ? {shared}
            GROUP BY query ORDER BY sum(searches) DESC, query LIMIT ?"""
        return self._backend.column(sql, start, start + AFTER_ALL_TEXT, limit)
