"""How codes are packed and laid out. Kept apart from the kernels, so that small collections never load Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

PackedBits = NDArray[np.uint64]
"""Binary codes, 64 bits to a word."""
Scales = NDArray[np.uint16]
LANES = 256
"""The number of codes in a tile."""
UNSCALED: Scales = np.empty(0, np.uint16)


def pack(bits: NDArray[np.bool_]) -> PackedBits:
    """Pack the last axis into 64-bit words. Viewed as bytes, this is the layout that FAISS reads."""
    length = bits.shape[-1]
    padding = -length % 64
    padded = np.zeros((*bits.shape[:-1], length + padding), bool)
    padded[..., :length] = bits
    return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)


def to_tiles(rows: NDArray[Any]) -> NDArray[Any]:
    """Turn (code, word) into (tile, word, lane), padding the last tile with zeros."""
    padded = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1))
