"""The log of changes that caches catch up by. It names the rows that changed, and holds nothing else."""

import secrets
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from crosslens.records import Integers
from crosslens.store.backend import Backend

Mirrored = Literal["items", "captions", "extra_segments"]
"""The tables that caches have a row for each key of."""
Changed = Mirrored | Literal["labels"]
"""No cache holds anything of an item's labels, so a change to those alone is logged apart."""
KEPT_ENTRIES = 10_000
KEPT_KEYS = 10_000
"""Beyond these and the number of items, a cache is rebuilt faster than it replays the log."""
_KEY = np.dtype("<i8")
_PRUNE_EVERY = 1024


class Revision(NamedTuple):
    """A state of the store. The nonce tells a restored backup from the history that it replaced."""

    number: int = 0
    nonce: int = 0


class Changes:
    """Writers take turns, so revisions are in the order of their commits."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def note(self, table: Changed, keys: Iterable[int]) -> None:
        """Log that some rows were added, changed or deleted."""
        if packed := np.fromiter(keys, _KEY).tobytes():
            row = (table, packed, secrets.randbits(62))
            (number,) = self._backend.insert("changes", ("mirrored", "keys", "nonce"), [row])
            if number % _PRUNE_EVERY == 0:
                self._backend.execute("DELETE FROM changes WHERE revision <= ?", number - KEPT_ENTRIES)

    def latest(self) -> Revision:
        """Return the present state."""
        rows = self._backend.rows("SELECT revision, nonce FROM changes ORDER BY revision DESC LIMIT 1")
        return Revision(*rows[0]) if rows else Revision()

    def has(self, revision: Revision) -> bool:
        """Say whether a state is part of this store's history, and recent enough to be in the log."""
        return bool(
            self._backend.value("SELECT nonce FROM changes WHERE revision = ?", revision.number) == revision.nonce
        )

    def between(self, table: Mirrored, after: int, until: int) -> Integers | None:
        """Return the keys that changed, in ascending order, or None if the log no longer goes back that far."""
        with self._backend.transaction(write=False):
            if (self._backend.value("SELECT min(revision) FROM changes") or 1) > after + 1:
                return None
            sql = "SELECT keys FROM changes WHERE revision > ? AND revision <= ? AND mirrored = ?"
            packed = b"".join(self._backend.column(sql, after, until, table))
        return np.unique(np.frombuffer(packed, _KEY))

    def only_labels_since(self, revision: Revision) -> bool:
        """Say whether a state is part of this store's history, and nothing but labels has changed since."""
        sql = "SELECT 1 FROM changes WHERE revision > ? AND mirrored != 'labels' LIMIT 1"
        return self.has(revision) and not self._backend.value(sql, revision.number)

    def every_key(self, table: Mirrored) -> Integers:
        """Return all of a table's keys, in ascending order."""
        return np.sort(self._backend.integers(f"SELECT key AS n FROM {table}"))

    def last_key(self, table: Mirrored) -> int:
        """Return a table's highest key, or 0."""
        return int(self._backend.value(f"SELECT max(key) FROM {table}") or 0)

    def prune(self) -> None:
        """Drop the oldest entries. Call it when the caches in use have caught up."""
        allowance = KEPT_KEYS + self.last_key("items")
        sql = "SELECT revision, length(keys) FROM changes ORDER BY revision DESC"
        for number, size in self._backend.rows(sql):
            allowance -= size // _KEY.itemsize
            if allowance < 0:
                with self._backend.transaction():
                    self._backend.execute("DELETE FROM changes WHERE revision < ?", number)
                return
