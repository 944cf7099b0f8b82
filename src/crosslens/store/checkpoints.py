"""Moves SQLite's write-ahead log into the database, in place of SQLite's own checkpoints."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

_LEAST_BYTES = 16 << 20
_MOST_BYTES = 256 << 20
_COMMITS_AT_ONCE = 5


def has_reset_bug(version: tuple[int, int, int]) -> bool:
    """Say whether a checkpoint that runs beside a commit can lose it (sqlite.org/wal.html, "The WAL-Reset Bug")."""
    is_mended_branch = (3, 44, 6) <= version < (3, 45, 0) or (3, 50, 7) <= version < (3, 51, 0)
    return version < (3, 51, 3) and not is_mended_branch


class WriteAheadLog:
    """Large commits change the same pages of the indexes again and again, so several share a checkpoint."""

    def __init__(self, database: Path) -> None:
        self._database, self._path = database, database.with_name(f"{database.name}-wal")

    def size(self) -> int:
        """Return the log's bytes."""
        try:
            return self._path.stat().st_size
        except FileNotFoundError:
            return 0

    def checkpoint_if_due(self, connection: sqlite3.Connection, size_before: int) -> None:
        """Call this after a commit on a connection. A failure loses nothing, and the next commit tries again."""
        size = self.size()
        last_commit = size - size_before if size >= size_before else size  # else the log has started again
        if size < min(max(_COMMITS_AT_ONCE * last_commit, _LEAST_BYTES), _MOST_BYTES):
            return
        with suppress(sqlite3.OperationalError):
            if not has_reset_bug(sqlite3.sqlite_version_info):
                connection.execute("PRAGMA wal_checkpoint").fetchall()
                return
            with closing(sqlite3.connect(self._database, timeout=1, isolation_level=None)) as guard:
                guard.execute("BEGIN IMMEDIATE")  # which keeps other writers out
                connection.execute("PRAGMA wal_checkpoint").fetchall()
