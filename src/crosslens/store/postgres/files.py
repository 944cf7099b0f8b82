"""A shared collection's kept files. The table `files` lists them, and their bytes are in the database or in S3."""

import errno
import secrets
import time as clock
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from crosslens import buckets
from crosslens.errors import StoreError
from crosslens.files import replacing
from crosslens.media.content import file_hash
from crosslens.store.backend import Backend
from crosslens.store.kept_files import FolderFiles, KeptFiles

SCHEMA = """
-- `files` is the S3 prefix of the kept files, or empty if they are in `file_parts`.
CREATE TABLE collection (version INTEGER NOT NULL, files TEXT NOT NULL);
-- `object` is a file's name under that prefix, and `time` a Unix time.
CREATE TABLE files (name TEXT PRIMARY KEY, hash BLOB NOT NULL, time REAL NOT NULL, object TEXT);
CREATE TABLE file_parts (
    name TEXT REFERENCES files ON UPDATE CASCADE ON DELETE CASCADE,
    number INTEGER,
    content BLOB NOT NULL,
    PRIMARY KEY (name, number)
);
"""
OWN_TABLES = ("collection", "files", "file_parts")
"""Those that SQLite has no need of."""
_PART = 1 << 25  # bytes; a value can have a gigabyte at most
_REQUESTS_AT_ONCE = 8
_WITHIN = "name > ? || '/' AND name < ? || '0'"  # 0 comes after / in ASCII


class SharedFiles(KeptFiles):
    """An object is written before its row, under a name of its own, and deleted after."""

    def __init__(self, backend: Backend, collection: str) -> None:
        self._backend, self._collection = backend, collection

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self._backend, "files")

    @cached_property
    def _prefix(self) -> str:
        return str(self._backend.value("SELECT files FROM collection"))

    def check_place(self, wanted: str) -> None:
        """Refuse an S3 prefix other than the one that the collection was made with."""
        if wanted and wanted != self._prefix:
            raise StoreError(
                f"This collection keeps its files in {self._prefix or 'the database'}. "
                "Leave out the address's files parameter, or `copy` the collection to a new one that has it."
            )

    def check_bucket(self) -> None:
        """Refuse an S3 prefix that cannot be written to."""
        self._delete_objects([self._put_object(b"check")])

    def shown(self, folder: str) -> str:
        """Return a name that is the same on every machine, and no path on any."""
        return f"collection:{folder}"

    def names(self, folder: str) -> set[str]:
        """List the files in a folder and its subfolders."""
        return set(self._backend.column(f"SELECT name FROM files WHERE {_WITHIN}", folder, folder))

    def time_of(self, name: str) -> float | None:
        """Return when a file was written or moved."""
        time: float | None = self._backend.value("SELECT time FROM files WHERE name = ?", name)
        return time

    def read(self, name: str) -> bytes:
        """Return a file's bytes."""
        sql = "SELECT object, content FROM files LEFT JOIN file_parts USING (name) WHERE name = ? ORDER BY number"
        if not (rows := self._backend.rows(sql, name)):
            raise FileNotFoundError(errno.ENOENT, "the collection has no such file", name)
        if not (object_name := rows[0][0]):
            return b"".join(content or b"" for _, content in rows)
        with self._plain_errors("read from"):
            try:
                return buckets.read(f"{self._prefix}/{object_name}")
            except FileNotFoundError:
                if self._backend.value("SELECT object FROM files WHERE name = ?", name) == object_name:
                    raise
        return self.read(name)  # it was replaced or deleted meanwhile

    def write(self, contents: Mapping[str, bytes], time: float | None = None) -> None:
        """Store files, all of them or none."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            objects = list(pool.map(self._put_object, contents.values())) if self._prefix else [None] * len(contents)
        files = [
            (name, file_hash(content), clock.time() if time is None else time, object_name)
            for (name, content), object_name in zip(contents.items(), objects, strict=True)
        ]
        parts = [
            (name, start // _PART, content[start : start + _PART])
            for name, content in ({} if self._prefix else contents).items()
            for start in range(0, len(content), _PART)
        ]
        with self._backend.transaction():
            replaced = self._delete_rows(contents)
            self._backend.add_rows("files", ("name", "hash", "time", "object"), files)
            self._backend.add_rows("file_parts", ("name", "number", "content"), parts)
        self._delete_objects(replaced)

    def claim(self, name: str) -> bool:
        """Make an empty file, unless something has the name."""
        sql = "INSERT INTO files VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        with self._backend.transaction():
            return bool(self._backend.value(sql, name, file_hash(b""), clock.time()))

    def move(self, old: str, new: str) -> None:
        """Rename a file, if it is there."""
        self._backend.execute("UPDATE files SET name = ?, time = ? WHERE name = ?", new, clock.time(), old)

    def delete(self, names: Iterable[str]) -> None:
        """Delete those of the files that are there."""
        if unwanted := list(names):
            with self._backend.transaction():
                objects = self._delete_rows(unwanted)
            self._delete_objects(objects)

    def on_disk(self, folder: str) -> Path:
        """Fetch the files that this machine lacks, or has damaged."""
        home = self._backend.folder
        for name, digest in self._backend.rows(f"SELECT name, hash FROM files WHERE {_WITHIN}", folder, folder):
            if not ((home / name).is_file() and file_hash(str(home / name)) == digest):
                with replacing(home / name) as draft:
                    draft.write_bytes(self.read(name))
        return home / folder

    def share(self, folder: str) -> None:
        """Store this machine's new files together, so that no other fetches half of an encoder."""
        local = FolderFiles(self._backend.folder)
        if (names := local.names(folder)) and (new := names - self.names(folder)) and not self._backend.read_only:
            self.write({name: local.read(name) for name in new})

    def _delete_rows(self, names: Iterable[str]) -> list[str | None]:
        return self._backend.column("DELETE FROM files WHERE name IN ? RETURNING object", list(names))

    def _put_object(self, content: bytes) -> str | None:
        if not self._prefix:
            return None
        name = f"{self._collection}/{secrets.token_hex(16)}"
        with self._plain_errors("write to"):
            buckets.write(f"{self._prefix}/{name}", content)
        return name

    def _delete_objects(self, names: list[str | None]) -> None:
        for name in filter(None, names):
            with self._plain_errors("delete from"), suppress(FileNotFoundError):
                buckets.delete(f"{self._prefix}/{name}")

    @contextmanager
    def _plain_errors(self, verb: str) -> Iterator[None]:
        """An `OSError` would be taken to be one picture's fault."""
        try:
            yield
        except (OSError, ValueError) as error:
            raise StoreError(f"Cannot {verb} {self._prefix}: {error}. {buckets.ADVICE}") from error
