"""The record, behind one interface. All SQL is in this package."""

from crosslens.store.address import Address, backend_at
from crosslens.store.postgres.address import PostgresAddress
from crosslens.store.sqlite import FILE_NAME
from crosslens.store.store import Store

__all__ = ["Store", "absence", "open_store", "store_exists"]


def store_exists(address: Address) -> bool:
    """Say whether there is a collection at an address."""
    if isinstance(address, PostgresAddress):
        return backend_at(address).version() > 0
    return (address / FILE_NAME).exists()


def open_store(address: Address) -> Store:
    """Open a collection, creating or migrating it if need be."""
    backend = backend_at(address)
    backend.migrate()
    return Store(backend)


def absence(address: Address) -> str:
    """Say that there is no collection at an address, and which ones are beside it."""
    others = backend_at(address).neighbours() if isinstance(address, PostgresAddress) else []
    return f"There is no collection in {address}." + (f" That database has: {', '.join(others)}." if others else "")
