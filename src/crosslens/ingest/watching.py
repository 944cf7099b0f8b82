"""Follows a source, and says where it has changed once the files there have been written."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

import watchfiles

from crosslens.files import is_on_network
from crosslens.records import Scope, printable
from crosslens.sources.apple_photos import DATABASE, LIBRARY_SUFFIXES, ORIGINALS
from crosslens.sources.names import kind_of
from crosslens.sources.places import stamp_of

log = logging.getLogger(__name__)

QUIET_SECONDS = 1.0
"""How long a file must have stayed as it is, for its copy to count as finished."""
POLL_SECONDS = 3.0
_POLLED_PER_SECOND = 2000  # files; a large source is polled less often, so that its drive is not kept busy
_TICK = 200  # milliseconds
_MOST_FOLDERS = 500  # for more, listing everything is as quick


class Changes(NamedTuple):
    """With no `scope`, anything may have changed. `busy` files are still being written."""

    scope: Scope | None = None
    busy: frozenset[str] = frozenset()


class Watcher:
    """Iterating gives changes until `stop` is set. The first is of everything, and none after it is missed."""

    def __init__(self, location: str, collection: Path, stop: Event, *, size: int = 0) -> None:
        """`size` is about how many files there are."""
        self._location, self._collection, self._stop = location, collection, stop
        self._is_folder = os.path.isdir(location)
        self._root = location if self._is_folder else os.path.dirname(location)
        self._polls = is_on_network(Path(self._root), or_below=self._is_folder)
        self._poll_seconds = max(POLL_SECONDS, size / _POLLED_PER_SECOND)
        self._pending: dict[str, tuple[str, float]] = {}

    def __iter__(self) -> Iterator[Changes]:
        while not self._stop.is_set():
            if not (identity := self._identity()):  # its drive is unplugged
                self._stop.wait(1)
                continue
            try:
                yield from self._follow(identity)
            except (OSError, watchfiles._rust_notify.WatchfilesRustInternalError) as error:
                if not self._polls and self._identity() == identity:
                    log.warning("Changes to %s are found by polling, as events fail: %s", printable(self._root), error)
                    self._polls = True
                self._stop.wait(1)

    def _identity(self) -> tuple[int, int] | None:
        """A folder that is mounted or made again is another one, of which no event tells."""
        with suppress(OSError):
            status = os.stat(self._root)
            return status.st_dev, status.st_ino
        return None

    def _follow(self, identity: tuple[int, int]) -> Iterator[Changes]:
        batches = watchfiles.watch(
            self._root,
            watch_filter=None,
            debounce=_TICK,
            rust_timeout=_TICK,
            yield_on_timeout=True,
            stop_event=self._stop,
            force_polling=self._polls or None,
            poll_delay_ms=round(1000 * self._poll_seconds),
            recursive=self._is_folder,
            ignore_permission_denied=True,
        )
        for number, events in enumerate(batches):
            if self._identity() != identity:
                return
            for kind, path in events:
                # A folder is modified whenever one of its files is added, which has an event of its own.
                if self._matters(path) and not (kind == watchfiles.Change.modified and os.path.isdir(path)):
                    self._pending[path] = ("new", 0)
            settled = self._take_settled()
            if not number:
                yield Changes(None, frozenset(self._pending) if self._is_folder else frozenset())
            elif settled:
                yield Changes(self._scope_of(settled), frozenset(self._pending))

    def _matters(self, path: str) -> bool:
        if not self._is_folder:
            return path == self._location
        if Path(path).is_relative_to(self._collection):
            return False
        names = os.path.relpath(path, self._root).lower().split(os.sep)
        if library := _library_of(path):
            inside = Path(path).relative_to(library)
            if inside.parts[0].lower() not in ORIGINALS and inside.as_posix() not in (DATABASE, f"{DATABASE}-wal"):
                return False
        return not any(kind_of(name) == "clutter" for name in names)

    def _take_settled(self) -> list[str]:
        now, settled = time.monotonic(), []
        for path, (last_stamp, since) in list(self._pending.items()):
            if (stamp := _stamp(path)) != last_stamp:
                self._pending[path] = (stamp, now)
            elif now - since >= QUIET_SECONDS:
                del self._pending[path]
                settled.append(path)
        return settled

    def _scope_of(self, paths: list[str]) -> Scope | None:
        """A file's neighbours may be its sidecars or its stack. A path that has gone may have been a folder."""
        if not self._is_folder or self._root.lower().endswith(LIBRARY_SUFFIXES):
            return None
        folders, trees = set(), set()
        for path in paths:
            if library := _library_of(path):
                trees.add(library)
                continue
            folders.add(os.path.dirname(path))
            if os.path.isdir(path) or not os.path.exists(path):
                trees.add(path)
        is_narrow = len(folders) + len(trees) <= _MOST_FOLDERS
        is_inside = all(Path(path).is_relative_to(self._root) for path in folders | trees)
        return Scope(frozenset(folders), frozenset(trees)) if is_narrow and is_inside else None


def _library_of(path: str) -> str | None:
    return next((str(one) for one in Path(path).parents if one.name.lower().endswith(LIBRARY_SUFFIXES)), None)


def _stamp(path: str) -> str:
    """A folder need not wait for the files that are still being copied into it."""
    with suppress(OSError):
        return "folder" if os.path.isdir(path) else stamp_of(os.stat(path))
    return "gone"
