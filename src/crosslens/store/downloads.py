"""The collection's copies of pictures on the web."""

import os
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
        self._backend = backend

    def names(self) -> set[str]:
        """Return the `download_name` of each file that is there."""
        return self._backend.files.names("downloads")

    def write(self, url: str, content: bytes) -> None:
        """Store a URL's file."""
        self._backend.files.write({download_name(url): content})

    def save(self, copies: dict[str, Downloaded]) -> None:
        """Record that URLs were downloaded or checked."""
        rows = [(os.fsencode(url), *copy) for url, copy in copies.items()]
        replace = "(url) DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in Downloaded._fields)
        with self._backend.transaction():
            self._backend.add_rows("downloads", ("url", *Downloaded._fields), rows, on_conflict=replace)

    def prune(self, checked_before: float) -> None:
        """Delete the older of the copies that no source lists."""
        sql = """
            SELECT url FROM downloads
            WHERE checked < ? AND NOT EXISTS (SELECT 1 FROM listings WHERE path = url AND +state != ?)"""
        if urls := self._backend.column(sql, checked_before, State.GONE):
            with self._backend.transaction():
                self._backend.execute("DELETE FROM downloads WHERE url IN ?", urls)
        self._backend.files.delete(download_name(os.fsdecode(url)) for url in urls)
