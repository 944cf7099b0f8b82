"""Brings the store up to date with a source. Any prefix of the commits is a sound collection."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from crosslens.encoders.base import Encoder
from crosslens.errors import EncoderError, MissingExtraError, SourceError
from crosslens.ingest.reading import FileReader, Reading
from crosslens.ingest.ready import VectorReader
from crosslens.ingest.scan import Scan
from crosslens.ingest.streaming import COMMIT_ROWS, in_commits
from crosslens.ingest.workers import TEXTS_PER_IMAGE, Workers, encode_texts
from crosslens.ingest.writing import Writer
from crosslens.progress import Advance, Progress
from crosslens.records import EncoderSpec, Skipped, printable
from crosslens.sources import list_source
from crosslens.sources.places import file_hash, image_at
from crosslens.sources.vectors import Shards, holds_vectors
from crosslens.store.database import Database
from crosslens.store.sources import Source, save_source
from crosslens.store.vectors import Vectors, stored_encoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexReport:
    """What one run did. `encoded` counts the images that went through the encoder."""

    source: str
    added: int
    updated: int
    renamed: int
    removed: int
    unchanged: int
    encoded: int
    skipped: list[Skipped]


@dataclass(frozen=True)
class Indexer:
    """The encoder is loaded only when there is something to encode."""

    database: Database
    spec: EncoderSpec
    workers: Workers
    progress: Progress
    after_commit: Callable[[], object]

    def run(self, source: Source) -> IndexReport:
        """Index a source: images first, so that they can be searched while the captions are encoded."""
        database = self.database
        scan = self._scan(source)
        shards = Shards(source.location) if holds_vectors(source.location) else None
        encoder = self._encoder_for(shards) if shards else None
        loaded = encoder if shards or stored_encoder(database) else self.workers.encoder()
        vectors = Vectors(database, stored_encoder(database) or (loaded.spec if loaded else self.spec))
        with database.transaction():
            save_source(database, source)
            database.execute("DELETE FROM skipped WHERE source = ?", source.key)
            writer = Writer(database, vectors, source.key)
            writer.skip(scan.skipped)
        vanished = scan.vanished(source.key)
        for start in range(0, len(vanished), COMMIT_ROWS):
            with database.transaction():
                for key, path in vanished[start : start + COMMIT_ROWS]:
                    writer.retire(key, path)
        if changed := scan.compare(source.key):
            self._make_way(scan, writer)
            if not shards:
                self.workers.encoder().prepare()
            with self.progress("Indexing images", changed) as advance:
                for readings in self._read(scan, changed, shards, vectors, source, advance):
                    with database.transaction():
                        writer.write(readings)
                    self.after_commit()
        if encoder or not shards:
            self.encode_captions(vectors)
        counts = writer.counts
        skipped = [
            Skipped(*row) for row in database.execute("SELECT path, reason FROM skipped WHERE source = ?", source.key)
        ]
        removed = max(counts["removed"] - counts["renamed"], 0)
        return IndexReport(
            printable(source.location),
            *(counts["added"], counts["updated"], counts["renamed"], removed),
            unchanged=scan.file_count - changed,
            encoded=counts["encoded"],
            skipped=skipped,
        )

    def _scan(self, source: Source) -> Scan:
        found = list_source(source.location, source.options, collection=self.database.folder, mounts=source.mounts)
        with self.progress("Listing", None) as advance:
            scan = Scan(self.database, found, advance)
        if scan.file_count:
            return scan
        kept = " Nothing was removed; `crosslens remove` forgets a source." if source.key else ""
        if not scan.skipped:
            raise SourceError(
                f"There are no images in {source.location}. Check the path, and that it is mounted.{kept}"
            )
        first = scan.skipped[0]
        raise SourceError(
            f"No image of {source.location} was found ({first.path}, {first.reason}). "
            f"Check that they are mounted, or give a table's image folder with --images.{kept}"
        )

    def _read(
        self, scan: Scan, count: int, shards: Shards | None, vectors: Vectors, source: Source, advance: Advance
    ) -> Iterator[list[Reading]]:
        if shards:
            return in_commits(VectorReader(shards), scan.changes(), VectorReader.batch_size, advance)
        store = (self.database, vectors) if self.workers.see_the_store else None
        reader = FileReader(store, bool(vectors.width("regions")), source.options.encoding)
        return self.workers.run(reader, scan.changes(), count, advance)

    def _encoder_for(self, shards: Shards) -> Encoder | None:
        """Check ready vectors against the encoder that is said to have made them, if it can be loaded."""
        width, encoder = Vectors(self.database, self.spec).width("image"), None
        try:
            if not (loaded := self.workers.encoder()).spec.aligned:
                raise SourceError("Ready vectors must come from one model for images and texts, not from a pair.")
            width, encoder = width or loaded.encode_texts([""]).shape[1], loaded
        except (EncoderError, MissingExtraError) as error:
            log.warning("This collection will answer vector queries only, as its encoder cannot be loaded: %s", error)
        if width and width != shards.width:
            raise SourceError(
                f"These vectors have {shards.width} numbers and {self.spec.name}'s have {width}. Check --encoder."
            )
        return encoder

    def _make_way(self, scan: Scan, writer: Writer) -> None:
        """Let files and ids change places: a.jpg may now hold b.jpg's picture, and row 1 may have row 2's id."""
        if renumbered := scan.renumbered():
            with self.database.transaction():
                # The blank stamp makes the next run finish this, even if the table has been changed back by then.
                sql = "UPDATE items SET id = '#' || key || ' ' || id, stamp = '' WHERE key = ?"
                self.database.execute_many(sql, zip(renumbered))
        if touched := scan.touched():
            with self.progress("Checking touched files", len(touched)) as advance:
                for place, key, path, stamp, stored_hash in touched:
                    with suppress(OSError):  # reported when the file is read
                        if (digest := file_hash(image_at(os.fsdecode(path), stamp))) != stored_hash:
                            writer.note_overwritten(key)
                            if not self.database.value("SELECT 1 FROM items WHERE file_hash = ?", digest):
                                scan.postpone(place)  # an edit, unless its old picture turns up elsewhere first
                    advance(1)

    def encode_captions(self, vectors: Vectors) -> None:
        """Encode each distinct caption that has no vector yet."""
        database = self.database
        if not (count := database.value("SELECT count(DISTINCT hash) FROM captions WHERE NOT encoded")):
            return

        def pending() -> Iterator[tuple[bytes, str]]:
            sql, last = (
                "SELECT hash, text FROM captions WHERE NOT encoded AND hash > ? GROUP BY hash LIMIT 1024",
                b"",
            )
            while page := database.execute(sql, last).fetchall():
                yield from page
                last = page[-1][0]

        with self.progress("Encoding captions", count) as advance:
            for encoded in self.workers.run(encode_texts, pending(), count, advance, per_image=TEXTS_PER_IMAGE):
                with database.transaction():
                    vectors.add("text", encoded)
                    sql = "UPDATE captions SET encoded = 1 WHERE hash = ? AND NOT encoded"
                    database.execute_many(sql, ((digest,) for digest, _ in encoded))
                self.after_commit()
