"""How codes are laid out. Kept apart from the kernels, so that small collections never load Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Scales = NDArray[np.uint16]
LANES = 256
"""The number of codes in a tile."""


def to_tiles(rows: NDArray[Any]) -> NDArray[Any]:
    """Turn (code, word) into (tile, word, lane), padding the last tile with zeros."""
    padded = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1))
