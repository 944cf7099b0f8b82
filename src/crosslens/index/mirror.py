"""Keeps arrays on disk in step with a table, by replaying the store's log of changes."""

import json
import math
import os
import secrets
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from crosslens.files import replacing
from crosslens.index.compact import CompactRows, can_compact, compacted
from crosslens.index.fits import Fits
from crosslens.index.mapped import MappedFile
from crosslens.index.rows import Rows
from crosslens.index.tiles import LANES
from crosslens.records import Integers, Mask
from crosslens.store.changes import Changes, Mirrored, Revision

Arrays = dict[str, Any]
"""Arrays by name. Those with more than a number for each key come back as `Rows`."""
Derive = Callable[[Integers], Arrays]
_BLOCK = 2048
_TILED = ("codes", "scales")  # columns that are laid out for the popcount kernels
_VECTORS = ("vectors", "context")  # columns that have a compact form
_SPARE_SLOTS = 256


@dataclass
class _State:
    """What `state.json` holds. `layout` has each file's type and row shape, and `files` its size and time.

    The files' names end with the `generation`, which a rebuild changes.
    """

    revision: Revision
    key_count: int
    slot_count: int
    layout: dict[str, Any]
    files: list[list[int]]
    compact: bool
    generation: str


@dataclass(frozen=True, eq=False)
class Mirror:
    """A folder of arrays with a row for each key of `table`, at least as new as `revision`.

    Files are changed in place, so the state file records their sizes and times. A crash half-way, or
    anything else that touches them, makes those differ, and they are rebuilt.
    """

    changes: Changes
    fits: Fits
    folder: Path
    table: Mirrored
    revision: Revision
    compact: bool
    """Whether vectors are kept in their compact form. What is derived from them depends on that too."""
    live: Mask | None = None
    """For derived arrays, the keys that have rows. Otherwise `derive` says so, in its column `live`."""

    def child(self, name: str) -> Mirror:
        """Return a place for arrays that are derived from this one's."""
        return replace(self, folder=self.folder / name)

    def open(self, derive: Derive) -> tuple[Arrays, Mirror]:
        """Map arrays whose row n is `derive([n])`, first rewriting only the rows whose keys have changed.

        Also returns this mirror at the arrays' own revision, which another process may have moved on.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "lock"):
            state = self._sound_state()
            if state is None or state.revision.number < self.revision.number:
                state = self._catch_up(partial(_compacting, derive) if self.compact else derive, state)
            mapped = {name: self._map(name, state) for name in state.layout}
            # A copy, since another process may give a key a slot that lies beyond what is mapped here.
            slots = np.array(mapped.pop("slots")[0])
        columns: Arrays = {}
        for name, (array, file) in mapped.items():
            rows = CompactRows if name in _VECTORS and array.dtype == np.uint8 else Rows
            columns[name] = rows(array, slots, file) if _is_wide(name, state.layout[name]) else array
        if self.live is not None:
            return columns, self
        return columns, replace(self, revision=state.revision, compact=state.compact, live=slots > 0)

    def _map(self, name: str, state: _State) -> tuple[NDArray[Any], MappedFile | None]:
        dtype, row_shape = state.layout[name]
        if name in _TILED:
            shape = (-(-state.key_count // LANES), *row_shape, LANES)
        else:
            shape = (state.slot_count if _is_wide(name, state.layout[name]) else state.key_count, *row_shape)
        if not all(shape):
            return np.zeros(shape, dtype), None
        file = MappedFile(self._path(name, state))
        return np.frombuffer(file.content, dtype, math.prod(shape)).reshape(shape), file

    def _path(self, name: str, state: _State) -> Path:
        return self.folder / f"{name}.{state.generation}"

    def _stamps(self, state: _State) -> list[list[int]]:
        statuses = [os.stat(self._path(name, state)) for name in state.layout]
        return [[status.st_size, status.st_mtime_ns] for status in statuses]

    def _sound_state(self) -> _State | None:
        try:
            state = _State(**json.loads((self.folder / "state.json").read_bytes()))
            state.revision = Revision(*state.revision)
            return state if self.changes.has(state.revision) and self._stamps(state) == state.files else None
        except OSError, ValueError, TypeError:
            return None

    def _catch_up(self, derive: Derive, state: _State | None) -> _State:
        blank = derive(np.zeros(1, np.int64))  # no key is 0
        blank.pop("live", None)
        blank["slots"] = np.zeros(1, np.int32)
        layout = {name: [array.dtype.str, list(array.shape[1:])] for name, array in blank.items()}
        if state is not None and (state.layout, state.compact) == (layout, self.compact):
            changed = self.changes.between(self.table, state.revision.number, self.revision.number)
            if changed is not None:
                used = self._rewrite(derive, state, changed)
                if state.slot_count <= 2 * used + _SPARE_SLOTS:  # else a rebuild gives the space back
                    return self._saved(state)
        self._delete_arrays()
        # New files, so that searches which have mapped the old ones carry on.
        state = _State(self.revision, 1, 1, layout, [], self.compact, generation=secrets.token_hex(4))
        for name, row in blank.items():
            self._path(name, state).write_bytes(bytes(row.nbytes * (LANES if name in _TILED else 1)))
        self._rewrite(
            derive, state, self.changes.every_key(self.table) if self.live is None else np.flatnonzero(self.live)
        )
        return self._saved(state)

    def _delete_arrays(self) -> None:
        for path in self.folder.iterdir():
            if path.is_file() and path.name != "lock":
                with suppress(PermissionError):  # Windows keeps a file that is mapped, which the next rebuild deletes
                    path.unlink()

    def _saved(self, state: _State) -> _State:
        state.revision, state.files = self.revision, self._stamps(state)
        with replacing(self.folder / "state.json") as draft:
            draft.write_text(json.dumps(asdict(state)))
        return state

    def _rewrite(self, derive: Derive, state: _State, keys: Integers) -> int:
        """Write the rows of some ascending keys, and return how many slots are then in use."""
        if self.live is not None and len(self.live) > state.key_count:  # derived arrays are as long as their origin
            keys = np.union1d(keys, np.array([len(self.live) - 1]))
        if self.live is not None:
            keys = keys[keys < len(self.live)]
        if not len(keys):
            return state.slot_count
        slots = _Slots(self._map("slots", state)[0], state.slot_count, int(keys[-1]) + 1)
        with ExitStack() as stack:
            files = {name: stack.enter_context(self._path(name, state).open("r+b")) for name in state.layout}
            for start in range(0, len(keys), _BLOCK):
                block = keys[start : start + _BLOCK]
                columns = derive(block)
                live = columns.pop("live") if self.live is None else self.live[block]
                columns["slots"] = slots.assign(block, live)
                for name, rows in columns.items():
                    if name in _TILED:
                        _write_tiles(files[name], block, rows)
                    elif not _is_wide(name, state.layout[name]):
                        _write_rows(files[name], block, rows)
                    elif live.any():
                        _write_rows(files[name], columns["slots"][live], rows if live.all() else rows[live])
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
        state.key_count, state.slot_count = len(slots.of_keys), slots.count
        return int(np.count_nonzero(slots.of_keys))


class _Slots:
    """Gives each live key a row of the wide arrays, using those of dead keys again."""

    def __init__(self, of_keys: NDArray[np.int32], count: int, key_count: int) -> None:
        self.of_keys = np.pad(of_keys, (0, max(key_count - len(of_keys), 0)))
        self.count = count
        self._free: Integers | None = None

    def assign(self, keys: Integers, live: Mask) -> NDArray[np.int32]:
        """Return the keys' slots, which are 0 for dead keys."""
        self.of_keys[keys[~live]] = 0
        needy = keys[live & (self.of_keys[keys] == 0)]
        if len(needy):
            if self._free is None:
                taken = np.zeros(self.count, bool)
                taken[self.of_keys] = True
                self._free = np.flatnonzero(~taken)
            reused, self._free = self._free[: len(needy)], self._free[len(needy) :]
            fresh = np.arange(self.count, self.count + len(needy) - len(reused))
            self.of_keys[needy] = np.concatenate([reused, fresh])
            self.count += len(fresh)
        return self.of_keys[keys]


def _compacting(derive: Derive, keys: Integers) -> Arrays:
    columns = derive(keys)
    for name in columns.keys() & _VECTORS:
        if can_compact(columns[name].shape[1]):
            columns[name] = compacted(columns[name])
    return columns


def _is_wide(name: str, layout: list[Any]) -> bool:
    _, row_shape = layout
    return bool(row_shape) and name not in _TILED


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
