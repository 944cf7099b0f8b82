"""Lists a file or folder into the store's staging tables, as one source or another would read it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from crosslens.ingest.downloading import Downloading
from crosslens.ingest.stored_fields import StoredFields
from crosslens.progress import Advance, Progress
from crosslens.records import Entry, LastCell, Skipped, SourceOptions, TableVersion, content_hash
from crosslens.sources.listing import list_source
from crosslens.sources.request import Found, ListRequest
from crosslens.store import Store
from crosslens.store.sources import Source
from crosslens.store.staging import Staging

_REPORT_EVERY = 1024


@dataclass
class Scan:
    """What one reading of a location found. `version` identifies the tables that it read."""

    options: SourceOptions
    staging: Staging
    skipped: list[Skipped] = field(default_factory=list)
    version: str = ""
    export: str | None = None
    last_cells: list[LastCell] = field(default_factory=list)


@dataclass
class Scanner:
    """`given` are the user's options for this run, which override those that a source remembers."""

    store: Store
    location: str
    given: dict[str, Any]
    progress: Progress
    force: bool = False
    partial: bool = False
    downloading: Downloading = field(default_factory=Downloading)
    _last: Scan | None = None

    def scan(self, source: Source) -> Scan:
        """Read the location with a source's options. This replaces the previous scan, unless it is the same."""
        options = replace(source.options, **self.given)
        if self._last and self._last.options == options:
            return self._last
        request = ListRequest(
            options=options,
            collection=self.store.folder,
            cache=self.store.cache,
            mounts=source.mounts,
            force=self.force,
            partial=self.partial,
            known_fields=StoredFields(self.store) if self.partial else None,
        )
        self._last, scan = None, Scan(options, self.store.staging(), version=ascii(self.location))
        with self.progress("Listing", None) as advance:
            scan.staging.load(_entries(list_source(self.location, request), scan, advance))
        self._last = scan
        return scan


def _entries(found: Found, scan: Scan, advance: Advance) -> Iterator[Entry]:
    for number, record in enumerate(found, 1):
        if number % _REPORT_EVERY == 0:
            advance(_REPORT_EVERY)
        if isinstance(record, Entry):
            yield record
        elif isinstance(record, TableVersion):
            scan.version = content_hash(ascii((scan.version, record.stamp)).encode()).hex()
            scan.export = record.export
        elif isinstance(record, LastCell):
            scan.last_cells.append(record)
        else:
            scan.skipped.append(record)
