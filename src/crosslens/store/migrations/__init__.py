"""The stored format, as numbered steps. A released step is never edited: add another."""

from collections.abc import Callable

from crosslens.errors import StoreError
from crosslens.store.backend import Backend
from crosslens.store.migrations import format_2

VERSION = 2
STEPS: dict[int, tuple[Callable[[Backend], None], int]] = {0: (format_2.create, 2), 1: (format_2.migrate, 2)}
"""For each version, the step that leaves it, and the version that this reaches. Format 1 was only ever in SQLite."""


def is_current(backend: Backend) -> bool:
    """Say whether a collection has the present format. One that has a later format is refused."""
    if (version := backend.version()) > VERSION:
        raise StoreError(
            f"{backend.name} has format version {version}, and this crosslens reads up to {VERSION}. Upgrade crosslens."
        )
    return version == VERSION


def upgrade(backend: Backend) -> None:
    """Take the missing steps. The caller holds the transaction, and stores the new version."""
    version = backend.version()
    while version < VERSION:
        step, version = STEPS[version]
        step(backend)
