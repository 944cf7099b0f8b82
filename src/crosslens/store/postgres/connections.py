"""Lends connections to threads, and turns PostgreSQL's refusals into messages for the user.

psycopg's own pool waits for a server that is down, and backs off. A web server must say so, and be back, at once.
"""

import atexit
import difflib
import os
import socket
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo, TransactionStatus

from crosslens.errors import StoreError, UnavailableError
from crosslens.store.postgres.address import PostgresAddress
from crosslens.store.postgres.dialect import ADAPTERS

type Connection = psycopg.Connection[Any]
_OLDEST_VERSION = 16
_KEPT_IDLE = 16
# Either end gives the other up within about 15 seconds of its falling silent. That frees a dead machine's locks.
_CLIENT_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
_SESSION = """
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 3;
    SET lock_timeout = '60s'; SET idle_session_timeout = 0; SET default_transaction_isolation = 'read committed';
    -- An acknowledged write must be on disk.
    SELECT set_config('synchronous_commit', 'on', FALSE) WHERE current_setting('synchronous_commit') = 'off';
    -- The queries are written for indexes, and a plan that was made for an empty table is kept as that grows.
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET random_page_cost = 1.1;
    SET jit = off; SET default_statistics_target = 10"""


_idle: dict[tuple[int, str], list[tuple[Connection, str]]] = defaultdict(list)
"""By process and database, each with the schema that it last used. So opening many collections costs no more."""


class Connections:
    """Any number can be in use, each by one thread."""

    def __init__(self, address: PostgresAddress) -> None:
        self._address = address
        self._url, self._local = address.for_libpq, threading.local()

    @property
    def own(self) -> Connection | None:
        """The connection that this thread is `holding`."""
        return getattr(self._local, "connection", None)

    @contextmanager
    def holding(self) -> Iterator[Connection]:
        """Give this thread one connection for all that it does in the block. If that breaks, it gets no other."""
        outer = self.own
        with self.borrowed() as connection:
            self._local.connection = connection
            try:
                yield connection
            finally:
                self._local.connection = outer

    @contextmanager
    def borrowed(self) -> Iterator[Connection]:
        """Yield the thread's own connection, or else any."""
        own = self.own
        with self.plain_errors():
            connection = own or self._take()
            try:
                yield connection
            finally:
                if not own:
                    self._give_back(connection)

    def _take(self) -> Connection:
        with suppress(IndexError):
            while True:
                connection, schema = _idle[os.getpid(), self._url].pop()
                if _is_alive(connection):
                    return connection if schema == self._address.schema else self._in_own_schema(connection)
                connection.close()
        return self.connect()

    def _in_own_schema(self, connection: Connection) -> Connection:
        connection.execute(sql.SQL("SET search_path = {}").format(sql.Identifier(self._address.schema)), prepare=False)
        return connection

    def _give_back(self, connection: Connection) -> None:
        idle = _idle[os.getpid(), self._url]
        if connection.pgconn.transaction_status == TransactionStatus.IDLE and len(idle) < _KEPT_IDLE:
            idle.append((connection, self._address.schema))
        else:
            connection.close()

    def connect(self) -> Connection:
        """Open a connection that is the caller's to close."""
        connection = psycopg.connect(
            **self._options(), autocommit=True, context=ADAPTERS, cursor_factory=psycopg.RawCursor, prepare_threshold=1
        )
        try:
            self._check_server(connection.info)
            connection.execute(_SESSION, prepare=False)
            return self._in_own_schema(connection)
        except BaseException:
            connection.close()
            raise

    def _options(self) -> dict[str, Any]:
        known = [*(option.keyword.decode() for option in Conninfo.get_defaults()), "collection", "files"]
        for name, _ in self._address.parameters:
            if name not in known:  # which is not shown, as it may be part of a password
                near = "".join(f" Did you mean {one}?" for one in difflib.get_close_matches(name, known, 1))
                raise StoreError(f"The address has a parameter that neither libpq nor crosslens knows.{near}")
        try:
            given = conninfo_to_dict(self._url)
        except psycopg.ProgrammingError, UnicodeError:  # whose message may quote the password
            raise StoreError(
                "The address cannot be read. In its values, write % as %25, = as %3D and a space as %20."
            ) from None
        defaults = _CLIENT_DEFAULTS | {"application_name": f"crosslens {os.getpid()} on {socket.gethostname()}"}
        if "," in str(given.get("host", "")):  # after a failover, the first host may come back as a standby
            defaults["target_session_attrs"] = "read-write"
        return defaults | given | {"client_encoding": "utf8"}

    def _check_server(self, server: psycopg.ConnectionInfo) -> None:
        if server.server_version // 10_000 < _OLDEST_VERSION:
            raise StoreError(f"{self._address} must be on PostgreSQL {_OLDEST_VERSION} or later.")
        if (encoding := server.parameter_status("server_encoding")) != "UTF8":
            raise StoreError(f"The database of {self._address} is in {encoding}. Create one with ENCODING 'UTF8'.")

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        """Raise `StoreError` for what is no fault of the program's."""
        try:
            yield
        except psycopg.Error as error:
            cause = error.diag.message_primary or " ".join(str(error).partition("\n")[0].split())
            if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P")):
                raise UnavailableError(f"Cannot connect to {self._address}: {cause}.") from error
            if advice := next((text for kinds, text in _ADVICE.items() if isinstance(error, kinds)), None):
                raise StoreError(f"Cannot use {self._address}: {cause}. {advice}") from error
            raise


_ADVICE = {
    errors.ReadOnlySqlTransaction: "A standby can only be searched. Give the primary's host too.",
    errors.InsufficientPrivilege: "Grant that to the role, or use another.",
    errors.UndefinedTable: "The collection has been dropped, or this role may not use its schema.",
    errors.ProgramLimitExceeded: "An id, a path or a field's name is too long.",
    errors.LockNotAvailable: "Another process has been writing for a minute. Try again.",
    psycopg.OperationalError: "Check the database's log and its free space, then run again; what was saved is intact.",
}


def _is_alive(connection: Connection) -> bool:
    """Look, without a round trip, for a last message from the server and then for the end of the stream."""
    try:
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.OperationalError:
        return False
    return True


@atexit.register
def _close_idle() -> None:
    for (process, _), idle in list(_idle.items()):
        while idle and process == os.getpid():  # a forked child must leave its parent's alone
            idle.pop()[0].close()
