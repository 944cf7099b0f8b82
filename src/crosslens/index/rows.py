"""A wide array with a row for each key, stored without the rows of keys that are gone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Rows:
    """Key n's row is `data[slots[n]]`. Keys that have no row share slot 0."""

    def __init__(self, data: NDArray[Any], slots: NDArray[np.int32] | None = None) -> None:
        self.data = data
        self.slots = np.arange(len(data), dtype=np.int32) if slots is None else slots

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, keys: Any) -> NDArray[Any]:
        rows: NDArray[Any] = self.data[self.slots[keys]]
        return rows

    @property
    def width(self) -> int:
        """The length of a row."""
        return int(self.data.shape[1])

    def resized(self, count: int) -> Rows:
        """Return the rows of the first `count` keys, of which any beyond the end have none."""
        return Rows(self.data, resized(self.slots, count))


def resized(by_key: NDArray[Any], count: int) -> NDArray[Any]:
    """Cut an array to `count` keys, or fill it up with zeros, for use with an older or a newer snapshot."""
    return by_key[:count] if count <= len(by_key) else np.pad(by_key, (0, count - len(by_key)))
