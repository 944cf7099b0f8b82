"""Gives region vectors to images that are indexed already. It resumes where it stopped."""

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
from crosslens.store.vectors import Vectors

log = logging.getLogger(__name__)

_LACKING = """
    FROM items WHERE present AND file_hash IS NOT NULL AND key > ?
    AND NOT EXISTS (SELECT 1 FROM vectors WHERE hash = pixel_hash AND kind = 'regions' AND encoder = ?)"""
_TRIAL = 16
Job = tuple[int, bytes, bytes]


def fill_in_regions(database: Database, vectors: Vectors, encoder: Encoder, progress: Progress) -> None:
    """Encode every item that lacks regions again, having said how long that takes. Unreadable files are passed over."""

    def pending() -> Iterator[Job]:
        last = 0
        while page := database.execute(
            f"SELECT key, pixel_hash, path {_LACKING} ORDER BY key LIMIT 1024", last, vectors.tag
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
            rows = encoder.encode_regions(batch)[:, 1:]
            encoded.update(zip(pixels, rows, strict=True))
        return [(job, encoded[job].ravel() if job in encoded else None) for job in jobs]

    if not (count := database.value(f"SELECT count(*) {_LACKING}", 0, vectors.tag)):
        return
    trial = [job for job, _ in zip(pending(), range(_TRIAL), strict=False)]
    encode(trial[:1])
    start = time.monotonic()
    list(in_commits(encode, trial, encoder.batch_size, int))
    minutes = (time.monotonic() - start) / len(trial) * count / 60
    log.info(
        "Encoding the regions of %s images takes about %.0f min. If it is stopped, it resumes.",
        f"{count:,}",
        max(minutes, 1),
    )
    with progress("Encoding regions", count) as advance:
        for results in in_commits(encode, pending(), encoder.batch_size, advance):
            done = [(job, vector) for job, vector in results if vector is not None]
            with database.transaction():
                vectors.add("regions", ((digest, vector) for (_, digest, _), vector in done))
                database.execute_many(
                    "INSERT INTO changes (kind, key) VALUES ('items', ?)", ((key,) for (key, _, _), _ in done)
                )
