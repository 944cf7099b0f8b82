"""The click log. A search's result is stored once, however often it is reported."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from crosslens.progress import Advance
from crosslens.records import Asked, Shown
from crosslens.store.database import Database
from crosslens.store.items import key_of

UNKNOWN_POSITION = -1
_COMMIT_ROWS = 50_000
_EXAMPLES = 5
_LONGEST_QUERY = 2000


@dataclass
class ClickReport:
    """What a log held. Rows whose id is not in the collection are left out."""

    rows: int = 0
    clicks: int = 0
    unknown_rows: int = 0
    unknown_examples: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        unknown = f" {self.unknown_rows:,} rows have unknown ids, such as {', '.join(self.unknown_examples)}."
        return f"Read {self.clicks:,} clicks in {self.rows:,} rows.{unknown if self.unknown_rows else ''}"


def store_clicks(database: Database, records: Iterable[Asked | Shown], advance: Advance = int) -> ClickReport:
    """Stream records into the store."""
    present = functools.lru_cache(maxsize=1_000_000)(functools.partial(key_of, database))
    # An item whose file is missing keeps collecting clicks, in case it returns.
    missing = functools.cache(lambda: dict(database.execute("SELECT id, key FROM items WHERE NOT present")))
    report, remaining = ClickReport(), iter(records)
    while batch := list(islice(remaining, _COMMIT_ROWS)):
        rows = []
        for shown in (record for record in batch if isinstance(record, Shown)):
            if key := present(shown.id) or missing().get(shown.id):
                rows.append(
                    (shown.search, key, UNKNOWN_POSITION if shown.position is None else shown.position, shown.clicks)
                )
                report.clicks += shown.clicks
            else:
                report.unknown_rows += 1
                if len(report.unknown_examples) < _EXAMPLES and shown.id not in report.unknown_examples:
                    report.unknown_examples.append(shown.id)
        report.rows += len(rows)
        with database.transaction():
            database.execute_many(
                "INSERT OR IGNORE INTO searches VALUES (?, ?)",
                (record for record in batch if isinstance(record, Asked)),
            )
            sql = """
                INSERT INTO clicks VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
                SET clicks = max(clicks, excluded.clicks), position = max(position, excluded.position)"""
            database.execute_many(sql, rows)
        advance(len(rows))
    return report


def has_clicks(database: Database) -> bool:
    """Say whether anything was ever clicked."""
    return bool(database.value("SELECT 1 FROM clicks WHERE clicks"))


def tallies(database: Database, max_queries: int) -> Iterator[tuple[str, int, int, int, int]]:
    """Yield (query, item, position, times shown, clicks) for the most clicked queries, grouped by query.

    A search with no click is left out: nobody may have looked at it, as when a page searches while one types.
    """
    sql = f"""
        WITH answered AS MATERIALIZED (
            SELECT search, query, sum(clicks) AS total FROM clicks JOIN searches ON key = search
            WHERE length(query) BETWEEN 1 AND {_LONGEST_QUERY} GROUP BY search HAVING total
        ), chosen AS (SELECT query FROM answered GROUP BY query ORDER BY sum(total) DESC, query LIMIT ?)
        SELECT query, item, position, count(*), sum(clicks) FROM answered JOIN clicks USING (search)
        WHERE query IN chosen GROUP BY query, item, position ORDER BY query, item, position"""
    return database.execute(sql, max_queries)
