"""The sources that a collection remembers."""

import itertools
import json
import os
from dataclasses import asdict, dataclass, field

from crosslens.records import PassedOver, Skipped, SourceOptions, printable
from crosslens.store.backend import Backend

UPLOADS = "uploads:"
"""The location of the source that holds what was added through the API, wherever the collection is."""
_COLUMNS = ("name", "location", "options", "mounts", "version", "superseded")


@dataclass
class Source:
    """A folder, table, bucket or set of vectors. `key` is 0 until it is saved."""

    key: int
    name: str
    location: str
    options: SourceOptions = field(default_factory=SourceOptions)
    mounts: set[str] = field(default_factory=set)
    version: str = ""
    """Identifies its tables as they were when it was last indexed."""
    superseded: dict[str, str] = field(default_factory=dict)
    """Its earlier locations, each with its last version."""

    def move_to(self, location: str) -> None:
        """Follow the source to its next version's place."""
        self.superseded[self.location] = self.version
        self.superseded.pop(location, None)
        self.location = location


class Sources:
    """Reads and writes sources, and what each one's last run skipped."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def all(self) -> list[Source]:
        """Return the sources in the order in which they were added."""
        rows = self._backend.rows(f"SELECT key, {', '.join(_COLUMNS)} FROM sources ORDER BY key")
        return [
            Source(
                key,
                name,
                os.fsdecode(location),
                SourceOptions(**json.loads(options)),
                set(json.loads(mounts)),
                version,
                json.loads(superseded),
            )
            for key, name, location, options, mounts, version, superseded in rows
        ]

    def at(self, location: str) -> Source | None:
        """Return the source at a location."""
        return next((source for source in self.all() if source.location == location), None)

    def named(self, name: str) -> Source | None:
        """Return the source with a name."""
        return next((source for source in self.all() if source.name == name), None)

    def new(self, location: str) -> Source:
        """Return an unsaved source with a name of its own."""
        base = "uploads" if location == UPLOADS else printable(os.path.basename(location)) or "root"
        taken = {source.name for source in self.all()}
        names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
        return Source(0, next(name for name in names if name not in taken), location)

    def save(self, source: Source) -> None:
        """Store a source, giving it a key if it has none."""
        options, mounts = json.dumps(asdict(source.options)), json.dumps(sorted(source.mounts))
        row = (
            source.name,
            os.fsencode(source.location),
            options,
            mounts,
            source.version,
            json.dumps(source.superseded),
        )
        if source.key:
            self._backend.execute(
                f"UPDATE sources SET ({', '.join(_COLUMNS)}) = (?, ?, ?, ?, ?, ?) WHERE key = ?", *row, source.key
            )
        else:
            (source.key,) = self._backend.insert("sources", _COLUMNS, [row])

    def delete(self, source: Source) -> None:
        """Delete a source whose listings are gone."""
        self.clear_skipped(source.key)
        self._backend.execute("DELETE FROM passed_over WHERE source = ?", source.key)
        self._backend.execute("DELETE FROM sources WHERE key = ?", source.key)

    def skipped(self, source: int | None = None) -> list[Skipped]:
        """Return what the last run of one source, or of each, could not use."""
        sql = "SELECT path, reason FROM skipped WHERE source = coalesce(?, source) ORDER BY key"
        return [Skipped(*row) for row in self._backend.rows(sql, source)]

    def add_skipped(self, source: int, problems: list[Skipped]) -> None:
        """List files or rows as skipped."""
        rows = [(source, printable(problem.path), printable(problem.reason)) for problem in problems]
        self._backend.insert("skipped", ("source", "path", "reason"), rows)

    def clear_skipped(self, source: int) -> None:
        """Forget what a source's last run skipped."""
        self._backend.execute("DELETE FROM skipped WHERE source = ?", source)

    def passed_over(self) -> list[PassedOver]:
        """Return what the sources' last whole listings passed over."""
        stored = self._backend.column("SELECT counts FROM passed_over ORDER BY source")
        return PassedOver.summed(PassedOver(**one) for counts in stored for one in json.loads(counts))

    def set_passed_over(self, source: int, counts: list[PassedOver]) -> None:
        """Replace a source's counts."""
        sql = "INSERT INTO passed_over VALUES (?, ?) ON CONFLICT (source) DO UPDATE SET counts = excluded.counts"
        self._backend.execute(sql, source, json.dumps(list(map(asdict, counts))))
