"""Reads the pictures of a collection again, to encode them in another way."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from crosslens.encoders.base import Encoder
from crosslens.encoders.framing import Framing, Pixels
from crosslens.errors import ImageError
from crosslens.ingest.encoding import Decoded, Wanted, WithEncoding
from crosslens.ingest.videos import encode_moments
from crosslens.locators import Locator, ReadKept
from crosslens.media.content import file_hash
from crosslens.sources.places import content_at
from crosslens.store.listing import Listing


class StoredImage(NamedTuple):
    """Where an asset can be read again, and the hash that it must still have."""

    locator: Locator
    hash: bytes
    kept: ReadKept

    @classmethod
    def of(cls, listing: Listing | None, kept: ReadKept) -> StoredImage | None:
        """Return the image of a listing, if it has one."""
        return cls(listing.locator, listing.asset.hash, kept) if listing and listing.locator and listing.asset else None

    @contextmanager
    def content(self) -> Iterator[str | bytes]:
        """Yield its path or bytes, unless its file now holds another. Raises `OSError` or `ImageError`."""
        with content_at(self.locator, self.kept) as content:
            if file_hash(content) != self.hash:
                raise ImageError("it has changed since it was indexed")
            yield content

    def pixels(self, framing: Framing, seconds: float | None = None) -> Pixels:
        """Read the image, or a video's moment."""
        from crosslens.media.moments import picture_of

        with self.content() as content:
            return framing(picture_of(content, seconds, at_least=framing.resize, name=self.locator.path))


def read_segment(framing: Framing, stored: tuple[int, StoredImage | None]) -> tuple[int, Decoded | None]:
    """Return a still picture's segment with its pixels, if they can be read."""
    segment, image = stored
    with suppress(OSError, ImageError):
        if image:
            return segment, Decoded.of(image.pixels(framing))
    return segment, None


def unread_segment(stored: tuple[int, StoredImage | None]) -> int:
    """Return what `read_segment` does for a picture that cannot be read."""
    return stored[0]


class StoredVideo(NamedTuple):
    """Some of a video's segments, with their times in order."""

    file: StoredImage | None
    times: dict[int, float]


def encode_videos(wanted: Wanted, encoder: Encoder, videos: list[StoredVideo]) -> list[WithEncoding[int]]:
    """Return each segment with its encoding, if it can be read."""
    from crosslens.media.moments import moments_at

    results: list[WithEncoding[int]] = []
    for file, times in videos:
        encoded = {}
        with suppress(OSError, ImageError):
            if file:
                with file.content() as path:
                    moments = moments_at(str(path), list(times.values()), at_least=encoder.framing.resize)
                    encoded = dict(encode_moments(encoder, moments, wanted))
        results += [(segment, encoded.get(seconds)) for segment, seconds in times.items()]
    return results
