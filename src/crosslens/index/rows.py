"""A wide array with a row for each key, stored without the rows of keys that are gone."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crosslens.index.mapped import MappedFile
from crosslens.records import Floats, Integers

_BLOCK = 256  # rows, which stay in the processor's cache


class Rows:
    """Key n's row is `data[slots[n]]`. Keys that have no row share slot 0. `file` is what `data` maps, if anything."""

    def __init__(
        self, data: NDArray[Any], slots: NDArray[np.int32] | None = None, file: MappedFile | None = None
    ) -> None:
        self.data = data
        self.slots = np.arange(len(data), dtype=np.int32) if slots is None else slots
        self._file = file

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, keys: Any) -> NDArray[Any]:
        return self._at(self.fetched(keys))

    @property
    def width(self) -> int:
        """The length of a row."""
        return int(self.data.shape[1])

    def fetched(self, keys: Any) -> NDArray[np.int32]:
        """Return the keys' slots, having asked the disk for all of their rows at once."""
        slots: NDArray[np.int32] = self.slots[keys]
        if self._file:
            self._file.prefetch(slots.ravel(), self.data.strides[0])
        return slots

    def products(self, query: Floats, keys: Integers) -> Floats:
        """Return a query's inner products with some keys' rows."""
        blocks = np.split(self.fetched(keys), range(_BLOCK, len(keys), _BLOCK))
        return np.concatenate([self._products_at(query, block) for block in blocks])

    def all_products(self, query: Floats) -> Floats:
        """Return a query's inner product with every key's row."""
        # `vecdot` stays on one thread. A matrix product would leave BLAS threads spinning against the encoder.
        return np.asarray(np.vecdot(self.data, query)[self.slots])

    def _at(self, slots: Any) -> NDArray[Any]:
        rows: NDArray[Any] = self.data[slots]
        return rows

    def _products_at(self, query: Floats, slots: NDArray[np.int32]) -> Floats:
        return np.asarray(np.vecdot(self.data[slots], query))

    def resized(self, count: int) -> Self:
        """Return the rows of the first `count` keys, of which any beyond the end have none."""
        return type(self)(self.data, resized(self.slots, count), self._file)


def resized(by_key: NDArray[Any], count: int) -> NDArray[Any]:
    """Cut an array to `count` keys, or fill it up with zeros, for use with an older or a newer snapshot."""
    return by_key[:count] if count <= len(by_key) else np.pad(by_key, (0, count - len(by_key)))
