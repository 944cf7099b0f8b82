"""A picture's regions, and the compact form in which they are stored.

A region is a cluster of similar patches. Its vector is the picture's mean region plus a deviation, and the deviation
is kept as 2 bits for each of its coordinates in the encoder's `region_basis`, with one scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import PackedBits, pack
from crosslens.records import Floats

SIZES = np.dtype([("width", "<u2"), ("words", "<u2"), ("count", "<u2"), ("side", "<u2")])
"""The start of a picture's stored form."""


@dataclass(frozen=True)
class Regions:
    """The regions of several pictures. The first axis of each array is the picture."""

    means: Floats
    """(picture, width)"""
    codes: PackedBits
    """(picture, plane, word, region). Plane 0 holds the signs. A coordinate's level is 2 × (±1) + (±1)."""
    scales: Floats
    """(picture, region): what a level is multiplied by."""
    layouts: NDArray[np.uint8]
    """(picture, row, column): the region that each patch belongs to."""

    @classmethod
    def quantised(cls, means: Floats, deviations: Floats, layouts: NDArray[np.uint8]) -> Regions:
        """Encode `deviations`, which are shaped (picture, region, coordinate)."""
        energy = np.vecdot(deviations, deviations)
        step = np.sqrt(energy / deviations.shape[2])[..., None].clip(1e-12)  # the best step for normal coordinates
        quarters = (np.floor(deviations / step).clip(-2, 1) + 2).astype(np.uint8)
        # As in RaBitQ (Gao and Long 2024), this scale makes inner products unbiased.
        scales = energy / np.vecdot(deviations, 2 * quarters.astype(np.float32) - 3).clip(1e-12)
        planes = pack(np.stack([quarters >> 1, quarters & 1], axis=1) > 0)
        return cls(means, planes.swapaxes(2, 3), scales, layouts)

    def deviations(self, coordinates: int) -> Floats:
        """Decode, to the shape (picture, region, coordinate)."""
        return decoded(self.codes, self.scales, coordinates)

    def dumps(self) -> list[bytes]:
        """Return each picture's stored form."""
        pictures, _, words, count = self.codes.shape
        sizes = (self.means.shape[1], words, count, self.layouts.shape[1])
        records = np.zeros(pictures, _record(*sizes))
        mean_steps = np.abs(self.means).max(axis=1).clip(1e-12) / 127
        records["sizes"] = sizes
        records["mean_step"] = mean_steps
        records["mean"] = np.rint(self.means / mean_steps[:, None])
        records["codes"] = self.codes
        records["scales"] = self.scales
        records["layout"] = self.layouts
        return [record.tobytes() for record in records]

    @classmethod
    def loads(cls, sizes: bytes, stored: Sequence[bytes | None]) -> Regions:
        """Read pictures whose stored forms all begin with `sizes`. One that has none comes out as zeros."""
        record = _record(*np.frombuffer(sizes, SIZES)[0].tolist())
        blank = bytes(record.itemsize)
        records = np.frombuffer(b"".join([own or blank for own in stored]), record)
        means = records["mean"] * records["mean_step"][:, None]
        return cls(means, records["codes"].copy(), records["scales"].astype(np.float32), records["layout"])


def decoded(codes: PackedBits, scales: Floats, coordinates: int) -> Floats:
    """Return the deviations that `Regions.codes` and their scales stand for."""
    packed = np.ascontiguousarray(codes.swapaxes(2, 3)).view(np.uint8)
    bits = np.unpackbits(packed, axis=3, count=coordinates, bitorder="little").view(np.int8)
    levels = 4 * bits[:, 0] + 2 * bits[:, 1] - 3
    return np.asarray(levels * scales[..., None], np.float32)


def _record(width: int, words: int, count: int, side: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("sizes", SIZES),
            ("codes", "<u8", (2, words, count)),
            ("mean_step", "<f4"),
            ("scales", "<f2", (count,)),
            ("mean", "i1", (width,)),
            ("layout", "u1", (side, side)),
        ]
    )
