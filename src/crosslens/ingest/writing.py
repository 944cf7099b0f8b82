"""Decides which item each file is, and records it."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable

from crosslens.ingest.reading import Reading
from crosslens.ingest.scan import Change, Content
from crosslens.records import Skipped, Unreachable, printable
from crosslens.sources.places import container, in_s3, may_exist
from crosslens.sources.stamps import has_neighbours
from crosslens.store.database import Database
from crosslens.store.items import DELETED_BY_HAND, hide, publish
from crosslens.store.vectors import Vectors


class Writer:
    """Writes one source's changes. The caller holds the transaction."""

    def __init__(self, database: Database, vectors: Vectors, source: int) -> None:
        self._database, self._vectors, self._source = database, vectors, source
        self._overwritten: dict[bytes, list[int]] = defaultdict(list)
        self.counts: Counter[str] = Counter()

    def note_overwritten(self, key: int) -> None:
        """Note that an item's file has other bytes now, so that its picture may turn up under another name."""
        self._overwritten[self._database.value("SELECT pixel_hash FROM items WHERE key = ?", key)].append(key)

    def skip(self, problems: Iterable[Skipped]) -> None:
        """List files as skipped."""
        rows = ((self._source, printable(skip.path), printable(skip.reason)) for skip in problems)
        self._database.execute_many("INSERT INTO skipped VALUES (?, ?, ?)", rows)

    def retire(self, key: int, path: bytes) -> None:
        """Record that the source no longer lists an item. It stays only if another does and the file exists."""
        self._database.execute("UPDATE listings SET listed = 0 WHERE item = ? AND source = ?", key, self._source)
        stamp = self._database.value("SELECT stamp FROM items WHERE key = ?", key)
        if may_exist(container(os.fsdecode(path), stamp)):
            publish(self._database, self._vectors, key)
        else:
            hide(self._database, key)
        self.counts["removed"] += 1

    def write(self, readings: list[Reading]) -> None:
        """Record a batch of files."""
        new = [(one.content.pixel_hash, one.views) for one in readings if one.content and one.views is not None]
        self._vectors.add_views(new)
        self._vectors.add("text", (one.caption_vector for one in readings if one.caption_vector))
        self.counts["encoded"] += sum(
            one.views is not None for one in readings if one.content and one.content.file_hash
        )
        for reading in readings:
            if reading.content:
                self._record(reading, reading.content)
            elif not isinstance(reading.problems[0], Unreachable):
                self._record_damage(reading.change)
        self.skip(problem for reading in readings for problem in reading.problems)

    def _record_damage(self, change: Change) -> None:
        if key := self._database.value("SELECT key FROM items WHERE path = ? AND present", change.path):
            hide(self._database, key)
            self.counts["removed"] += 1

    def _record(self, reading: Reading, content: Content) -> None:
        change = reading.change
        key, outcome = self._identify(change, content)
        self.counts[outcome] += 1
        columns = ", ".join(("path", "stamp", *Content._fields))
        values = (change.path, change.stamp, *content)
        if key:
            self._database.execute(f"UPDATE items SET ({columns}) = (?, ?, ?, ?, ?, ?, ?) WHERE key = ?", *values, key)
        else:
            key = self._database.execute(
                f"INSERT INTO items ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", *values
            ).lastrowid
            assert key
        sidecars, beside = change.sidecars, reading.sidecar_words
        if reading.problems:  # an unreadable sidecar keeps its old words, and is tried again next time
            sql = "SELECT sidecar_words FROM listings WHERE item = ? AND source = ?"
            sidecars, beside = "", self._database.value(sql, key, self._source) or beside
        listing = (key, self._source, change.name, change.ids, change.words, sidecars, beside)
        self._database.execute("INSERT OR REPLACE INTO listings VALUES (?, ?, 1, ?, ?, ?, ?, ?)", *listing)
        publish(self._database, self._vectors, key)

    def _identify(self, change: Change, content: Content) -> tuple[int | None, str]:
        """Find the file's item: by its picture first, so that labels follow a rename, then by its path or id."""
        database = self._database
        sql = "SELECT key, present, pixel_hash, embedded FROM items WHERE path = ?"
        here, present, pixel_hash, embedded = database.execute(sql, change.path).fetchone() or (0, False, b"", "")
        if here in self._overwritten.get(pixel_hash, ()):
            self._overwritten[pixel_hash].remove(here)
        if pixel_hash == content.pixel_hash:
            return here, "updated" if present else "added"
        moved = self._moved_here(change, content)
        if here and not moved:
            # A file that went and came back changed is the same photo only if something says so: cameras reuse names.
            was_damaged = database.value("SELECT 1 FROM listings WHERE item = ? AND listed", here)
            if present or was_damaged or embedded == content.embedded != "{}":
                return here, "updated" if present else "added"
        if here:
            self._detach(here)
        if moved:
            return moved, "renamed"
        sql = """
            SELECT item FROM listings INDEXED BY unlisted_by_id JOIN items ON key = item
            WHERE source = ? AND ids = ? AND NOT listed AND NOT present"""
        return database.value(sql, self._source, change.ids) if change.ids else None, "added"

    def _detach(self, key: int) -> None:
        hide(self._database, key)
        self._database.execute("UPDATE items SET path = NULL WHERE key = ?", key)
        self._database.execute("UPDATE listings SET listed = 0 WHERE item = ?", key)

    def _moved_here(self, change: Change, content: Content) -> int | None:
        if waiting := self._overwritten.get(content.pixel_hash):
            return waiting.pop(0)
        # Two products with one placeholder picture are still two products.
        sql = f"""
            SELECT key FROM items WHERE pixel_hash = ? AND present = 0 AND NOT {DELETED_BY_HAND}
            AND NOT EXISTS (SELECT 1 FROM listings WHERE item = key AND source = ? AND ids != ?)"""
        if key := self._database.value(sql, content.pixel_hash, self._source, change.ids):
            return int(key)
        sql = "SELECT key, path, stamp FROM items WHERE file_hash = ? AND present LIMIT 8"
        for key, path, stamp in self._database.execute(sql, content.file_hash).fetchall():
            # Moving a whole folder leaves its files' stamps alone; a copy of an unplugged drive has new ones.
            holder = container(os.fsdecode(path), stamp)
            gone = not in_s3(holder) and not os.path.lexists(holder)
            if gone and (stamp == change.stamp or has_neighbours(holder)):
                self._detach(key)
                return int(key)
        return None
