"""Turns changed files into what the store needs, doing no work that was done before."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from crosslens.description import Description
from crosslens.encoders.framing import Framing
from crosslens.errors import ImageError, SourceError
from crosslens.ingest.encoding import Decoded, WithEncoding
from crosslens.locators import Locator
from crosslens.media.content import file_hash, picture_hash
from crosslens.records import Asset, Floats, Skipped, Unreachable
from crosslens.sources.places import image_at
from crosslens.sources.sidecars import read_sidecar
from crosslens.store import Store
from crosslens.store.spaces import Space
from crosslens.store.staging import Change
from crosslens.store.vectors import EncodedImage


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


def completed(results: Iterable[WithEncoding[Reading]]) -> list[Reading]:
    """Give each reading what the encoder made of its picture."""
    readings = []
    for reading, encoded in results:
        if encoded:
            reading.encoded, reading.used_encoder = encoded, True
        readings.append(reading)
    return readings


@dataclass(frozen=True)
class FileReader:
    """Reads files, in any thread, process or machine. With a `store`, it reuses what copies have in its `space`."""

    uploads: Path
    encoding: str = "utf-8"
    store: Store | None = None
    space: Space | None = None

    def __call__(self, framing: Framing, change: Change) -> tuple[Reading, Decoded | None]:
        """Read a file and its sidecars. Return its picture too, if that must be encoded."""
        reading = Reading(change)
        picture = self._read_picture(framing, reading)
        if change.listing.sidecars:
            self._read_sidecars(reading)
        return reading, picture

    def _read_picture(self, framing: Framing, reading: Reading) -> Decoded | None:
        listing, stored, is_repeat = reading.change
        if is_repeat or not listing.locator or not listing.stamp:
            return None
        if stored and stored.readable and stored.stamp == listing.stamp:
            reading.asset = stored.asset
            return None
        try:
            return self._read_file(framing, reading, listing.locator)
        except OSError as error:
            reading.is_unreachable = True
            reading.problems.append(Unreachable(listing.path, f"cannot be read: {error.strerror}"))
        except ImageError as error:
            reading.problems.append(Skipped(listing.path, str(error)))
        return None

    def _read_file(self, framing: Framing, reading: Reading, locator: Locator) -> Decoded | None:
        from crosslens.media.decode import decode

        image, stored = image_at(locator, self.uploads), reading.change.stored
        digest = file_hash(image)
        if stored and stored.asset and stored.asset.hash == digest:
            reading.asset = stored.asset
        elif self.store:
            reading.asset = self.store.assets.by_hash([digest]).get(digest)
        if reading.asset:
            return None
        picture = decode(image, at_least=framing.resize, name=locator.path)
        decoded = Decoded.of(framing(picture.image))
        reading.asset = Asset(
            digest, picture_hash(image) or digest, picture.width, picture.height, picture.description.dumps()
        )
        if self.store and self.space:
            reading.encoded = self.store.vectors(self.space).of_input(decoded.input_hash)
        return None if reading.encoded else decoded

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
