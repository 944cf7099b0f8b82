"""One schema for each collection, with the same tables as in SQLite."""

import functools
import secrets
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from psycopg.pq import TransactionStatus

from crosslens.errors import StoreError
from crosslens.records import Integers, content_hash
from crosslens.store import migrations
from crosslens.store.backend import Backend, Columns, Rows, SqlRow
from crosslens.store.postgres import dialect
from crosslens.store.postgres.address import SCHEMA_PREFIX, PostgresAddress
from crosslens.store.postgres.connections import Connection, Connections
from crosslens.store.postgres.files import OWN_TABLES, SCHEMA, SharedFiles
from crosslens.store.postgres.locks import Locks

_FEW_ROWS = 16  # for more, COPY is quicker than a statement for each
_STREAMED_AT_ONCE = 2000
_ANALYSED_FROM = 1000  # items
_COLUMNS = """
    SELECT attname::text, atttypid::bigint FROM pg_attribute
    WHERE attrelid = ?::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


class _Transaction(threading.local):
    """The state of a thread's transaction."""

    is_open = has_turn = has_outgrown_statistics = False


class PostgresBackend(Backend):
    """Writers take turns by a lock, and draw their keys under it. So keys and revisions are in the order of commits."""

    is_shared, longest_name = True, 2500
    files: SharedFiles

    def __init__(self, address: PostgresAddress) -> None:
        self.name, self._address = str(address), address
        self._connections = Connections(address)
        self._locks = Locks(address, self._connections)
        self._transaction = _Transaction()
        self._types: dict[str, dict[str, int]] = {}
        self.files = SharedFiles(self, address.collection)

    def __reduce__(self) -> tuple[Any, ...]:
        return PostgresBackend, (self._address,)

    @functools.cached_property
    def folder(self) -> Path:
        """Named after the collection's secret, so that one which is dropped and made again finds no old caches."""
        folder = self._address.folder / content_hash(self.value("SELECT secret FROM signing_key")).hex()[:12]
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        for other in folder.parent.glob("?" * len(folder.name)):
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)
        return folder

    @property
    def cache(self) -> Path:
        """This machine's caches."""
        folder = self.folder / "cache"
        if not folder.exists():
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder

    @property
    def read_only(self) -> bool:
        """Whether the server is a standby, or the role may only read."""
        sql = "SELECT current_setting('transaction_read_only')::bool OR NOT has_table_privilege('changes', 'INSERT')"
        return bool(self.value(sql))

    def version(self) -> int:
        """Return the version in the table `collection`."""
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'collection'"
        return int(self.value("SELECT version FROM collection")) if self.value(sql, self._address.schema) else 0

    def neighbours(self) -> list[str]:
        """Return the names of the database's collections."""
        sql = "SELECT schemaname::text FROM pg_tables WHERE tablename = 'collection' AND schemaname ^@ ? ORDER BY 1"
        return [schema.removeprefix(SCHEMA_PREFIX) for schema in self.column(sql, SCHEMA_PREFIX)]

    def migrate(self) -> None:
        """Take all the missing steps in one transaction."""
        if not migrations.is_current(self):
            with self.transaction():
                if not self.version():
                    self._create()
                migrations.upgrade(self)
                self.execute("UPDATE collection SET version = ?", migrations.VERSION)
        self.files.check_place(self._address.files)

    def _create(self) -> None:
        # Nobody else writes yet, and a copy may spend minutes on a film's previews.
        self.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        # Its owner may have been given the schema, and no right to make one.
        if not self.value("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._address.schema):
            self.execute(f'CREATE SCHEMA "{self._address.schema}"')
        self.execute_script(SCHEMA)
        self.execute("INSERT INTO collection VALUES (0, ?)", self._address.files)
        self.files.check_bucket()

    def stream(self, sql: str, *parameters: Any) -> Iterator[SqlRow]:
        """Yield a query's rows from a cursor on the server."""
        with self._connections.borrowed() as connection:
            name, outlasts = f"stream_{secrets.token_hex(8)}", not self._transaction.is_open
            with psycopg.RawServerCursor(connection, name, withhold=outlasts) as cursor:
                cursor.itersize = _STREAMED_AT_ONCE
                yield from cursor.execute(dialect.statement(sql), dialect.parameters(parameters), binary=True)

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        """Return a query's rows."""
        if _asks_about_nothing(parameters):
            return []
        with self._connections.borrowed() as connection:
            return connection.execute(dialect.statement(sql), dialect.parameters(parameters), binary=True).fetchall()

    def integers(self, sql: str, *parameters: Any) -> Integers:
        """Return a query's column `n`, which comes as one run of bytes."""
        packed = self.value(f"SELECT string_agg(int8send(n), ''::bytea) FROM ({sql}) AS found", *parameters)
        return np.frombuffer(packed or b"", ">i8").astype(np.int64)

    def joined(self, column: str, separator: str, order: str) -> str:
        """Return the aggregate that joins a column as text."""
        return f"string_agg({column}::text, '{separator}' ORDER BY {order})"

    def execute(self, sql: str, *parameters: Any) -> None:
        """Run a statement that writes."""
        if not _asks_about_nothing(parameters):
            with self._writing() as connection:
                connection.execute(dialect.statement(sql), dialect.parameters(parameters))

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each row, without waiting for each."""
        if translated := list(map(dialect.parameters, rows)):
            with self._writing() as connection:
                connection.cursor().executemany(dialect.statement(sql), translated)

    def execute_script(self, script: str) -> None:
        """Run statements that define tables."""
        with self._writing() as connection:
            connection.execute(dialect.script(script).encode(), prepare=False)

    def insert(self, table: str, columns: Columns, rows: Rows) -> Sequence[int]:
        """Reserve a run of keys, and add the rows with those."""
        if not rows:
            return []
        with self.transaction():
            key_column, sequence = self._key_of(table)
            last = self.value(f"SELECT setval('{sequence}', nextval('{sequence}') + ?)", len(rows) - 1)
            keys = range(last - len(rows) + 1, last + 1)
            self.add_rows(table, (key_column, *columns), [(key, *row) for key, row in zip(keys, rows, strict=True)])
            has_doubled = last >= _ANALYSED_FROM and last.bit_length() > (keys.start - 1).bit_length()
            self._transaction.has_outgrown_statistics |= table == "items" and has_doubled
        return keys

    def add_rows(self, table: str, columns: Columns, rows: Rows, *, on_conflict: str = "") -> None:
        """Add rows by COPY."""
        if len(rows) <= _FEW_ROWS:
            super().add_rows(table, columns, rows, on_conflict=on_conflict)
        elif on_conflict:
            sql = f"INSERT INTO {table} ({', '.join(columns)}) SELECT * FROM batch ON CONFLICT {on_conflict}"
            self._with_batch(sql, table, columns, rows)
        else:
            self._copy(table, table, columns, rows)

    def update_rows(self, table: str, columns: Columns, by: str, rows: Rows) -> None:
        """Set columns from a copied batch."""
        if len(rows) <= _FEW_ROWS:
            super().update_rows(table, columns, by, rows)
        else:
            assignments = ", ".join(f"{name} = batch.{name}" for name in columns)
            sql = f"UPDATE {table} SET {assignments} FROM batch WHERE {table}.{by} = batch.{by}"
            self._with_batch(sql, table, (*columns, by), rows)

    def delete_rows(self, table: str, by: Columns, rows: Rows) -> None:
        """Delete the rows of a copied batch."""
        if len(rows) <= _FEW_ROWS:
            super().delete_rows(table, by, rows)
        else:
            matching = " AND ".join(f"{table}.{name} = batch.{name}" for name in by)
            self._with_batch(f"DELETE FROM {table} USING batch WHERE {matching}", table, by, rows)

    def _with_batch(self, sql: str, table: str, columns: Columns, rows: Rows) -> None:
        """Run a statement that reads rows like a table's from the table `batch`."""
        with self._writing() as connection:
            create = f"CREATE TEMP TABLE batch AS SELECT {', '.join(columns)} FROM {table} WITH NO DATA"
            connection.execute(create.encode(), prepare=False)
            self._copy("batch", table, columns, rows)
            connection.execute(f"{sql}; DROP TABLE batch".encode(), prepare=False)

    def _copy(self, target: str, table: str, columns: Columns, rows: Rows) -> None:
        with self._writing() as connection:
            types = self._types_of(table)
            sql = f"COPY {target} ({', '.join(columns)}) FROM STDIN (FORMAT BINARY)"
            with connection.cursor().copy(sql.encode()) as copy:
                copy.set_types([types[name] for name in columns])
                for row in rows:
                    copy.write_row(row)

    def _types_of(self, table: str) -> dict[str, int]:
        if table not in self._types:
            self._types[table] = dict(self.rows(_COLUMNS, table))
        return self._types[table]

    def _key_of(self, table: str) -> tuple[str, str]:
        """Return the names of a table's first column, and of the sequence that fills it."""
        column = next(iter(self._types_of(table)))
        return column, f"{table}_{column}_seq"

    def analyse(self, table: str) -> None:
        """Gather statistics, which nothing else does for a temporary table."""
        self.execute(f"ANALYZE {table}")

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        transaction = nullcontext() if self._transaction.is_open else self.transaction()
        with transaction, self._connections.borrowed() as connection:
            yield connection

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """Commit the block's statements together or not at all."""
        state = self._transaction
        with self._connections.holding() as connection:
            if state.is_open:
                if write and not state.has_turn:
                    self._take_turn(connection, "")
                yield
                return
            try:
                state.is_open = True
                if write:
                    self._take_turn(connection, "BEGIN;")
                else:
                    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ", prepare=False)
                yield
                self._commit(connection)
            finally:
                state.is_open = state.has_turn = state.has_outgrown_statistics = False
                if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                    with suppress(psycopg.Error):
                        connection.rollback()

    def _take_turn(self, connection: Connection, begin: str) -> None:
        """A writer whose process is frozen loses its turn, or nobody else could write."""
        patience = "SET LOCAL idle_in_transaction_session_timeout = '45s'"
        sql = f"{begin} {patience}; SELECT pg_advisory_xact_lock({self._locks.key('writer')})"
        connection.execute(sql.encode(), prepare=False)
        self._transaction.has_turn = True

    def _commit(self, connection: Connection) -> None:
        if connection.pgconn.transaction_status == TransactionStatus.INERROR:  # COMMIT would roll back in silence
            raise StoreError(f"A statement failed in {self.name}, so nothing of this change was saved.")
        connection.commit()
        if self._transaction.has_outgrown_statistics:  # autovacuum comes a minute too late for a bulk load
            connection.execute(f"ANALYZE (SKIP_LOCKED) {', '.join(self.tables())}".encode(), prepare=False)

    def lock(self, name: str, activity: str) -> AbstractContextManager[None]:
        """Hold an advisory lock."""
        return self._locks.exclusive(name, activity)

    def presence(self, name: str) -> AbstractContextManager[None]:
        """Hold an advisory lock on a connection of its own."""
        return self._locks.apart(name)

    def is_present(self, name: str) -> bool:
        """Say whether that lock is held."""
        return self._locks.holder(name) is not None

    def tables(self) -> dict[str, Columns]:
        """Return the format's tables, with their columns."""
        names = self.column("SELECT tablename::text FROM pg_tables WHERE schemaname = ?", self._address.schema)
        return {name: list(self._types_of(name)) for name in sorted(names) if name not in OWN_TABLES}

    def last_keys(self) -> dict[str, int]:
        """Read the sequences."""
        sql = "SELECT sequencename::text, last_value FROM pg_sequences WHERE schemaname = ? AND last_value > 0"
        used = dict(self.rows(sql, self._address.schema))
        sequences = {table: self._key_of(table)[1] for table in self.tables()}
        return {table: used[sequence] for table, sequence in sequences.items() if sequence in used}

    def set_last_keys(self, keys: Mapping[str, int]) -> None:
        """Set the sequences."""
        with self.transaction():
            for table, last in keys.items():
                self.execute("SELECT setval(?, ?)", self._key_of(table)[1], max(last, 1))
            self._transaction.has_outgrown_statistics = True


def _asks_about_nothing(parameters: Sequence[Any]) -> bool:
    return any(isinstance(value, list) and not value for value in parameters)
