"""The collection's copies of pictures on the web."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crosslens.locators import download_name
from crosslens.store.backend import Backend
from crosslens.store.listing import State


class Downloaded(NamedTuple):
    """`stamp` changes with the content. `etag` and `modified` are the server's, and `checked` is a Unix time."""

    stamp: str
    etag: str
    modified: str
    checked: float


class Downloads:
    """A copy's file is written before its row, and deleted after."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._folder = backend, backend.folder / "downloads"

    def file_of(self, url: str) -> Path:
        """Return where a URL's copy is, if it has one."""
        return self._folder / download_name(url)

    def names(self) -> set[str]:
        """Return the `download_name` of each file that is there."""
        return {f"{folder.name}/{name}" for folder in self._folder.glob("??") for name in os.listdir(folder)}

    def save(self, copies: dict[str, Downloaded]) -> None:
        """Record that URLs were downloaded or checked."""
        sql = """
            INSERT INTO downloads VALUES (?, ?, ?, ?, ?) ON CONFLICT (url) DO UPDATE SET
            stamp = excluded.stamp, etag = excluded.etag, modified = excluded.modified, checked = excluded.checked"""
        with self._backend.transaction():
            self._backend.execute_many(sql, ((os.fsencode(url), *copy) for url, copy in copies.items()))

    def prune(self, checked_before: float) -> None:
        """Delete the older of the copies that no source lists."""
        sql = """
            SELECT url FROM downloads
            WHERE checked < ? AND NOT EXISTS (SELECT 1 FROM listings WHERE path = url AND +state != ?)"""
        if urls := self._backend.column(sql, checked_before, State.GONE):
            with self._backend.transaction():
                self._backend.execute("DELETE FROM downloads WHERE url IN ?", urls)
        for url in urls:
            with suppress(FileNotFoundError):
                self.file_of(os.fsdecode(url)).unlink()
