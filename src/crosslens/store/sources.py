"""The sources that a collection remembers."""

import itertools
import json
import os
from dataclasses import asdict, dataclass

from crosslens.records import Integers, printable
from crosslens.sources.options import SourceOptions
from crosslens.store.database import Database
from crosslens.store.items import publish
from crosslens.store.vectors import Vectors, drop_unused_vectors


@dataclass
class Source:
    """A folder or table. `key` is 0 until it is saved."""

    key: int
    name: str
    location: str
    options: SourceOptions
    mounts: set[str]


def read_sources(database: Database) -> list[Source]:
    """Return the sources in the order in which they were added."""
    return [
        Source(key, name, os.fsdecode(location), SourceOptions(**json.loads(options)), set(json.loads(mounts)))
        for key, name, location, options, mounts in database.execute("SELECT * FROM sources ORDER BY key")
    ]


def source_at(database: Database, location: str) -> Source:
    """Return the source at a location, or an unsaved one with a name of its own."""
    sources = read_sources(database)
    for source in sources:
        if source.location == location:
            return source
    base = printable(os.path.basename(location)) or "root"
    names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if all(name != source.name for source in sources))
    return Source(0, name, location, SourceOptions(), set())


def save_source(database: Database, source: Source) -> None:
    """Store a source, giving it a key if it has none."""
    sql = """
        INSERT INTO sources (name, location, options, mounts) VALUES (?, ?, ?, ?)
        ON CONFLICT (location) DO UPDATE SET options = excluded.options, mounts = excluded.mounts"""
    location = os.fsencode(source.location)
    database.execute(sql, source.name, location, json.dumps(asdict(source.options)), json.dumps(sorted(source.mounts)))
    source.key = database.value("SELECT key FROM sources WHERE location = ?", location)


def forget_source(database: Database, vectors: Vectors | None, source: Source) -> int:
    """Delete a source and the items that no other source knows. Return how many of those were present."""
    only_here = "SELECT item FROM listings GROUP BY item HAVING count(*) = 1 AND min(source) = ?"
    count: int = database.value(f"SELECT count(*) FROM items WHERE present AND key IN ({only_here})", source.key)
    database.execute(f"DELETE FROM items WHERE key IN ({only_here})", source.key)
    sql = "SELECT item AS n FROM listings JOIN items ON key = item WHERE source = ? AND present"
    shared = database.integers(sql, source.key).tolist()
    database.execute("DELETE FROM sources WHERE key = ?", source.key)
    if vectors:
        for key in shared:
            publish(database, vectors, key)
    database.execute("DELETE FROM clicks WHERE item NOT IN (SELECT key FROM items)")
    drop_unused_vectors(database)
    if not database.value("SELECT 1 FROM items"):
        database.execute("DELETE FROM settings WHERE name = 'encoder' OR name LIKE 'width %'")
    return count


def listed_keys(database: Database, source: int) -> Integers:
    """Return the keys of the items that a source lists."""
    return database.integers("SELECT item AS n FROM listings WHERE source = ? AND listed", source)


def is_listed(database: Database, item: int, source: int) -> bool:
    """Say whether a source lists an item."""
    return bool(database.value("SELECT listed FROM listings WHERE item = ? AND source = ?", item, source))
