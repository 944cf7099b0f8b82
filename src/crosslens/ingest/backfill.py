"""Encodes images that are indexed already, for a kind of vector that they lack. It resumes where it stopped."""

import logging
import os
import time
from collections.abc import Iterator

from crosslens.encoders.base import Encoder
from crosslens.errors import ImageError
from crosslens.images.decode import decode
from crosslens.ingest.streaming import in_commits
from crosslens.progress import Progress
from crosslens.records import Floats
from crosslens.store.database import Database
from crosslens.store.vectors import Kind, Vectors

log = logging.getLogger(__name__)

_LACKING = """
    FROM items WHERE present AND file_hash IS NOT NULL AND key > ?
    AND NOT EXISTS (SELECT 1 FROM vectors WHERE hash = pixel_hash AND kind = ? AND encoder = ?)"""
_TRIAL = 16
Job = tuple[int, bytes, bytes]


def backfill(database: Database, vectors: Vectors, encoder: Encoder, kind: Kind, progress: Progress) -> int:
    """Store `image` vectors or `regions` for every item without them. Return how many files could not be read."""

    def pending() -> Iterator[Job]:
        last = 0
        while page := database.execute(
            f"SELECT key, pixel_hash, path {_LACKING} ORDER BY key LIMIT 1024", last, kind, vectors.tag
        ).fetchall():
            yield from page
            last = page[-1][0]

    def encode(jobs: list[Job]) -> list[tuple[Job, Floats | None]]:
        pixels = {}
        for job in jobs:
            try:
                pixels[job] = encoder.preprocess(decode(os.fsdecode(job[2]), at_least=encoder.resolution).image)
            except (OSError, ImageError):
                continue
        batch = list(pixels.values())
        encoded: dict[Job, Floats] = {}
        if batch:
            rows = encoder.encode_regions(batch)[:, 1:] if kind == "regions" else encoder.encode_pixels(batch)
            encoded.update(zip(pixels, rows, strict=True))
        return [(job, encoded[job].ravel() if job in encoded else None) for job in jobs]

    if not (count := database.value(f"SELECT count(*) {_LACKING}", 0, kind, vectors.tag)):
        return 0
    trial = [job for job, _ in zip(pending(), range(_TRIAL), strict=False)]
    encode(trial[:1])
    start = time.monotonic()
    list(in_commits(encode, trial, encoder.batch_size, int))
    minutes = (time.monotonic() - start) / len(trial) * count / 60
    log.info(
        "Encoding %s images again takes about %.0f min. If it is stopped, it resumes.", f"{count:,}", max(minutes, 1)
    )
    unreadable = 0
    with progress("Encoding images again", count) as advance:
        for results in in_commits(encode, pending(), encoder.batch_size, advance):
            done = [(job, vector) for job, vector in results if vector is not None]
            unreadable += len(results) - len(done)
            with database.transaction():
                vectors.add(kind, ((digest, vector) for (_, digest, _), vector in done))
                database.execute_many(
                    "INSERT INTO changes (kind, key) VALUES ('items', ?)", ((key,) for (key, _, _), _ in done)
                )
    return unreadable
