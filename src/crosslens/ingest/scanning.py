"""Lists a file or folder into the store's staging tables, as one source or another would read it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from crosslens.ingest.downloading import Downloading
from crosslens.ingest.stored_fields import StoredFields
from crosslens.ingest.streaming import Mapper, in_threads
from crosslens.progress import Advance, Progress
from crosslens.records import Entry, LastCell, PassedOver, Scope, Skipped, SourceOptions, TableVersion, content_hash
from crosslens.sources.folder import ScopeTooNarrowError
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
    passed_over: list[PassedOver] = field(default_factory=list)
    scope: Scope | None = None
    """The part of a folder that was read, if not all."""

    def covers(self, path: str) -> bool:
        """Say whether a file is in the part that was read."""
        return not self.scope or self.scope.has_file(path)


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
    scope: Scope | None = None
    """Where a folder is known to have changed. More is read if that is needed."""
    busy: frozenset[str] = frozenset()
    map: Mapper = in_threads
    _last: Scan | None = None

    def scan(self, source: Source) -> Scan:
        """Read the location with a source's options. This replaces the previous scan, unless it is the same."""
        options = replace(source.options, **self.given)
        if self._last and self._last.options == options:
            return self._last
        has_tables = source.version != ascii(self.location)
        self._last = None
        try:
            self._last = self._read(source, options, None if has_tables else self.scope)
        except ScopeTooNarrowError:
            self._last = self._read(source, options, None)
        return self._last

    def _read(self, source: Source, options: SourceOptions, scope: Scope | None) -> Scan:
        request = ListRequest(
            options=options,
            collection=self.store.folder,
            cache=self.store.cache,
            mounts=source.mounts,
            force=self.force,
            partial=self.partial,
            known_fields=StoredFields(self.store) if self.partial else None,
            scope=scope,
            busy=self.busy,
            map=self.map,
        )
        scan = Scan(options, self.store.staging(), version=ascii(self.location), scope=scope)
        with self.progress("Listing", None) as advance:
            found = list_source(self.location, request)
            if limit := self.store.longest_name:
                found = (_within(limit, record) if isinstance(record, Entry) else record for record in found)
            scan.staging.load(_entries(found, scan, advance))
        scan.passed_over = PassedOver.summed(scan.passed_over)
        return scan


def _within(limit: int, entry: Entry) -> Entry | Skipped:
    name = entry.id + (entry.locator.path if entry.locator else "")
    if 4 * len(name) <= limit or len(name.encode(errors="replace")) <= limit:
        return entry
    return Skipped(
        f"{name[:80]}…", f"its id and its path or URL have over {limit:,} bytes, which PostgreSQL cannot index"
    )


def _entries(found: Found, scan: Scan, advance: Advance) -> Iterator[Entry]:
    for number, record in enumerate(found, 1):
        if number % _REPORT_EVERY == 0:
            advance(_REPORT_EVERY)
            scan.passed_over = PassedOver.summed(scan.passed_over)
        if isinstance(record, Entry):
            yield record
        elif isinstance(record, TableVersion):
            scan.version = content_hash(ascii((scan.version, record.stamp)).encode()).hex()
            scan.export = record.export
        elif isinstance(record, PassedOver):
            scan.passed_over.append(record)
        elif isinstance(record, LastCell):
            scan.last_cells.append(record)
        else:
            scan.skipped.append(record)
