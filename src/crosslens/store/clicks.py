"""The click log. A search's result is stored once, however often it is reported."""

from collections.abc import Iterator

from crosslens.records import Asked
from crosslens.store.backend import Backend

UNKNOWN_POSITION = -1
_LONGEST_QUERY = 2000
_COLUMNS = ("search", "item", "position", "clicks", "bonus")
_KEEP_THE_HIGHER = "(search, item) DO UPDATE SET " + ", ".join(
    f"{name} = CASE WHEN excluded.{name} > clicks.{name} THEN excluded.{name} ELSE clicks.{name} END"
    for name in _COLUMNS[2:]
)


Impression = tuple[int, int, int, int, int]
"""A search's key, an item that it showed, the item's position, its clicks, and the bonus for a cart or a purchase."""


class Clicks:
    """Reads and writes searches and their clicks."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, searches: list[Asked], impressions: list[Impression]) -> int:
        """Store searches and what they showed, and return how many of the clicks are new."""
        clicked = list({impression[0] for impression in impressions if impression[3]})
        total = "SELECT coalesce(sum(clicks), 0) FROM clicks WHERE search IN ?"
        asked = [(one.search, one.query, one.time, one.matches) for one in searches]
        with self._backend.transaction():
            before = sum(self._backend.column(total, clicked))
            self._backend.add_rows("searches", ("key", "query", "time", "matches"), asked, on_conflict="DO NOTHING")
            self._backend.add_rows("clicks", _COLUMNS, _merged(impressions), on_conflict=_KEEP_THE_HIGHER)
            return int(sum(self._backend.column(total, clicked)) - before)

    def known_searches(self, keys: list[int]) -> set[int]:
        """Return those of the searches that are stored."""
        return set(self._backend.column("SELECT key FROM searches WHERE key IN ?", keys))

    def ends_a_log(self, search: int) -> bool:
        """Say whether a search without an id of its own was the last of an imported log."""
        return bool(self._backend.value("SELECT 1 FROM log_ends WHERE search = ?", search))

    def move_log_end(self, old: int | None, new: int) -> None:
        """Record that a log has been imported further."""
        self._backend.execute("DELETE FROM log_ends WHERE search = ?", old)
        self._backend.execute("INSERT INTO log_ends VALUES (?) ON CONFLICT DO NOTHING", new)

    def drop_unknown_items(self) -> None:
        """Forget where erased items were shown."""
        self._backend.execute("DELETE FROM clicks WHERE NOT EXISTS (SELECT 1 FROM items WHERE key = clicks.item)")

    def total(self) -> int:
        """Count all clicks."""
        return int(self._backend.value("SELECT coalesce(sum(clicks), 0) FROM clicks WHERE clicks > 0"))

    def queries(self) -> list[str]:
        """Return the distinct queries that have a click."""
        return self._backend.column(
            "SELECT DISTINCT query FROM searches JOIN clicks ON key = search WHERE clicks > 0 ORDER BY query"
        )

    def any(self) -> bool:
        """Say whether anything was ever clicked."""
        return bool(self._backend.value("SELECT 1 FROM clicks WHERE clicks > 0 LIMIT 1"))

    def tallies(self, max_queries: int) -> Iterator[tuple[str, int, int, int, int]]:
        """Yield (query, item, position, times shown, clicks with their bonus) for the most clicked queries, by query.

        A search with no click is left out: nobody may have looked at it, as when a page searches while one types.
        """
        sql = f"""
            WITH answered AS MATERIALIZED (
                SELECT search, query, sum(clicks) AS total FROM clicks JOIN searches ON key = search
                WHERE length(query) BETWEEN 1 AND {_LONGEST_QUERY} GROUP BY search, query HAVING sum(clicks) > 0
            ), chosen AS (SELECT query FROM answered GROUP BY query ORDER BY sum(total) DESC, query LIMIT ?)
            SELECT query, item, position, count(*), sum(clicks + bonus) FROM answered JOIN clicks USING (search)
            WHERE query IN (SELECT query FROM chosen) GROUP BY query, item, position ORDER BY query, item, position"""
        return self._backend.stream(sql, max_queries)


def _merged(impressions: list[Impression]) -> list[tuple[int, ...]]:
    """Make one of the impressions of a search and an item, as storing each in turn would."""
    merged: dict[tuple[int, ...], tuple[int, ...]] = {}
    for impression in impressions:
        earlier = merged.get(impression[:2])
        merged[impression[:2]] = tuple(map(max, earlier, impression, strict=True)) if earlier else impression
    return list(merged.values())
