"""Vectors in a little over a byte for each dimension, for the caches of large collections.

A row is a step and a 16-bit level for each dimension. Encoders have a few dimensions that are far larger than the rest,
so the step is set by the rest, whose levels fit one byte. Only the largest twentieth keep their high bytes.
An inner product of unit vectors with 768 dimensions errs by about 0.0001.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.index.rows import Rows
from crosslens.records import Floats

_LARGE_ONE_IN = 20
_LOW_MOST = 127
_LEVEL_MOST = 127 * 256


def _record(width: int) -> np.dtype[np.void]:
    large = width // _LARGE_ONE_IN
    return np.dtype([("step", "<f4"), ("places", "<u2", (large,)), ("high", "i1", (large,)), ("low", "i1", (width,))])


def can_compact(width: int) -> bool:
    """Say whether vectors of a width have a compact form."""
    return _LARGE_ONE_IN <= width <= 2**16


def compacted(vectors: Floats) -> NDArray[np.uint8]:
    """Return a row of bytes for each vector."""
    count, width = vectors.shape
    records = np.zeros(count, _record(width))
    small = width - width // _LARGE_ONE_IN
    sizes = np.abs(vectors)
    by_size = np.argpartition(sizes, small - 1, axis=1)
    largest_small = np.take_along_axis(sizes, by_size[:, small - 1 : small], axis=1)
    steps = np.maximum(largest_small / _LOW_MOST, sizes.max(axis=1, keepdims=True) / _LEVEL_MOST)
    levels = np.rint(vectors / steps.clip(np.finfo(np.float32).tiny))
    places = np.sort(by_size[:, small:], axis=1)
    whole_levels = levels.astype(np.int16)
    records["low"] = whole_levels.astype(np.int8)
    records["places"] = places
    records["high"] = (np.take_along_axis(whole_levels, places, axis=1) + 128) >> 8
    # The step that keeps the vector's length, so that its cosine with itself stays 1.
    records["step"] = np.sqrt(np.vecdot(vectors, vectors) / np.vecdot(levels, levels).clip(1))
    return records.view(np.uint8).reshape(count, records.itemsize)


class CompactRows(Rows):
    """`data` is what `compacted` returns."""

    @cached_property
    def width(self) -> int:
        """The length of a vector."""
        size = self.data.shape[1]
        least = (size - 4) * _LARGE_ONE_IN // (_LARGE_ONE_IN + 3)
        return next(width for width in range(least, size) if _record(width).itemsize == size)

    @cached_property
    def _layout(self) -> np.dtype[np.void]:
        return _record(self.width)

    def _records(self, slots: Any) -> NDArray[np.void]:
        records: NDArray[np.void] = self.data[slots].view(self._layout)[..., 0]
        return records

    def _at(self, slots: Any) -> Floats:
        records = self._records(slots)
        vectors, places = records["low"].astype(np.float32), records["places"]
        large = np.take_along_axis(vectors, places, axis=-1) + records["high"] * np.float32(256)
        np.put_along_axis(vectors, places, large, axis=-1)
        vectors *= records["step"][..., None]
        return vectors

    def _products_at(self, query: Floats, slots: NDArray[np.int32]) -> Floats:
        records = self._records(slots)
        low = np.vecdot(records["low"].astype(np.float32), query)
        high = np.vecdot(records["high"].astype(np.float32), query[records["places"]])
        return np.asarray((low + 256 * high) * records["step"])

    def all_products(self, query: Floats) -> Floats:
        """Return a query's inner product with every key's row."""
        return self.products(query, np.arange(len(self)))
