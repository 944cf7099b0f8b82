"""What the store needs of a database. The queries are written once, on top of this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

from crosslens.records import Integers
from crosslens.store.kept_files import KeptFiles

SqlRow = tuple[Any, ...]
Columns = Sequence[str]
Rows = Sequence[Sequence[Any]]


class Backend(ABC):
    """A database that threads may share, and that another process opens by unpickling it.

    `tests/test_store.py` is its contract. Parameters are written `?`. One of a statement's parameters may be a list of
    any length, written `IN ?`. Its results then come in no overall order. Tables are defined in SQLite's terms.
    """

    is_shared: ClassVar[bool]
    """Whether other machines use it, which may not see the sources."""
    longest_name: ClassVar[int | None]
    """The most bytes of an id and a path together that its indexes take."""
    name: str
    """Its address, for messages."""
    files: KeptFiles

    @property
    @abstractmethod
    def folder(self) -> Path:
        """The collection's folder on this machine."""

    @property
    @abstractmethod
    def cache(self) -> Path:
        """A writable folder for what can be rebuilt from the tables."""

    @property
    @abstractmethod
    def read_only(self) -> bool:
        """Whether writing would be refused."""

    @abstractmethod
    def version(self) -> int:
        """Return the version of the stored format, which is 0 until the tables are made."""

    @abstractmethod
    def migrate(self) -> None:
        """Make the tables, or bring them to the present format."""

    @abstractmethod
    def stream(self, sql: str, *parameters: Any) -> Iterator[SqlRow]:
        """Yield a query's rows."""

    @abstractmethod
    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        """Return a query's rows."""

    @abstractmethod
    def integers(self, sql: str, *parameters: Any) -> Integers:
        """Return a query's column `n`, in no particular order."""

    @abstractmethod
    def joined(self, column: str, separator: str, order: str) -> str:
        """Return the aggregate that joins a column as text. The index that groups the rows must end with `order`."""

    @abstractmethod
    def execute(self, sql: str, *parameters: Any) -> None:
        """Run a statement that writes."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each row."""

    @abstractmethod
    def execute_script(self, script: str) -> None:
        """Run statements that define tables, inside the present transaction."""

    @abstractmethod
    def insert(self, table: str, columns: Columns, rows: Rows) -> Sequence[int]:
        """Add rows, and return the ascending keys that they were given."""

    @abstractmethod
    def analyse(self, table: str) -> None:
        """Tell the query planner that a temporary table has been filled."""

    @abstractmethod
    def transaction(self, *, write: bool = True) -> AbstractContextManager[None]:
        """Commit the block's statements together or not at all. Writers take turns, and readers never wait.

        Inside another transaction, the block becomes part of that. Temporary tables need no `write`.
        """

    @abstractmethod
    def lock(self, name: str, activity: str) -> AbstractContextManager[None]:
        """Be the only one, on any machine, to hold a name, or raise `LockedError`. A dead holder's lock is freed.

        If the lock is lost, the thread can write no more. Its temporary tables last as long as the block.
        """

    @abstractmethod
    def presence(self, name: str) -> AbstractContextManager[None]:
        """Be present under a name of one's own, until the process dies or any thread ends the block."""

    @abstractmethod
    def is_present(self, name: str) -> bool:
        """Say whether some process is in a `presence` of that name."""

    @abstractmethod
    def tables(self) -> dict[str, Columns]:
        """Return the format's tables, with their columns."""

    @abstractmethod
    def last_keys(self) -> dict[str, int]:
        """Return the highest key that each table has given out."""

    @abstractmethod
    def set_last_keys(self, keys: Mapping[str, int]) -> None:
        """Have tables go on from these keys."""

    def neighbours(self) -> list[str]:
        """Return the names of the collections in the same database, if it can hold several."""
        return []

    def value(self, sql: str, *parameters: Any) -> Any:
        """Return the first cell of a query's result, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        """Return the first cell of each row."""
        return [row[0] for row in self.rows(sql, *parameters)]

    def add_rows(self, table: str, columns: Columns, rows: Rows, *, on_conflict: str = "") -> None:
        """Add rows in bulk. If `on_conflict` updates, no two of them may have the same key."""
        sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        self.execute_many(f"{sql} ON CONFLICT {on_conflict}" if on_conflict else sql, rows)

    def update_rows(self, table: str, columns: Columns, by: str, rows: Rows) -> None:
        """Set columns in bulk. Each row ends with its value of `by`."""
        self.execute_many(f"UPDATE {table} SET {', '.join(f'{name} = ?' for name in columns)} WHERE {by} = ?", rows)

    def delete_rows(self, table: str, by: Columns, rows: Rows) -> None:
        """Delete the rows that have these values."""
        self.execute_many(f"DELETE FROM {table} WHERE {' AND '.join(f'{name} = ?' for name in by)}", rows)
