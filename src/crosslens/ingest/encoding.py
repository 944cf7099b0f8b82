"""Everything that is stored of a picture's pixels, from one pass through the encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crosslens.encoders.base import Encoder
from crosslens.encoders.framing import Framing, Pixels
from crosslens.records import content_hash
from crosslens.store.vectors import EncodedImage, Vectors


class Wanted(NamedTuple):
    """What a space keeps besides each picture's vector."""

    grid: bool
    details: bool
    """The regions and the perceptual hash, which a tuned space takes from its base."""

    @classmethod
    def by(cls, vectors: Vectors) -> Wanted:
        """Return what a space wants. It has the grid once a model has asked for that."""
        return cls(grid=bool(vectors.width("grid")), details=vectors.space.base is None)


class Decoded(NamedTuple):
    """An encoder's input, and its hashes."""

    pixels: Pixels
    input_hash: bytes
    perceptual_hash: bytes

    @classmethod
    def of(cls, pixels: Pixels) -> Decoded:
        """Hash preprocessed pixels."""
        from crosslens.media.perceptual import perceptual_hash

        return cls(pixels, content_hash(pixels.tobytes()), perceptual_hash(pixels))


type Read[Input, Result] = Callable[[Framing, Input], tuple[Result, Decoded | None]]
"""Gives a result for an input, and the picture that must be encoded for it, if any."""
type WithEncoding[Result] = tuple[Result, EncodedImage | None]


@dataclass(frozen=True)
class ImageWork[Input, Result]:
    """Reading and then encoding, which may happen in different processes."""

    read: Read[Input, Result]
    wanted: Wanted
    unread: Callable[[Input], Result] | None = None
    """Gives the result for an input whose reading crashes the process."""

    def __call__(self, encoder: Encoder, inputs: Sequence[Input]) -> list[WithEncoding[Result]]:
        """Do both steps for a batch."""
        return self.encode(encoder, [self.read(encoder.framing, one) for one in inputs])

    def encode(self, encoder: Encoder, read: Sequence[tuple[Result, Decoded | None]]) -> list[WithEncoding[Result]]:
        """Replace each decoded picture by its encoding."""
        pictures = [picture for _, picture in read if picture]
        encoded = iter(self._encoded(encoder, pictures) if pictures else [])
        return [(result, next(encoded) if picture else None) for result, picture in read]

    def _encoded(self, encoder: Encoder, pictures: list[Decoded]) -> list[EncodedImage]:
        grid, details = self.wanted
        views, regions = encoder.encode_views([one.pixels for one in pictures], grid=grid, regions=details)
        codes = regions.dumps() if regions else [None] * len(pictures)
        return [
            EncodedImage(own_views, one.input_hash, own_codes, one.perceptual_hash if details else None)
            for one, own_views, own_codes in zip(pictures, views, codes, strict=True)
        ]
