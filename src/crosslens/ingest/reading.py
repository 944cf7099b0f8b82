"""Turns changed files into what the store needs, doing no work that was done before."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from crosslens.encoders.base import Encoder, Pixels
from crosslens.errors import ImageError, SourceError
from crosslens.ingest.scan import Change, Content
from crosslens.media.decode import decode
from crosslens.records import Description, Floats, Skipped, Unreachable
from crosslens.sources.places import file_hash, image_at
from crosslens.sources.sidecars import read_sidecar
from crosslens.store.database import Database
from crosslens.store.vectors import Vectors, content_hash


@dataclass
class Reading:
    """The outcome for one change. There is no `content` if the file was skipped, and `views` only if they are new."""

    change: Change
    content: Content | None = None
    views: Floats | None = None
    caption_vector: tuple[bytes, Floats] | None = None
    sidecar_words: str | None = None
    problems: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class FileReader:
    """Reads batches of files, in any thread or on any machine. With a `store`, it reuses what copies have there."""

    store: tuple[Database, Vectors] | None
    regions: bool
    encoding: str

    def __call__(self, encoder: Encoder, changes: Sequence[Change]) -> list[Reading]:
        """Read each file, and encode the pixels that are new in one batch."""
        readings = [Reading(change) for change in changes]
        if new := [(reading, pixels) for reading in readings if (pixels := self._read(encoder, reading)) is not None]:
            encoded = encoder.encode_views([pixels for _, pixels in new], regions=self.regions)
            for (reading, _), views in zip(new, encoded, strict=True):
                reading.views = views
        return readings

    def _read(self, encoder: Encoder, reading: Reading) -> Pixels | None:
        change, path = reading.change, os.fsdecode(reading.change.path)
        try:
            reading.content, pixels = self._content(encoder, change)
        except OSError as error:
            reading.problems.append(Unreachable(path, f"cannot be read: {error.strerror}"))
            return None
        except ImageError as error:
            reading.problems.append(Skipped(path, str(error)))
            return None
        if change.sidecars:
            self._read_sidecars(reading, change.sidecars)
        return pixels

    def _content(self, encoder: Encoder, change: Change) -> tuple[Content, Pixels | None]:
        if change.stored and change.stamp == change.stored_stamp:
            return change.stored, None
        image = image_at(path := os.fsdecode(change.path), change.stamp)
        digest, sql = file_hash(image), f"SELECT {', '.join(Content._fields)} FROM items WHERE file_hash = ?"
        if change.stored and digest == change.stored.file_hash:
            return change.stored, None
        if self.store and (known := self.store[0].execute(sql, digest).fetchone()):
            return Content(*known), None
        picture = decode(image, at_least=encoder.resolution, name=path)
        pixels = encoder.preprocess(picture.image)
        content = Content(
            digest, content_hash(pixels.tobytes()), picture.width, picture.height, picture.description.dumps()
        )
        return content, None if self.store and self.store[1].has("image", content.pixel_hash) else pixels

    def _read_sidecars(self, reading: Reading, stamped: str) -> None:
        parts = []
        for path in (path for line in stamped.split("\n") for path, _ in json.loads(line)):
            try:
                parts.append(read_sidecar(path, self.encoding))
            except SourceError as error:
                reading.problems.append(Unreachable(path, str(error)))
        reading.sidecar_words = Description.joined(parts).dumps()
