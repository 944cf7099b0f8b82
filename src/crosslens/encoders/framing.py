"""How a picture becomes an encoder's input. This needs no weights, so a decoding process can do it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, kw_only=True)
class Framing:
    """Shrinks the shorter side to `resize`, or with `squash` both sides, and keeps the middle `crop` pixels of each.

    `resample` is Pillow's number for a filter. Rows and columns that fill no whole `patch` are left off.
    """

    resize: int
    crop: int
    squash: bool
    resample: int
    patch: int = 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the result."""
        side = self.crop - self.crop % self.patch
        return side, side, 3

    def __call__(self, image: Image) -> Pixels:
        """Shrink and crop an RGB image in one step."""
        width, height = image.size
        resized_area = (width, height) if self.squash else (min(width, height), min(width, height))
        left, top = ((width, height) - np.array(resized_area) * self.crop / self.resize) / 2
        square = image.resize((self.crop, self.crop), self.resample, (left, top, width - left, height - top))
        rows, columns, _ = self.shape
        return np.asarray(square)[:rows, :columns]
