"""Binary codes, packed into words."""

import numpy as np
from numpy.typing import NDArray

PackedBits = NDArray[np.uint64]
"""Binary codes, 64 bits to a word."""


def pack(bits: NDArray[np.bool_]) -> PackedBits:
    """Pack the last axis into 64-bit words. Viewed as bytes, this is the layout that FAISS reads."""
    length = bits.shape[-1]
    padding = -length % 64
    padded = np.zeros((*bits.shape[:-1], length + padding), bool)
    padded[..., :length] = bits
    return np.packbits(padded, axis=-1, bitorder="little").view(np.uint64)
