"""The record, behind one interface. All SQL is in this package."""

from pathlib import Path

from crosslens.store.sqlite import FILE_NAME, SqliteBackend
from crosslens.store.store import Store

__all__ = ["Store", "open_store", "store_exists"]


def store_exists(folder: Path) -> bool:
    """Say whether a folder holds a collection."""
    return (folder / FILE_NAME).exists()


def open_store(folder: Path) -> Store:
    """Open a collection, creating or migrating it if need be."""
    return Store(SqliteBackend(folder))
