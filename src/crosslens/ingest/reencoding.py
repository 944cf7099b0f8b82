"""Gives more vectors to what is indexed already: regions, or those of a tuned encoder. It resumes where it stopped."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from crosslens.encoders.base import Encoder, Pixels
from crosslens.errors import ImageError
from crosslens.index.mirror import latest_revision
from crosslens.ingest.streaming import batched
from crosslens.ingest.workers import TEXTS_PER_IMAGE, Workers, encode_texts
from crosslens.media.decode import decode
from crosslens.progress import Progress
from crosslens.records import Floats, Integers
from crosslens.sources.places import file_hash, image_at
from crosslens.store.database import Database
from crosslens.store.vectors import Kind, Vectors, content_hash

log = logging.getLogger(__name__)

_TRIAL = 16
Job = tuple[bytes, bytes, str, bytes | None]
JOB_COLUMNS = "pixel_hash, path, stamp, file_hash"


def pixels_of(encoder: Encoder, job: Job) -> Pixels:
    """Read an item's image again, unless its file now holds another. Raises `OSError` or `ImageError`."""
    pixel_hash, path, stamp, stored_hash = job
    image = image_at(os.fsdecode(path), stamp)
    pixels = encoder.preprocess(decode(image, at_least=encoder.resolution, name=os.fsdecode(path)).image)
    if content_hash(pixels.tobytes()) != pixel_hash and file_hash(image) != stored_hash:
        raise ImageError("it has changed since it was indexed")
    return pixels


def _encode(regions: bool, encoder: Encoder, jobs: list[Job]) -> list[tuple[bytes, Floats | None]]:
    pixels = {}
    for job in jobs:
        with suppress(OSError, ImageError):
            pixels[job[0]] = pixels_of(encoder, job)
    views = (
        dict(zip(pixels, encoder.encode_views(list(pixels.values()), regions=regions), strict=True)) if pixels else {}
    )
    return [(digest, views.get(digest)) for digest, *_ in jobs]


@dataclass(frozen=True)
class Reencoder:
    """`vectors` and the workers' encoder belong together."""

    database: Database
    vectors: Vectors
    workers: Workers
    progress: Progress

    def fill_in_regions(self) -> None:
        """Encode every item that lacks regions again, having said how long that takes."""
        if not len(keys := self._lacking("items", "regions", 0)):
            return
        trial, encoder = list(self._rows("items", keys[:_TRIAL])), self.workers.encoder()
        _encode(True, encoder, trial[:1])
        start = time.monotonic()
        list(self.workers.run(partial(_encode, True), trial, len(trial), int))
        minutes = max((time.monotonic() - start) / len(trial) * len(keys) / 60, 1)
        log.info(
            "Encoding the regions of %s images takes about %.0f min. If it is stopped, it resumes.",
            f"{len(keys):,}",
            minutes,
        )
        self._images(keys, regions=True)

    def catch_up(self, *, retry: bool = False) -> int:
        """Encode what has changed since a tuned encoder last looked or, to `retry`, all that it lacks.

        Return the number of images that could not be read.
        """
        database, vectors = self.database, self.vectors
        since, (now, _) = 0 if retry else vectors.caught_up, latest_revision(database)
        unread = 0
        if vectors.tuning.image and len(keys := self._lacking("items", "image", since)):
            unread = self._images(keys, regions=bool(vectors.width("regions")))
        if vectors.tuning.text and len(keys := self._lacking("captions", "text", since)):
            self._captions(keys)
            # Another process may have cached these rows while they had no vectors.
            sql = "SELECT DISTINCT kind, key FROM changes WHERE revision > ? AND kind = 'captions'"
            database.execute(f"INSERT INTO changes (kind, key) {sql}", vectors.caught_up)
        vectors.caught_up = now
        return unread

    def _lacking(self, table: str, kind: Kind, since: int) -> Integers:
        digest, wanted = ("pixel_hash", "present") if table == "items" else ("hash", "encoded")
        wanted += " AND file_hash NOT NULL" * (kind == "regions")  # ready vectors do without
        sql = f"""
            SELECT min(key) AS n FROM {table} WHERE {wanted}
            AND key IN (SELECT key FROM changes WHERE revision > ? AND kind = ?)
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.hash = {table}.{digest} AND kind = ? AND encoder = ?)
            GROUP BY +{digest} ORDER BY n"""
        return self.database.integers(sql, since, table, kind, self.vectors.tag_of(kind))

    def _rows(self, table: str, keys: Integers) -> Iterator[Any]:
        columns = JOB_COLUMNS if table == "items" else "hash, text"
        sql = f"SELECT {columns} FROM {table} WHERE key IN (SELECT value FROM json_each(?))"
        for page in batched(keys.tolist(), 1024):
            yield from self.database.execute(sql, json.dumps(page)).fetchall()

    def _images(self, keys: Integers, *, regions: bool) -> int:
        unread = 0
        with self.progress("Encoding regions" if regions else "Encoding images again", len(keys)) as advance:
            for results in self.workers.run(partial(_encode, regions), self._rows("items", keys), len(keys), advance):
                done = [(digest, views) for digest, views in results if views is not None]
                unread += len(results) - len(done)
                with self.database.transaction():
                    self.vectors.add_views(done)
                    sql = "INSERT INTO changes (kind, key) SELECT 'items', key FROM items WHERE pixel_hash = ?"
                    self.database.execute_many(sql, ((digest,) for digest, _ in done))
        return unread

    def _captions(self, keys: Integers) -> None:
        with self.progress("Encoding captions again", len(keys)) as advance:
            jobs = self._rows("captions", keys)
            for encoded in self.workers.run(encode_texts, jobs, len(keys), advance, per_image=TEXTS_PER_IMAGE):
                with self.database.transaction():
                    self.vectors.add("text", encoded)
