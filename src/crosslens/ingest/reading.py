"""Turns changed files into what the store needs, doing no work that was done before."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from crosslens.encoders.base import Encoder, Pixels
from crosslens.errors import ImageError, SourceError
from crosslens.images.decode import decode
from crosslens.ingest.scan import Change
from crosslens.records import Description, Floats, Skipped, Unreachable
from crosslens.sources.sidecars import read_sidecar
from crosslens.store.database import Database
from crosslens.store.vectors import Vectors, content_hash


class Content(NamedTuple):
    """What a file holds. Vectors hang on the hash of the pixels, which editing its keywords leaves alone."""

    file_hash: bytes | None
    pixel_hash: bytes
    width: int | None
    height: int | None
    embedded: str


@dataclass
class Reading:
    """The outcome for one change. There is no `content` if the file was skipped, and a `vector` only if it is new."""

    change: Change
    content: Content | None = None
    vector: Floats | None = None
    regions: Floats | None = None
    caption_vector: tuple[bytes, Floats] | None = None
    sidecar_words: str | None = None
    problems: list[Skipped] = field(default_factory=list)


def file_hash(path: bytes) -> bytes:
    """Name a file's bytes."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]


class FileReader:
    """Reads batches of files. Several threads may share one, so that decoding overlaps encoding."""

    def __init__(self, database: Database, vectors: Vectors, encoder: Encoder, *, encoding: str) -> None:
        self._database, self._vectors, self._encoder, self._encoding = database, vectors, encoder, encoding
        self._regions = bool(vectors.width("regions"))
        self.batch_size = encoder.batch_size

    def __call__(self, changes: Sequence[Change]) -> list[Reading]:
        """Read each file, and encode the pixels that are new in one batch."""
        readings = [Reading(change) for change in changes]
        new = [(reading, pixels) for reading in readings if (pixels := self._read(reading)) is not None]
        if new:
            batch = [pixels for _, pixels in new]
            encoded = (
                self._encoder.encode_regions(batch) if self._regions else self._encoder.encode_pixels(batch)[:, None]
            )
            for (reading, _), views in zip(new, encoded, strict=True):
                reading.vector, reading.regions = views[0], views[1:].ravel() if self._regions else None
        return readings

    def _read(self, reading: Reading) -> Pixels | None:
        change, path = reading.change, os.fsdecode(reading.change.path)
        try:
            unchanged = change.stored_hash if change.stamp == change.stored_stamp else None
            reading.content, pixels = self._content(path, unchanged or file_hash(change.path))
        except OSError as error:
            reading.problems.append(Unreachable(path, f"cannot be read: {error.strerror}"))
            return None
        except ImageError as error:
            reading.problems.append(Skipped(path, str(error)))
            return None
        if change.sidecars:
            self._read_sidecars(reading, change.sidecars)
        return pixels

    def _content(self, path: str, digest: bytes) -> tuple[Content, Pixels | None]:
        sql = f"SELECT {', '.join(Content._fields)} FROM items WHERE file_hash = ?"
        if known := self._database.execute(sql, digest).fetchone():
            return Content(*known), None
        picture = decode(path, at_least=self._encoder.resolution)
        pixels = self._encoder.preprocess(picture.image)
        content = Content(
            digest, content_hash(pixels.tobytes()), picture.width, picture.height, picture.description.dumps()
        )
        return content, None if self._vectors.has("image", content.pixel_hash) else pixels

    def _read_sidecars(self, reading: Reading, stamped: str) -> None:
        parts = []
        for path in (path for line in stamped.split("\n") for path, _ in json.loads(line)):
            try:
                parts.append(read_sidecar(Path(path), self._encoding))
            except SourceError as error:
                reading.problems.append(Unreachable(path, str(error)))
        reading.sidecar_words = Description.joined(parts).dumps()
