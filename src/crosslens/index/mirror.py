"""Keeps arrays on disk in step with a table, by replaying the store's log of changes."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from crosslens.files import replacing
from crosslens.index.tiles import LANES
from crosslens.records import Integers
from crosslens.store.database import Database

Columns = dict[str, NDArray[Any]]
Revision = tuple[int, int]
_BLOCK = 2048
_TILED = ("codes", "scales")  # columns that are laid out for the popcount kernels


def latest_revision(database: Database) -> Revision:
    """Return what identifies the present state of the store."""
    row = database.execute("SELECT revision, nonce FROM changes ORDER BY revision DESC LIMIT 1").fetchone()
    return row or (0, 0)


@dataclass(frozen=True)
class Mirror:
    """A folder of arrays with a row for each key of `table`, at least as new as `revision`.

    Files are changed in place, so the state file records their sizes and times. A crash half-way, or
    anything else that touches them, makes those differ, and they are rebuilt.
    """

    database: Database
    folder: Path
    table: Literal["items", "captions"]
    revision: Revision

    def child(self, name: str) -> "Mirror":
        """Return a place for arrays that are derived from this one's."""
        return replace(self, folder=self.folder / name)

    def open(self, derive: Callable[[Integers], Columns]) -> tuple[Columns, "Mirror"]:
        """Map arrays whose row n is `derive([n])`, first rewriting only the rows whose keys have changed.

        Also returns this mirror at the arrays' own revision, which another process may have moved on.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "lock"):
            state = self._sound_state()
            if state is None or state["revision"][0] < self.revision[0]:
                state = self._catch_up(derive, state)
            columns = {name: self._map(name, state["rows"], *layout) for name, layout in state["layout"].items()}
        return columns, replace(self, revision=tuple(state["revision"]))

    def _map(self, name: str, rows: int, dtype: str, row_shape: list[int]) -> NDArray[Any]:
        shape = (-(-rows // LANES), *row_shape, LANES) if name in _TILED else (rows, *row_shape)
        return (
            np.asarray(np.memmap(self.folder / name, dtype, "r", shape=shape)) if all(shape) else np.zeros(shape, dtype)
        )

    def _stamps(self, names: dict[str, Any]) -> list[list[int]]:
        return [[(status := os.stat(self.folder / name)).st_size, status.st_mtime_ns] for name in names]

    def _sound_state(self) -> dict[str, Any] | None:
        try:
            state = json.loads((self.folder / "state.json").read_bytes())
            revision, nonce = state["revision"]
            same_history = self.database.value("SELECT nonce FROM changes WHERE revision = ?", revision) == nonce
            return dict(state) if same_history and self._stamps(state["layout"]) == state["files"] else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _catch_up(self, derive: Callable[[Integers], Columns], state: dict[str, Any] | None) -> dict[str, Any]:
        blank = derive(np.zeros(1, np.int64))  # no key is 0
        layout = {name: [array.dtype.str, list(array.shape[1:])] for name, array in blank.items()}
        if state is None or state["layout"] != layout:
            state = {"revision": [0, 0], "rows": 1}
            for name in layout:
                # A new file, so that searches which have mapped the old one carry on.
                (self.folder / name).unlink(missing_ok=True)
                (self.folder / name).write_bytes(bytes(blank[name].nbytes * (LANES if name in _TILED else 1)))
        sql = "SELECT key AS n FROM changes WHERE revision > ? AND revision <= ? AND kind = ?"
        changed = np.unique(self.database.integers(sql, state["revision"][0], self.revision[0], self.table))
        with ExitStack() as stack:
            files = {name: stack.enter_context((self.folder / name).open("r+b")) for name in layout if len(changed)}
            for start in range(0, len(changed), _BLOCK):
                keys = changed[start : start + _BLOCK]
                for name, rows in derive(keys).items():
                    (_write_tiles if name in _TILED else _write_rows)(files[name], keys, rows)
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
        count = max(state["rows"], int(changed.max(initial=0)) + 1)
        state = {"revision": self.revision, "rows": count, "layout": layout, "files": self._stamps(layout)}
        with replacing(self.folder / "state.json") as draft:
            draft.write_text(json.dumps(state))
        return state


def _write_rows(file: BinaryIO, keys: Integers, rows: NDArray[Any]) -> None:
    breaks = np.flatnonzero(np.diff(keys) != 1) + 1
    for run, block in zip(np.split(keys, breaks), np.split(rows, breaks), strict=True):
        file.seek(int(run[0]) * block[:1].nbytes)
        file.write(block.tobytes())


def _write_tiles(file: BinaryIO, keys: Integers, rows: NDArray[Any]) -> None:
    size = LANES * rows[:1].nbytes
    for number in np.unique(keys // LANES).tolist():
        inside = keys // LANES == number
        file.seek(number * size)
        tile = np.frombuffer(bytearray(file.read(size).ljust(size, b"\0")), rows.dtype).reshape(-1, LANES)
        tile[:, keys[inside] % LANES] = rows[inside].T
        file.seek(number * size)
        file.write(tile.tobytes())
