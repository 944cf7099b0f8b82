"""Turns changed files into what the store needs, doing no work that was done before."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from crosslens.encoders.framing import Framing
from crosslens.errors import ImageError, SourceError
from crosslens.ingest.encoding import Decoded, WithEncoding
from crosslens.locators import Locator, ReadKept
from crosslens.media.content import file_hash, picture_hash
from crosslens.media.metadata import Metadata, is_current
from crosslens.records import Asset, Floats, Skipped, Unreachable
from crosslens.sources.places import content_at
from crosslens.sources.sidecars import read_sidecar, stamps_in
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
    moments: list[tuple[float, EncodedImage]] = field(default_factory=list)
    """Those of a video that may be new."""
    used_encoder: bool = False
    caption_vector: tuple[bytes, Floats] | None = None
    is_unreachable: bool = False
    """The file may well be as it was."""
    sidecars_failed: bool = False
    is_partial: bool = False
    """Only a part of the video could be read, which each run says again."""
    problems: list[Skipped] = field(default_factory=list)


type Decode[Picture] = Callable[[Reading, str | bytes, bytes], Picture | None]
"""Gives a reading its asset, from a file's path or bytes, and its hash."""


def completed(results: Iterable[WithEncoding[Reading]]) -> list[Reading]:
    """Give each reading what the encoder made of its picture."""
    readings = []
    for reading, encoded in results:
        if encoded:
            reading.encoded, reading.used_encoder = encoded, True
        readings.append(reading)
    return readings


def crashed(change: Change) -> Reading:
    """Return the outcome for a file that no worker survives. It may have lacked memory, so the item stays as it was."""
    problem = Unreachable(change.listing.path, "it crashed a worker again and again; the next run tries it once more")
    return Reading(change, is_unreachable=True, sidecars_failed=True, problems=[problem])


@dataclass(frozen=True)
class FileReader:
    """Reads files, in any thread, process or machine. With a `store`, it reuses what copies have in its `space`."""

    kept: ReadKept
    encoding: str = "utf-8"
    store: Store | None = None
    space: Space | None = None

    def __call__(self, framing: Framing, change: Change) -> tuple[Reading, Decoded | None]:
        """Read a file and its sidecars. Return its picture too, if that must be encoded."""
        return self.read(change, partial(self._decode_image, framing))

    def read[Picture](self, change: Change, decode: Decode[Picture]) -> tuple[Reading, Picture | None]:
        """Read a file and its sidecars, calling `decode` only if its content is new."""
        reading, picture, path = Reading(change), None, change.listing.path
        try:
            picture = self._read_file(reading, decode)
        except OSError as error:
            reading.is_unreachable = True
            reading.problems.append(Unreachable(path, f"cannot be read: {error.strerror}"))
        except ImageError as error:
            reading.problems.append(Skipped(path, str(error)))
        if change.listing.sidecars:
            self._read_sidecars(reading)
        return reading, picture

    def _read_file[Picture](self, reading: Reading, decode: Decode[Picture]) -> Picture | None:
        listing, stored, is_repeat = reading.change
        if is_repeat or not listing.locator or not listing.stamp:
            return None
        if stored and stored.readable and stored.asset and stored.stamp == listing.stamp:
            reading.asset = self._with_current_metadata(stored.asset, listing.locator)
            return None
        with content_at(listing.locator, self.kept) as content:
            digest = file_hash(content)
            known = stored.asset if stored and stored.asset and stored.asset.hash == digest else None
            if self.store and not known:
                known = self.store.assets.by_hash([digest]).get(digest)
            if not known:
                return decode(reading, content, digest)
        reading.asset = self._with_current_metadata(known, listing.locator)
        return None

    def _with_current_metadata(self, asset: Asset, locator: Locator) -> Asset:
        if is_current(asset.embedded):
            return asset
        from crosslens.media.decode import read_metadata

        with content_at(locator, self.kept) as content:
            return asset._replace(embedded=read_metadata(content, name=locator.path).dumps())

    def _decode_image(self, framing: Framing, reading: Reading, image: str | bytes, digest: bytes) -> Decoded | None:
        from crosslens.media.decode import decode

        picture = decode(image, at_least=framing.resize, name=reading.change.listing.path)
        decoded = Decoded.of(framing(picture.image))
        reading.asset = Asset(
            digest, picture_hash(image) or digest, picture.width, picture.height, picture.metadata.dumps()
        )
        if self.store and self.space:
            reading.encoded = self.store.vectors(self.space).of_input(decoded.input_hash)
        return None if reading.encoded else decoded

    def _read_sidecars(self, reading: Reading) -> None:
        listing, whole = reading.change.listing, Metadata()
        for path, stamp in stamps_in(listing.sidecars):
            try:
                whole = whole.corrected_by(read_sidecar(path, stamp, self.encoding))
            except SourceError as error:
                reading.sidecars_failed = True
                reading.problems.append(Unreachable(path, str(error)))
        listing.sidecar_words = whole.dumps()
