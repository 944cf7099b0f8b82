"""Everything that is stored of a picture's pixels, from one pass through the encoder."""

from collections.abc import Sequence
from typing import NamedTuple

from crosslens.encoders.base import Encoder, Pixels
from crosslens.records import content_hash
from crosslens.store.vectors import EncodedImage, Vectors


class Wanted(NamedTuple):
    """What a space keeps besides each picture's vector."""

    grid: bool
    details: bool
    """The regions and the perceptual hash, which a tuned space takes from its base."""

    @classmethod
    def by(cls, vectors: Vectors) -> "Wanted":
        """Return what a space wants. It has the grid once a model has asked for that."""
        return cls(grid=bool(vectors.width("grid")), details=vectors.space.base is None)


def encode_pictures(encoder: Encoder, batch: Sequence[Pixels], wanted: Wanted) -> list[EncodedImage]:
    """Encode preprocessed pictures."""
    from crosslens.media.perceptual import perceptual_hash

    views, regions = encoder.encode_views(batch, grid=wanted.grid, regions=wanted.details)
    codes = regions.dumps() if regions else [None] * len(batch)
    return [
        EncodedImage(own_views, input_hash(pixels), own_codes, perceptual_hash(pixels) if wanted.details else None)
        for pixels, own_views, own_codes in zip(batch, views, codes, strict=True)
    ]


def input_hash(pixels: Pixels) -> bytes:
    """Name what goes into an encoder."""
    return content_hash(pixels.tobytes())
