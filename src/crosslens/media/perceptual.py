"""A perceptual hash: what survives resizing and recompression, and little else."""

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import pack

RECORD = np.dtype([("shape", "<u8", (4,)), ("colours", "u1", (8 * 8 * 3,))])
"""`shape` is the usual DCT hash, of 256 bits. It is blind to colour, so `colours` is the picture at 8×8, in YCbCr."""
_SIDE = 32
_FREQUENCIES = 16
_COSINES = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), 2 * np.arange(_SIDE) + 1) / (2 * _SIDE))


def perceptual_hash(pixels: NDArray[np.uint8]) -> bytes:
    """Return the `RECORD` of RGB pixels, shaped (height, width, 3)."""
    from PIL import Image

    small = np.asarray(Image.fromarray(pixels).resize((_SIDE, _SIDE), Image.Resampling.BOX).convert("YCbCr"), float)
    spectrum = (_COSINES @ small[..., 0] @ _COSINES.T).ravel()
    colours = small.reshape(8, _SIDE // 8, 8, _SIDE // 8, 3).mean(axis=(1, 3))
    return np.array((pack(spectrum > np.median(spectrum)), colours.round().ravel()), RECORD).tobytes()
