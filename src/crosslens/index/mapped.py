"""A mapped file whose scattered rows can be read from disk together."""

import ctypes
import functools
import mmap
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PROBES = 12
_FEW_ROWS = 8


class MappedFile:
    """Left alone, each row that is not in memory is a page fault, which waits for the disk and reads far around it."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._address = np.frombuffer(self.content, np.uint8).ctypes.data

    def prefetch(self, rows: NDArray[Any], row_size: int) -> None:
        """Start reading rows without waiting for them, unless a sample of them is in memory."""
        if sys.platform == "win32" or len(rows) < _FEW_ROWS:
            return
        starts = rows.astype(np.int64) * row_size
        sample = starts[:: 1 + len(starts) // _PROBES] // mmap.PAGESIZE
        if all(map(self._is_in_memory, sample.tolist())):
            return
        starts.sort()
        first_pages, end_pages = starts // mmap.PAGESIZE, (starts + row_size - 1) // mmap.PAGESIZE + 1
        gaps = np.flatnonzero(first_pages[1:] > end_pages[:-1])
        runs = zip(first_pages[np.r_[0, gaps + 1]].tolist(), end_pages[np.r_[gaps, -1]].tolist(), strict=True)
        for first, end in runs:
            self.content.madvise(mmap.MADV_WILLNEED, first * mmap.PAGESIZE, (end - first) * mmap.PAGESIZE)

    def _is_in_memory(self, page: int) -> bool:
        flags = ctypes.c_ubyte()
        address = ctypes.c_void_p(self._address + page * mmap.PAGESIZE)
        _libc().mincore(address, ctypes.c_size_t(1), ctypes.byref(flags))
        return bool(flags.value & 1)


@functools.cache
def _libc() -> ctypes.PyDLL:
    """Its calls keep the global lock, since they take less time than getting that back."""
    return ctypes.PyDLL(None)
