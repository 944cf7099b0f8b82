"""Where a collection is: in a folder, or in PostgreSQL. As text, an address has no password."""

import os
import re
from pathlib import Path

from crosslens.errors import StoreError, require_extra
from crosslens.store.backend import Backend
from crosslens.store.postgres.address import SCHEMES, PostgresAddress
from crosslens.store.sqlite import SqliteBackend

type Address = Path | PostgresAddress
# Taken for a folder, any of these would put a password into its name.
_MEANS_A_SERVER = re.compile(r"(?i)\s*(?:[a-z][\w+.:-]+://|postgres(?:ql)?:|(?:.*\s)?(?:host|dbname|password)\s*=)")


def address_of(given: str | os.PathLike[str] | PostgresAddress) -> Address:
    """Read what a user gave as a collection."""
    if isinstance(given, PostgresAddress):
        return given
    text = os.fspath(given)
    if text.strip().lower().startswith(SCHEMES):
        return PostgresAddress.parse(text.strip())
    if _MEANS_A_SERVER.match(text):
        raise StoreError("A collection is a local folder, or a text such as postgresql://USER@HOST/DATABASE.")
    return Path(text).expanduser().resolve()


def folder_of(address: Address) -> Path:
    """Return the folder that a collection has on this machine. For one in PostgreSQL it holds only caches."""
    return address.folder if isinstance(address, PostgresAddress) else address


def with_secrets(address: Address) -> str:
    """Return the text that opens a collection, which belongs in no message and no command line."""
    return address.url if isinstance(address, PostgresAddress) else str(address)


def backend_at(address: Address) -> Backend:
    """Return the back end for an address."""
    if not isinstance(address, PostgresAddress):
        return SqliteBackend(address)
    require_extra("postgres")
    from crosslens.store.postgres.backend import PostgresBackend

    return PostgresBackend(address)
