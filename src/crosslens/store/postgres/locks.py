"""Advisory locks. PostgreSQL frees one when its connection ends, however that happens."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from crosslens.errors import LockedError
from crosslens.records import content_hash
from crosslens.store.postgres.address import PostgresAddress
from crosslens.store.postgres.connections import Connections

_HOLDER = """
    SELECT coalesce(application_name, '') FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32) + objid::bigint = $1 AND objsubid = 1
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


class Locks:
    """One collection's."""

    def __init__(self, address: PostgresAddress, connections: Connections) -> None:
        self._address, self._connections = address, connections

    def key(self, name: str) -> int:
        """Return the number that stands for a name in the database."""
        return int.from_bytes(content_hash(f"{self._address.schema} {name}".encode())[:8]) >> 1

    def holder(self, name: str) -> str | None:
        """Return the program that holds a lock, if any does."""
        with self._connections.borrowed() as connection:
            row = connection.execute(_HOLDER, [self.key(name)]).fetchone()
        return row[0] if row else None

    @contextmanager
    def exclusive(self, name: str, activity: str) -> Iterator[None]:
        """Take a lock on the connection that the thread then writes by, so that it cannot write without the lock."""
        with self._connections.holding() as connection:
            if connection.execute("SELECT pg_try_advisory_lock($1)", [self.key(name)]).fetchone() != (True,):
                who = self.holder(name) or "another process"
                raise LockedError(f"{self._address} is being {activity} by {who}. Try again when it ends.")
            try:
                yield
            finally:
                try:
                    connection.execute(f"SELECT pg_advisory_unlock({self.key(name)}); DISCARD TEMP", prepare=False)
                except psycopg.Error:
                    connection.close()

    @contextmanager
    def apart(self, name: str) -> Iterator[None]:
        """Hold a lock that nobody else wants, on a connection of its own."""
        with self._connections.plain_errors(), self._connections.connect() as connection:
            connection.execute("SELECT pg_advisory_lock_shared($1)", [self.key(name)])
            try:
                yield
            finally:
                with suppress(psycopg.Error):
                    connection.execute("SELECT pg_advisory_unlock_all()")
