"""A wide array with a row for each key, stored without the rows of keys that are gone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.records import Floats


class Rows:
    """Key n's row is `data[slots[n]]`. Keys that have no row share slot 0."""

    def __init__(self, data: Floats, slots: NDArray[np.int32] | None = None) -> None:
        self.data = data
        self.slots = np.arange(len(data), dtype=np.int32) if slots is None else slots

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, keys: Any) -> Floats:
        rows: Floats = self.data[self.slots[keys]]
        return rows

    @property
    def width(self) -> int:
        """The length of a row."""
        return int(self.data.shape[1])

    def head(self, count: int) -> "Rows":
        """Return the rows of the first keys."""
        return Rows(self.data, self.slots[:count])
