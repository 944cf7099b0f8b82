"""What every encoder offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from crosslens.encoders.calibration import Calibration, calibration_of
from crosslens.encoders.framing import Framing, Pixels
from crosslens.records import EncoderSpec, Floats, Integers, Mask
from crosslens.regions import Regions

if TYPE_CHECKING:
    from PIL.Image import Image

    from crosslens.encoders.pytorch.tower import Tower

Side = Literal["image", "text"]
SIDES: tuple[Side, Side] = ("image", "text")
GRID = 3


class Encoder(ABC):
    """Turns images and texts into unit vectors. All methods may be called from several threads at once."""

    spec: EncoderSpec
    batch_size = 4
    on_gpu = False
    """Whether it leaves the processor free for decoding."""

    @property
    @abstractmethod
    def framing(self) -> Framing:
        """How images are shrunk and cropped."""

    @property
    def resolution(self) -> int:
        """The edge length, in pixels, below which an image loses detail that the encoder would use."""
        return self.framing.resize

    @property
    def untrained_text(self) -> bool:
        """Whether the text side has random weights, which must train with every method."""
        return False

    @cached_property
    def calibration(self) -> Calibration:
        """The scale of an aligned encoder's scores. Measuring it takes some seconds, once on each machine."""
        return calibration_of(self)

    def calibrate(self) -> None:
        """Measure an aligned encoder's `calibration` now, instead of at the first search."""
        if self.spec.aligned:
            _ = self.calibration

    @property
    def region_basis(self) -> Floats | None:
        """The directions in which regions are coded, or None if the patches cannot be compared with texts."""
        return None

    @abstractmethod
    def prepare(self) -> None:
        """Do any slow one-time work now instead of at the first image or text."""

    def preprocess(self, image: Image) -> Pixels:
        """Shrink an RGB image to the encoder's input."""
        return self.framing(image)

    @abstractmethod
    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""

    def encode_grid(self, batch: Sequence[Pixels]) -> Floats:
        """Return, from one pass, each image's vector and those of its grid's cells, shaped (batch, 1 + 9, width)."""
        return self.encode_pixels(batch)[:, None].repeat(1 + GRID**2, axis=1)

    def encode_views(self, batch: Sequence[Pixels], *, grid: bool, regions: bool) -> tuple[Floats, Regions | None]:
        """Return, from one pass, what `encode_grid` does or just its first view, and the regions if there are any."""
        return self.encode_grid(batch) if grid else self.encode_pixels(batch)[:, None], None

    @abstractmethod
    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""

    @abstractmethod
    def fits(self, text: str) -> bool:
        """Say whether the text is within the token limit. The rest of a longer one is ignored."""

    def usual_case(self, word: str) -> Literal["lower", "capital", "rare"] | None:
        """Say how a word is mostly written, which tells names from other words, or None if the encoder cannot."""
        return None

    def tower(self, side: Side) -> Tower | None:
        """Return one side in PyTorch, if it is a network."""
        return None

    def text_inputs(self, texts: Sequence[str]) -> NDArray[Any]:
        """Return what the text tower takes."""
        raise NotImplementedError

    def tuned(self, weights: Mapping[Side, Path]) -> Encoder:
        """Return the encoder with some of its towers' weights replaced. Derived files are kept beside those."""
        raise NotImplementedError


def grid_cells(patches_per_row: int) -> Mask:
    """Return a mask, shaped (cell, patch), of each grid cell's patches. A patch on a border is in both cells."""
    bands = np.arange(GRID)[:, None]
    patches = np.arange(patches_per_row)
    ends_after_band_starts = (patches + 1) * GRID > bands * patches_per_row
    starts_before_band_ends = patches * GRID < (bands + 1) * patches_per_row
    in_band = ends_after_band_starts & starts_before_band_ends
    return (in_band[:, None, :, None] & in_band[None, :, None, :]).reshape(GRID**2, patches_per_row**2)


def sums_by_owner(vectors: Floats, owners: Integers) -> tuple[Integers, Floats]:
    """Return each distinct owner and the sum of its vectors. `owners` must be in ascending order, and not empty."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return owners[starts], np.add.reduceat(vectors, starts)


def unit(vectors: Floats) -> Floats:
    """Scale along the last axis to length one. Zero stays zero."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12), np.float32)
