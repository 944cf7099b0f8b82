"""What is measured of a collection as it grows. The collection keeps it, so that every machine and copy ranks alike."""

import io
import posixpath
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.errors import StoreError
from crosslens.files import cached_arrays, loaded_arrays
from crosslens.store import Store


class Fits:
    """A fit is named after the folder of the cache that uses it, which has one at a time."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, folder: Path, name: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return a folder's fit of that name. If it has none, one is measured, and replaces any other."""
        files, place = self._store.files, self._place_of(folder)
        kept = posixpath.join(place, f"{name}.npz")
        with suppress(StoreError, OSError):  # a search must not fail for lack of a place to keep it
            if files.time_of(kept) and (arrays := loaded_arrays(files.on_disk(place) / f"{name}.npz")):
                return arrays
            if not self._store.read_only:
                arrays = measure()
                np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
                files.write({kept: content.getvalue()})
                files.delete(files.names(place) - {kept})
                return arrays
        return cached_arrays(name, measure, folder)

    def forget(self, is_unused: Callable[[list[str]], bool]) -> None:
        """Delete the fits whose folders, as the parts of their paths within the cache, are not in use."""
        files = self._store.files
        files.delete([name for name in files.names("fits") if is_unused(name.split("/")[1:-1])])

    def _place_of(self, folder: Path) -> str:
        return f"fits/{folder.relative_to(self._store.cache).as_posix()}"
