"""What a source lists now, held in temporary tables so that it is compared with the store in flat memory."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crosslens.media.metadata import CURRENT_PATTERN
from crosslens.records import Entry, Scope, printable
from crosslens.store import locator_columns
from crosslens.store.backend import Backend, SqlRow
from crosslens.store.downloads import Downloaded
from crosslens.store.listing import Listing, State
from crosslens.store.listings import Listings

_PAGE = 1024
_LISTED = (*locator_columns.NAMES, "id", "name", "stamp", "words", "sidecars", "position")
_LISTED_COLUMNS = ", ".join(_LISTED)
_MENTIONS = """
    DROP TABLE IF EXISTS mentions;
    CREATE TEMP TABLE mentions (
        place INTEGER PRIMARY KEY, path BLOB, kind TEXT, container BLOB, start INTEGER, size INTEGER,
        id TEXT, name TEXT, stamp TEXT, words TEXT, sidecars TEXT, position INTEGER DEFAULT 0
    );
"""
_NUMBER_PICTURES = """
    UPDATE mentions SET position = numbered.position FROM (
        SELECT place, row_number() OVER (PARTITION BY id ORDER BY place) - 1 AS position FROM mentions
        WHERE id IN (SELECT id FROM mentions WHERE id > '' GROUP BY id HAVING count(DISTINCT path) > 1)
    ) AS numbered WHERE numbered.place = mentions.place"""
_JOIN_REPEATS = """
    UPDATE mentions SET words = coalesce(joined.words, ''), sidecars = coalesce(joined.sidecars, '') FROM (
        SELECT min(place) AS place, {} AS words, {} AS sidecars FROM mentions GROUP BY id, path HAVING count(*) > 1
    ) AS joined WHERE joined.place = mentions.place"""
_DROP_REPEATS = """
    DELETE FROM mentions WHERE place > (
        SELECT min(place) FROM mentions AS alike WHERE alike.id = mentions.id AND alike.path = mentions.path
    )"""


class Change(NamedTuple):
    """A listing that is new, or whose picture or words may differ from those of `stored`."""

    listing: Listing
    stored: Listing | None = None
    is_repeat: bool = False
    """Whether an earlier change of the same run has the same file, which need not be read again."""


class Staging:
    """What a source lists, in one run."""

    def __init__(self, backend: Backend, listings: Listings) -> None:
        self._backend, self._listings = backend, listings
        self._source = self._matched = 0
        self.count = 0
        """The number of distinct listings."""

    def load(self, entries: Iterable[Entry]) -> None:
        """Take in everything that a source lists."""
        backend, mentions = self._backend, 0
        with backend.transaction(write=False):
            backend.execute_script(_MENTIONS)
            for page in itertools.batched(itertools.starmap(_row, enumerate(entries, 1)), 4 * _PAGE, strict=False):
                backend.add_rows("mentions", ("place", *_LISTED[:-1]), page)
                mentions += len(page)
            backend.execute("CREATE INDEX mentions_by_identity ON mentions (id, path, place)")
            backend.analyse("mentions")
            backend.execute(_NUMBER_PICTURES)
            self.count = backend.value("SELECT count(*) FROM (SELECT DISTINCT id, path FROM mentions) AS listed")
            if self.count < mentions:  # those with one id and one path make one listing
                lines = [backend.joined(f"nullif({name}, '')", "\n", "place") for name in ("words", "sidecars")]
                backend.execute(_JOIN_REPEATS.format(*lines))
                backend.execute(_DROP_REPEATS)

    def lacks_pictures(self) -> bool:
        """Say whether files are named, and none of them was found."""
        value = self._backend.value
        return not value("SELECT 1 FROM mentions WHERE stamp != '' LIMIT 1") and bool(
            value("SELECT 1 FROM mentions WHERE name != '' AND kind != 'url' LIMIT 1")
        )

    def urls(self) -> list[tuple[str, Downloaded | None]]:
        """Return the distinct URLs of pictures in the source's order, each with what is known of its copy."""
        sql = """
            SELECT path, downloads.stamp, etag, modified, checked FROM (
                SELECT path, min(place) AS first FROM mentions WHERE kind = 'url' GROUP BY path
            ) AS listed LEFT JOIN downloads ON url = path ORDER BY first"""
        return [(os.fsdecode(row[0]), row[1] and Downloaded(*row[1:])) for row in self._backend.stream(sql)]

    def stamp_downloads(self) -> None:
        """Give each URL the stamp of its copy. One that has none is like a missing file."""
        sql = "UPDATE mentions SET stamp = downloads.stamp FROM downloads WHERE kind = 'url' AND url = path"
        with self._backend.transaction(write=False):
            self._backend.execute(sql)

    def has_ids(self) -> bool:
        """Say whether any row has an id."""
        return bool(self._backend.value("SELECT 1 FROM mentions WHERE id > '' LIMIT 1"))

    def ids(self) -> list[str]:
        """Return the distinct ids, in the source's order."""
        return self._backend.column("SELECT id FROM mentions WHERE id > '' GROUP BY id ORDER BY min(place)")

    def with_ids(self, source: int, ids: list[str]) -> dict[str, list[Listing]]:
        """Return what is listed under each of some ids."""
        found: dict[str, list[Listing]] = {}
        for row in self._backend.rows(f"SELECT {_LISTED_COLUMNS} FROM mentions WHERE id IN ? ORDER BY place", ids):
            listing = _listing(source, row)
            found.setdefault(listing.id, []).append(listing)
        return found

    def overlap(self, source: int, sample_size: int) -> tuple[int, list[Change]]:
        """Count the ids, or else paths, that a source has too. Also return a sample of them, beside its listings."""
        sql = """
            SELECT place, coalesce(
                (SELECT min(key) FROM listings WHERE id = firsts.id AND id != '' AND +source = ? AND +state = ?),
                (SELECT min(key) FROM listings WHERE path = firsts.path AND id = '' AND +source = ? AND +state = ?)
            ) AS stored FROM (
                SELECT min(place) AS place, id, CASE WHEN id = '' THEN path END AS path FROM mentions GROUP BY 2, 3
            ) AS firsts"""
        packed = self._backend.integers(
            f"SELECT (place << 32) + stored AS n FROM ({sql}) AS paired WHERE stored IS NOT NULL",
            *(source, State.LISTED) * 2,
        )
        packed.sort()
        sample = {int(pair >> 32): int(pair & 0xFFFFFFFF) for pair in packed[:: 1 + len(packed) // sample_size]}
        rows = self._backend.rows(f"SELECT place, {_LISTED_COLUMNS} FROM mentions WHERE place IN ?", list(sample))
        stored = self._listings.get(list(sample.values()))
        return len(packed), [Change(_listing(source, row[1:]), stored[sample[row[0]]]) for row in rows]

    def count_items(self) -> int:
        """Count the distinct ids, and the paths that have none."""
        sql = """
            SELECT (SELECT count(DISTINCT id) FROM mentions
            WHERE id > '') + count(DISTINCT path) FROM mentions WHERE id = ''"""
        return int(self._backend.value(sql))

    def compare(self, source: int) -> int:
        """Find what differs from a source's stored listings, and return how many such changes there are."""
        self._source = source
        sql = """
            CREATE TEMP TABLE changed AS SELECT now.*, old.key AS stored FROM mentions AS now
            LEFT JOIN listings AS old
                ON old.path = now.path AND old.id = now.id AND +old.source = ? AND +old.state = ? AND NOT old.partial
            LEFT JOIN assets ON assets.key = old.asset
            WHERE old.key IS NULL OR old.recheck OR (now.stamp, now.name, now.words, now.sidecars, now.position)
                != (old.stamp, old.name, old.words, old.sidecars, old.position)
                OR (old.readable AND width IS NOT NULL AND embedded NOT LIKE ?)"""
        with self._backend.transaction(write=False):
            self._backend.execute("DROP TABLE IF EXISTS changed")
            self._backend.execute(sql, source, State.LISTED, CURRENT_PATTERN)
            self._backend.execute("CREATE UNIQUE INDEX changed_in_order ON changed (place)")
            self._backend.analyse("changed")
        count, known = self._backend.rows("SELECT count(*), count(stored) FROM changed")[0]
        self._matched = self.count - count + known
        return int(count)

    def vanished(self) -> list[int]:
        """Return the keys of the stored listings that the source no longer has."""
        listed = "FROM listings WHERE source = ? AND state = ?"
        if self._backend.value(f"SELECT count(*) {listed}", self._source, State.LISTED) == self._matched:
            return []
        sql = f"""
            SELECT key AS n {listed} AND NOT partial
            AND NOT EXISTS (SELECT 1 FROM mentions WHERE id = listings.id AND path = listings.path)"""
        return sorted(self._backend.integers(sql, self._source, State.LISTED).tolist())

    def vanished_within(self, scope: Scope) -> list[int]:
        """Do as `vanished` does, for a part of a folder."""
        sql = """
            SELECT key, path FROM listings WHERE path BETWEEN ? AND ? AND +source = ? AND +state = ? AND NOT partial
            AND NOT EXISTS (SELECT 1 FROM mentions WHERE id = listings.id AND path = listings.path)"""
        keys: set[int] = set()
        for folder in scope.folders | scope.trees:
            prefix = os.fsencode(os.path.join(folder, ""))
            below = self._backend.stream(sql, prefix, prefix + b"\xff", self._source, State.LISTED)
            is_deep = scope.has_tree(folder)
            keys.update(key for key, path in below if is_deep or os.sep.encode() not in path[len(prefix) :])
        return sorted(keys)

    def rewritten_files(self) -> list[tuple[int, int]]:
        """Return the place and the stored listing's key of each file without an id whose stamp has changed."""
        sql = """
            SELECT place, old.key FROM changed CROSS JOIN listings AS old
            WHERE changed.id = '' AND old.path = changed.path AND old.id = '' AND +old.source = ?
            AND +old.state != ? AND old.stamp != changed.stamp ORDER BY place"""
        return self._backend.rows(sql, self._source, State.GONE)

    def at(self, places: list[int]) -> dict[int, Listing]:
        """Return some of the changed listings."""
        rows = self._backend.rows(f"SELECT place, {_LISTED_COLUMNS} FROM changed WHERE place IN ?", places)
        return {row[0]: _listing(self._source, row[1:]) for row in rows}

    def postpone(self, places: list[int]) -> None:
        """Move some changes to the end."""
        last = self._backend.value("SELECT max(place) FROM mentions")
        self._backend.execute("UPDATE changed SET place = place + ? WHERE place IN ?", last, places)

    def changes(self, source: int) -> Iterator[Change]:
        """Yield the changes in the source's order, holding no cursor open between pages."""
        sql, last = f"SELECT place, stored, {_LISTED_COLUMNS} FROM changed WHERE place > ? ORDER BY place LIMIT ?", 0
        while page := self._backend.rows(sql, last, _PAGE):
            stored = self._listings.get([row[1] for row in page if row[1]])
            for row in page:
                yield Change(_listing(source, row[2:]), stored.get(row[1]))
            last = page[-1][0]

    def repeats_without_id(self) -> list[tuple[str, str]]:
        """Return the name and words of some changed pictures that several rows with fields describe, with no id."""
        return self._backend.rows(
            "SELECT name, words FROM changed WHERE id = '' AND words LIKE ? ORDER BY place LIMIT 1000", '%\n%"fields"%'
        )


def _row(place: int, entry: Entry) -> SqlRow:
    locator, name, stamp, given_id, description, sidecars = entry
    given_id = given_id and " ".join(given_id.split())
    words = description.dumps() if description else ""
    return (place, *locator_columns.to_columns(locator), given_id, printable(name), stamp, words, sidecars)


def _listing(source: int, row: SqlRow) -> Listing:
    given_id, name, stamp, words, sidecars, position = row[5:]
    return Listing(locator_columns.from_columns(*row[:5]), source, given_id, name, stamp, words, sidecars, position)
