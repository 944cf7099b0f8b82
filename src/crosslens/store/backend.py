"""What the store needs of a database. The queries are written once, on top of this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from crosslens.records import Integers

SqlRow = tuple[Any, ...]


class Backend(ABC):
    """A database that threads may share, and that another process opens by unpickling it.

    `tests/test_store.py` is its contract. Parameters are written `?`. One of a statement's parameters may be a list of
    any length, written `IN ?`. Its results then come in no overall order.
    """

    folder: Path
    """Where the files that belong to the collection are: uploads, weights and exported encoders."""
    read_only: bool

    @property
    @abstractmethod
    def cache(self) -> Path:
        """A writable folder for what can be rebuilt from the tables."""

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
    def joined(self, column: str) -> str:
        """Return the aggregate that joins a column's integers with commas, in no particular order."""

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
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Sequence[int]:
        """Add rows, and return the ascending keys that they were given."""

    @abstractmethod
    def transaction(self, *, write: bool = True) -> AbstractContextManager[None]:
        """Commit the block's statements together or not at all. Writers take turns, and readers never wait.

        Inside another transaction, the block becomes part of that. Temporary tables need no `write`.
        """

    @abstractmethod
    def lock(self, name: str, activity: str) -> AbstractContextManager[None]:
        """Be the only one, in any process, to hold a name, or raise `StoreError`. A dead holder's lock is freed."""

    @abstractmethod
    def copy_to(self, folder: Path) -> None:
        """Write the tables as of one moment into a folder, as a SQLite collection, while others go on writing."""

    def value(self, sql: str, *parameters: Any) -> Any:
        """Return the first cell of a query's result, or None."""
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        """Return the first cell of each row."""
        return [row[0] for row in self.rows(sql, *parameters)]
