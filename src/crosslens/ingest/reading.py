"""Turns changed files into what the store needs, doing no work that was done before."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crosslens.description import Description
from crosslens.encoders.base import Encoder, Pixels
from crosslens.errors import ImageError, SourceError
from crosslens.ingest.encoding import Wanted, encode_pictures, input_hash
from crosslens.locators import Locator
from crosslens.media.content import file_hash, picture_hash
from crosslens.records import Asset, Floats, Skipped, Unreachable
from crosslens.sources.places import image_at
from crosslens.sources.sidecars import read_sidecar
from crosslens.store import Store
from crosslens.store.staging import Change
from crosslens.store.vectors import EncodedImage, Vectors


@dataclass(slots=True)
class Reading:
    """The outcome for one change. There is no `asset` if it names no file, or its file could not be read."""

    change: Change
    asset: Asset | None = None
    encoded: EncodedImage | None = None
    """Only for an asset that may be new."""
    used_encoder: bool = False
    caption_vector: tuple[bytes, Floats] | None = None
    is_unreachable: bool = False
    """The file may well be as it was."""
    sidecars_failed: bool = False
    problems: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class FileReader:
    """Reads batches of files, in any thread or on any machine. With a `store`, it reuses what copies have there."""

    uploads: Path
    wanted: Wanted
    encoding: str = "utf-8"
    store: Store | None = None
    vectors: Vectors | None = None

    def __call__(self, encoder: Encoder, changes: Sequence[Change]) -> list[Reading]:
        """Read each file, and encode the pixels that are new in one batch."""
        readings = [Reading(change) for change in changes]
        waiting = []
        for reading in readings:
            pixels = self._read_picture(encoder, reading)
            if pixels is not None:
                waiting.append((reading, pixels))
            if reading.change.listing.sidecars:
                self._read_sidecars(reading)
        if waiting:
            encoded = encode_pictures(encoder, [pixels for _, pixels in waiting], self.wanted)
            for (reading, _), one in zip(waiting, encoded, strict=True):
                reading.encoded, reading.used_encoder = one, True
        return readings

    def _read_picture(self, encoder: Encoder, reading: Reading) -> Pixels | None:
        """Find the reading's asset, and return its pixels if they must be encoded."""
        listing, stored, is_repeat = reading.change
        if is_repeat or not listing.locator or not listing.stamp:
            return None
        if stored and stored.readable and stored.stamp == listing.stamp:
            reading.asset = stored.asset
            return None
        try:
            return self._read_file(encoder, reading, listing.locator)
        except OSError as error:
            reading.is_unreachable = True
            reading.problems.append(Unreachable(listing.path, f"cannot be read: {error.strerror}"))
        except ImageError as error:
            reading.problems.append(Skipped(listing.path, str(error)))
        return None

    def _read_file(self, encoder: Encoder, reading: Reading, locator: Locator) -> Pixels | None:
        from crosslens.media.decode import decode

        image, stored = image_at(locator, self.uploads), reading.change.stored
        digest = file_hash(image)
        if stored and stored.asset and stored.asset.hash == digest:
            reading.asset = stored.asset
        elif self.store:
            reading.asset = self.store.assets.by_hash([digest]).get(digest)
        if reading.asset:
            return None
        picture = decode(image, at_least=encoder.resolution, name=locator.path)
        pixels = encoder.preprocess(picture.image)
        reading.asset = Asset(
            digest, picture_hash(image) or digest, picture.width, picture.height, picture.description.dumps()
        )
        reading.encoded = self.vectors.of_input(input_hash(pixels)) if self.vectors else None
        return None if reading.encoded else pixels

    def _read_sidecars(self, reading: Reading) -> None:
        listing, parts = reading.change.listing, []
        for line in listing.sidecars.split("\n"):
            for path, _ in json.loads(line):
                try:
                    parts.append(read_sidecar(path, self.encoding))
                except SourceError as error:
                    reading.sidecars_failed = True
                    reading.problems.append(Unreachable(path, str(error)))
        listing.sidecar_words = Description.joined(parts).dumps()
