"""The SQLite back end: one file in the collection's folder, in write-ahead mode."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from crosslens.errors import LockedError, StoreError
from crosslens.records import Integers
from crosslens.store import migrations
from crosslens.store.backend import Backend, Columns, Rows, SqlRow
from crosslens.store.checkpoints import WriteAheadLog
from crosslens.store.folder import is_writable, make_private, refuse_network_mount, scratch_for
from crosslens.store.kept_files import FolderFiles

FILE_NAME = "collection.sqlite"
_LIST_PAGE = 2048
_ROWS_PER_INSERT = 128
_OLDEST_SQLITE = (3, 35, 0)
_SETTINGS = """
    PRAGMA cache_size = -65536;
    PRAGMA journal_size_limit = 4194304;
    PRAGMA wal_autocheckpoint = 0;
    PRAGMA fullfsync = ON;  -- without it, macOS leaves commits in the drive's cache
"""


class SqliteBackend(Backend):
    """Each thread has a connection of its own."""

    is_shared, longest_name = False, None

    def __init__(self, folder: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and crosslens needs 3.35 or later. "
                "Install a Python from python.org or conda-forge, or update the system's SQLite."
            )
        refuse_network_mount(folder)
        self.name, self.files = str(folder), FolderFiles(folder)
        self._folder, self._file = folder, folder / FILE_NAME
        self._local = threading.local()
        if not self._file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._file.touch(0o600)  # SQLite gives its log files the permissions of this one
        make_private(folder)
        self._read_only = not (is_writable(folder) and is_writable(self._file))
        self._in_place = True

    def __reduce__(self) -> tuple[type[SqliteBackend], tuple[Path]]:
        return SqliteBackend, (self.folder,)

    @property
    def folder(self) -> Path:
        """The folder that is the collection."""
        return self._folder

    @property
    def read_only(self) -> bool:
        """Whether the folder or the file cannot be written to."""
        return self._read_only

    @cached_property
    def _scratch(self) -> Path:
        return scratch_for(self.folder)

    @property
    def cache(self) -> Path:
        """The collection's `cache` folder or, if the collection is read-only, one of the user's own."""
        folder = (self._scratch if self.read_only else self.folder) / "cache"
        if not folder.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self._address(), timeout=60, isolation_level=None, uri=True)
            connection.executescript(_SETTINGS)
            self._local.connection = connection
        return self._local.connection  # type: ignore[no-any-return]

    def _address(self) -> str:
        if not (self.read_only and self._in_place):
            return self._file.as_uri()
        # Without a log nobody has the file open, and a reader could not make the log that it would need.
        has_log = self._file.with_name(f"{FILE_NAME}-wal").exists()
        return f"{self._file.as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"

    def _cursors(self, sql: str, parameters: SqlRow) -> Iterator[sqlite3.Cursor]:
        """Run a statement once or, if it takes a list, once for each page of that."""
        if "IN ?" not in sql:
            yield self._connection.execute(sql, parameters)
            return
        before, _, after = sql.partition("IN ?")
        place = before.count("?")
        values = parameters[place]
        for start in range(0, len(values), _LIST_PAGE):
            page = values[start : start + _LIST_PAGE]
            paged = f"{before}IN ({'?,' * (len(page) - 1)}?){after}"
            yield self._connection.execute(paged, (*parameters[:place], *page, *parameters[place + 1 :]))

    def stream(self, sql: str, *parameters: Any) -> Iterator[SqlRow]:
        """Yield a query's rows."""
        for cursor in self._cursors(sql, parameters):
            yield from cursor

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        """Return a query's rows."""
        if "IN ?" not in sql:
            return self._connection.execute(sql, parameters).fetchall()
        return [row for cursor in self._cursors(sql, parameters) for row in cursor.fetchall()]

    def integers(self, sql: str, *parameters: Any) -> Integers:
        """Return a query's column `n`. Passing it as one string is several times faster than row by row."""
        pages = self.column(f"SELECT group_concat(n) FROM ({sql})", *parameters)
        return np.fromstring(",".join(filter(None, pages)), np.int64, sep=",")

    def joined(self, column: str, separator: str, order: str) -> str:
        """Return the aggregate that joins a column as text. It takes the rows in the order of their index."""
        return f"group_concat({column}, '{separator}')"

    def execute(self, sql: str, *parameters: Any) -> None:
        """Run a statement that writes."""
        self.rows(sql, *parameters)

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each row."""
        self._connection.executemany(sql, rows)

    def add_rows(self, table: str, columns: Columns, rows: Rows, *, on_conflict: str = "") -> None:
        """Add many rows with each statement. Each gives up the global lock, which busy threads are slow to return."""
        in_pages = len(rows) - len(rows) % _ROWS_PER_INSERT
        if in_pages:
            marks = ", ".join([f"({', '.join('?' * len(columns))})"] * _ROWS_PER_INSERT)
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {marks}"
            pages = map(chain.from_iterable, batched(rows[:in_pages], _ROWS_PER_INSERT, strict=True))
            self.execute_many(f"{sql} ON CONFLICT {on_conflict}" if on_conflict else sql, map(list, pages))
        super().add_rows(table, columns, rows[in_pages:], on_conflict=on_conflict)

    def execute_script(self, script: str) -> None:
        """Run the statements one at a time, since `executescript` would commit first."""
        statement = ""
        for line in script.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self._connection.execute(statement)
                statement = ""

    def insert(self, table: str, columns: Columns, rows: Rows) -> Sequence[int]:
        """Add rows. Their keys are consecutive, since there is one writer at a time."""
        if not rows:
            return []
        with self.transaction():
            self.add_rows(table, columns, rows)
            last = self.value("SELECT last_insert_rowid()")
        return range(last - len(rows) + 1, last + 1)

    def analyse(self, table: str) -> None:
        """SQLite plans these queries from its indexes alone."""

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Commit the block's statements together or not at all."""
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        if write:
            self._refuse_writing()
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        log = WriteAheadLog(self._file)
        size_before = log.size() if write else 0
        with connection:
            yield
        if write:
            log.checkpoint_if_due(connection, size_before)

    @contextmanager
    def lock(self, name: str, activity: str) -> Iterator[None]:
        """Hold a file lock, which the system frees if the process dies."""
        self._refuse_writing()
        holder = self.folder / f"{name}.pid"
        lock = FileLock(self.folder / f"{name}.lock", blocking=False, mode=0o600)
        try:
            lock.acquire()
        except Timeout:
            who = f"process {holder.read_text()}" if holder.exists() else "another process"
            raise LockedError(f"{self.folder} is being {activity} by {who}. Try again when it ends.") from None
        try:
            holder.write_text(str(os.getpid()))
            yield
        finally:
            holder.unlink(missing_ok=True)
            lock.release()

    @contextmanager
    def presence(self, name: str) -> Iterator[None]:
        """Hold a file lock."""
        with FileLock(self.cache / "present" / f"{name}.lock", mode=0o600, thread_local=False):
            yield

    def is_present(self, name: str) -> bool:
        """Say whether that lock is held."""
        path = self.cache / "present" / f"{name}.lock"
        if not path.exists():
            return False
        try:
            with FileLock(path, blocking=False, mode=0o600):
                return False
        except Timeout:
            return True

    def tables(self) -> dict[str, Columns]:
        """Return the format's tables, with their columns."""
        names = self.column("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        return {name: self.column("SELECT name FROM pragma_table_info(?)", name) for name in sorted(names)}

    def last_keys(self) -> dict[str, int]:
        """Read `sqlite_sequence`."""
        sql = "SELECT name, max(seq) FROM sqlite_sequence JOIN sqlite_schema USING (name) GROUP BY name"
        return dict(self.rows(sql))

    def set_last_keys(self, keys: Mapping[str, int]) -> None:
        """Write `sqlite_sequence`."""
        self.execute("DELETE FROM sqlite_sequence WHERE name IN ?", list(keys))
        self.add_rows("sqlite_sequence", ("name", "seq"), list(keys.items()))

    def close(self) -> None:
        """Close this thread's connection. If it was the last, the file then holds everything."""
        self._connection.close()
        del self._local.connection

    def copy_to(self, folder: Path) -> None:
        """Write a compact copy of the database."""
        target = folder / FILE_NAME
        target.touch(0o600)
        self.execute("VACUUM INTO ?", target.as_uri())
        with closing(sqlite3.connect(target)) as copy:
            copy.execute("PRAGMA journal_mode = WAL")

    def _refuse_writing(self) -> None:
        if self.read_only:
            raise StoreError(
                f"{self.folder} is read-only, so it can only be searched. `crosslens copy` makes a writable copy."
            )

    def version(self) -> int:
        """Return SQLite's `user_version`."""
        return int(self.value("PRAGMA user_version"))

    def migrate(self) -> None:
        """Make the tables, or bring them to the present format."""
        if not migrations.is_current(self):
            self._upgrade()
        if not self.read_only and self.value("PRAGMA journal_mode") != "wal":  # as in a restored backup
            self._connection.execute("PRAGMA journal_mode = WAL")

    def _upgrade(self) -> None:
        """Take all the missing steps in one transaction, so that a kill leaves the old format whole."""
        was_read_only = self.read_only
        if was_read_only:
            self._switch_to_copy()
        self._read_only = False
        with FileLock(self._file.with_name("migration.lock"), mode=0o600):
            if not migrations.is_current(self):
                had_tables = bool(self.version())
                self._connection.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
                with self.transaction():
                    migrations.upgrade(self)
                    self.execute(f"PRAGMA user_version = {migrations.VERSION}")
                if had_tables and not was_read_only:
                    self._free_old_space()
        self._read_only = was_read_only

    def _switch_to_copy(self) -> None:
        """Work on a temporary copy, since a read-only collection of an older format cannot be migrated in place."""
        self._copy = tempfile.TemporaryDirectory(prefix="crosslens-", ignore_cleanup_errors=True)
        self._scratch = Path(self._copy.name)
        self.copy_to(self._scratch)
        self._file, self._in_place, self._local = self._scratch / FILE_NAME, False, threading.local()

    def _free_old_space(self) -> None:
        for cached in self.cache.iterdir():
            if cached.name != "thumbnails":
                shutil.rmtree(cached, ignore_errors=True)
        with suppress(sqlite3.OperationalError):  # such as too little free space; the pages are then reused
            self.execute("VACUUM")


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    """Turn a full, locked or damaged disk into a message for the user."""
    try:
        yield
    except sqlite3.IntegrityError, sqlite3.ProgrammingError, BrokenPipeError:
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
