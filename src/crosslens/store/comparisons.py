"""Live comparisons of two models. At most one is running."""

import time
from typing import NamedTuple

from crosslens.store.backend import Backend


class LiveComparison(NamedTuple):
    """The models' names, and Unix times. It has no `ended` while it runs."""

    key: int
    first: str
    second: str
    started: int
    ended: int | None


class Comparisons:
    """Starts, ends and reads comparisons."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def latest(self) -> LiveComparison | None:
        """Return the one that is running or, if none is, that ran last."""
        rows = self._backend.rows(
            "SELECT key, first, second, started, ended FROM comparisons ORDER BY key DESC LIMIT 1"
        )
        return LiveComparison(*rows[0]) if rows else None

    def running(self) -> LiveComparison | None:
        """Return the one that is running."""
        latest = self.latest()
        return latest if latest and latest.ended is None else None

    def start(self, first: str, second: str) -> None:
        """Start one, in place of any other."""
        with self._backend.transaction():
            self.end()
            self._backend.insert("comparisons", ("first", "second", "started"), [(first, second, int(time.time()))])

    def end(self) -> None:
        """End the one that is running, if any is."""
        with self._backend.transaction():
            self._backend.execute("UPDATE comparisons SET ended = ? WHERE ended IS NULL", int(time.time()))
