"""What every encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from crosslens.records import EncoderSpec, Floats, Mask

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]
GRID = 3


class Encoder(ABC):
    """Turns images and texts into unit vectors. All methods may be called from several threads at once."""

    spec: EncoderSpec
    resolution: int
    """The side, in pixels, below which an image loses detail that the encoder would use."""
    batch_size = 4

    @property
    @abstractmethod
    def match_threshold(self) -> float:
        """The cosine between a text and an image below which the text probably does not describe it."""

    @abstractmethod
    def prepare(self) -> None:
        """Do any slow one-time work now instead of at the first image or text."""

    @abstractmethod
    def preprocess(self, image: "Image") -> Pixels:
        """Shrink an RGB image to the encoder's input."""

    @abstractmethod
    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""

    def encode_regions(self, batch: Sequence[Pixels]) -> Floats:
        """Return, from one pass, each image's vector and those of its grid's cells, shaped (batch, 1 + 9, width)."""
        return self.encode_pixels(batch)[:, None].repeat(1 + GRID**2, axis=1)

    @abstractmethod
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""

    @abstractmethod
    def fits(self, text: str) -> bool:
        """Say whether the text is within the token limit. The rest of a longer one is ignored."""


def grid_cells(side: int) -> Mask:
    """Flag the patches of each cell of the grid, row by row. A patch on a border belongs to both sides."""
    bands = np.arange(GRID)[:, None]
    inside = ((np.arange(side) + 1) * GRID > bands * side) & (np.arange(side) * GRID < (bands + 1) * side)
    return (inside[:, None, :, None] & inside[None, :, None, :]).reshape(GRID**2, side**2)


def unit(vectors: Floats) -> Floats:
    """Scale along the last axis to length one. Zero stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)
