"""Opening the SQLite file safely, and writing to it in short transactions."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from crosslens.errors import StoreError
from crosslens.records import Integers
from crosslens.store import schema
from crosslens.store.privacy import make_private

FILE_NAME = "collection.sqlite"
_NETWORK_TYPES = (
    *("nfs", "cifs", "smb", "afp", "afs", "9p", "ceph", "glusterfs", "lustre", "webdav", "davfs"),
    *("sshfs", "rclone", "s3fs", "gcsfuse", "gvfsd", "vboxsf"),
)


class Database:
    """A collection's database, with one connection for each thread that uses it."""

    def __init__(self, folder: Path) -> None:
        _refuse_network_mount(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / FILE_NAME).exists():
            # SQLite gives its log files the permissions of this one.
            (folder / FILE_NAME).touch(0o600)
            (folder / "cache").mkdir(0o700, exist_ok=True)
        make_private(folder)
        self.folder = folder
        self._local = threading.local()
        self._migrate()

    @property
    def connection(self) -> sqlite3.Connection:
        """This thread's connection."""
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self.folder / FILE_NAME, timeout=60, isolation_level=None)
            connection.executescript("PRAGMA foreign_keys = ON; PRAGMA cache_size = -65536")
            self._local.connection = connection
        return self._local.connection  # type: ignore[no-any-return]

    def execute(self, sql: str, *parameters: Any) -> sqlite3.Cursor:
        """Run one statement."""
        return self.connection.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> sqlite3.Cursor:
        """Run one statement for each row."""
        return self.connection.executemany(sql, rows)

    def value(self, sql: str, *parameters: Any) -> Any:
        """Return the first cell of a query's result, or None."""
        row = self.execute(sql, *parameters).fetchone()
        return row and row[0]

    def integers(self, sql: str, *parameters: Any) -> Integers:
        """Return a query's column `n`. Passing it as one string is several times faster than row by row."""
        return np.fromstring(self.value(f"SELECT group_concat(n) FROM ({sql})", *parameters) or "", np.int64, sep=",")

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Commit the block's statements together or not at all. `write=False` leaves other writers free."""
        self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self.connection:
            yield

    def setting(self, name: str) -> Any:
        """Return a stored setting, or None."""
        return json.loads(self.value("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set_setting(self, name: str, value: Any) -> None:
        """Store a setting."""
        self.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    @contextmanager
    def indexing(self) -> Iterator[None]:
        """Be the only indexer. The system frees the lock of a process that dies."""
        holder = self.folder / "indexer.pid"
        lock = FileLock(self.folder / "indexer.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            who = f"process {holder.read_text()}" if holder.exists() else "another process"
            raise StoreError(f"{self.folder} is being indexed by {who}. Try again when it ends.") from None
        try:
            holder.write_text(str(os.getpid()))
            yield
        finally:
            holder.unlink(missing_ok=True)
            lock.release()

    def _migrate(self) -> None:
        newest = len(schema.MIGRATIONS)
        if self.value("PRAGMA user_version") == newest:
            return
        with FileLock(self.folder / "migration.lock"):
            version = self.value("PRAGMA user_version")
            if version > newest:
                raise StoreError(
                    f"{self.folder} has format version {version}, and this crosslens reads up to {newest}. "
                    "Upgrade crosslens."
                )
            self.connection.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
            for number, step in enumerate(schema.MIGRATIONS[version:], version + 1):
                with self.connection:
                    self.connection.executescript(f"BEGIN IMMEDIATE; {step}; PRAGMA user_version = {number}")


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    """Turn a full, locked or damaged disk into a message for the user."""
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError, BrokenPipeError):
        raise
    except sqlite3.OperationalError as error:
        raise StoreError(
            f"Cannot use {folder}: {error}. Check its free space and permissions, then run again; "
            "what was saved is intact."
        ) from error
    except sqlite3.DatabaseError as error:
        raise StoreError(f"{folder / FILE_NAME} is damaged ({error}). Restore it from a backup.") from error
    except OSError as error:
        raise StoreError(
            f"Cannot use {error.filename or folder}: {error.strerror or error}. Check the path, its free space "
            "and its permissions, then run again; what was saved is intact."
        ) from error


def _refuse_network_mount(folder: Path) -> None:
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    is_remote = mount and (
        mount.fstype.removeprefix("fuse.").startswith(_NETWORK_TYPES) or "remote" in mount.opts.split(",")
    )
    if is_remote or folder.drive.startswith("\\\\"):
        raise StoreError(
            f"{folder} is on a network drive, where SQLite can lose data. Keep the collection on a local disk "
            "with -c; the photos may stay where they are."
        )
