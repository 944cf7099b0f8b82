"""What a source's reader is told, and what it yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crosslens.records import Entry, LastCell, PassedOver, Scope, Skipped, SourceOptions, TableVersion
from crosslens.sources.fields import KnownFields

Found = Iterator[Entry | Skipped | PassedOver | TableVersion | LastCell]


@dataclass(frozen=True, kw_only=True)
class ListRequest:
    """How to list one source."""

    options: SourceOptions = field(default_factory=SourceOptions)
    collection: Path
    """The collection's own folder, which is never listed."""
    cache: Path
    mounts: set[str] = field(default_factory=set)
    """The subfolders that were other drives on the last walk. The walk brings it up to date."""
    force: bool = False
    """Read a table that ends in mid-row."""
    partial: bool = False
    """The table is a delta, which needs only an id column."""
    known_fields: KnownFields | None = None
    scope: Scope | None = None
    """The part of a folder to list, if not all."""
    busy: frozenset[str] = frozenset()
    """Files that are still being written, and are left for later."""
    map: Callable[[Callable[[Any], Any], list[Any]], Iterator[Any]] = map
    """Reads shards, perhaps in parallel and on other machines."""
