"""Stored previews, by which a machine shows the pictures of a source that it cannot see."""

from collections.abc import Mapping
from typing import NamedTuple

from crosslens.store.backend import Backend
from crosslens.store.listing import State


def preview_name(segment: int) -> str:
    """Return the name of a segment's preview among the kept files."""
    return f"previews/{segment}.jpg"


class Lacking(NamedTuple):
    """A segment, its time if it is a video's, and a listing to read it from."""

    segment: int
    seconds: float | None
    listing: int


class Previews:
    """A segment's large thumbnail. They are made for shared collections, and come along in a copy of one."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def has(self, segment: int) -> bool:
        """Say whether a segment has a preview."""
        return self._backend.files.time_of(preview_name(segment)) is not None

    def get(self, segment: int) -> bytes:
        """Return a segment's preview. Raises `OSError`."""
        return self._backend.files.read(preview_name(segment))

    def save(self, previews: Mapping[int, bytes]) -> None:
        """Store previews."""
        self._backend.files.write({preview_name(segment): content for segment, content in previews.items()})

    def lacking(self, after: int, limit: int) -> list[Lacking]:
        """Return the first segments past a key that need one.

        Uploads and downloads need none, since the collection keeps them whole.
        """
        if not self._backend.is_shared:
            return []
        sql = """
            SELECT segments.key, seconds, min(listings.key) FROM segments JOIN listings USING (asset)
            WHERE segments.key > ? AND kind IN ('file', 's3', 'tar') AND readable AND state = ?
            AND NOT EXISTS (SELECT 1 FROM files WHERE files.name = 'previews/' || segments.key || '.jpg')
            GROUP BY segments.key ORDER BY segments.key LIMIT ?"""
        return [Lacking(*row) for row in self._backend.rows(sql, after, State.LISTED, limit)]
