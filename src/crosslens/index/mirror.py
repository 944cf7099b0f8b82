"""Keeps arrays on disk in step with a table, by replaying the store's log of changes."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from crosslens.files import replacing
from crosslens.records import Integers
from crosslens.store.database import Database

Columns = dict[str, NDArray[Any]]
Revision = tuple[int, int]
_BLOCK = 4096


def latest_revision(database: Database) -> Revision:
    """Return what identifies the present state of the store."""
    row = database.execute("SELECT revision, nonce FROM changes ORDER BY revision DESC LIMIT 1").fetchone()
    return row or (0, 0)


def mirror(
    database: Database, name: str, table: Literal["items", "captions"], derive: Callable[[Integers], Columns]
) -> Columns:
    """Map arrays whose row n is `derive([n])`, first rewriting only the rows whose keys have changed.

    Files are changed in place, so the state file records their sizes and times. A crash half-way, or
    anything else that touches them, makes those differ, and they are rebuilt.
    """
    folder = database.folder / "cache" / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        state, latest = _sound_state(database, folder), latest_revision(database)
        if state is None or tuple(state["revision"]) != latest:
            state = _catch_up(database, folder, table, derive, state, latest)
        return {
            column: np.asarray(np.memmap(folder / column, dtype, "r", shape=(state["rows"], *shape)))
            if all(shape)
            else np.zeros((state["rows"], *shape), dtype)
            for column, (dtype, shape) in state["layout"].items()
        }


def _file_stamps(folder: Path, columns: dict[str, Any]) -> list[list[int]]:
    return [[(status := os.stat(folder / column)).st_size, status.st_mtime_ns] for column in columns]


def _sound_state(database: Database, folder: Path) -> dict[str, Any] | None:
    try:
        state = json.loads((folder / "state.json").read_bytes())
        revision, nonce = state["revision"]
        same_history = database.value("SELECT nonce FROM changes WHERE revision = ?", revision) == nonce
        return dict(state) if same_history and _file_stamps(folder, state["layout"]) == state["files"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _catch_up(
    database: Database,
    folder: Path,
    table: str,
    derive: Callable[[Integers], Columns],
    state: dict[str, Any] | None,
    latest: Revision,
) -> dict[str, Any]:
    blank = derive(np.zeros(1, np.int64))  # no key is 0
    layout = {column: [array.dtype.str, list(array.shape[1:])] for column, array in blank.items()}
    if state is None or state["layout"] != layout:
        state = {"revision": [0, 0], "rows": 1}
        for column in layout:
            # A new file, so that searches which have mapped the old one carry on.
            (folder / column).unlink(missing_ok=True)
            (folder / column).write_bytes(blank[column].tobytes())
    sql = "SELECT key AS n FROM changes WHERE revision > ? AND revision <= ? AND kind = ?"
    changed = np.unique(database.integers(sql, state["revision"][0], latest[0], table))
    with ExitStack() as stack:
        files = {column: stack.enter_context((folder / column).open("r+b")) for column in layout}
        for start in range(0, len(changed), _BLOCK):
            keys = changed[start : start + _BLOCK]
            for column, rows in derive(keys).items():
                _write_rows(files[column], keys, rows)
        for file in files.values():
            file.flush()
            os.fsync(file.fileno())
    count = max(state["rows"], int(changed.max(initial=0)) + 1)
    state = {"revision": latest, "rows": count, "layout": layout, "files": _file_stamps(folder, layout)}
    with replacing(folder / "state.json") as draft:
        draft.write_text(json.dumps(state))
    return state


def _write_rows(file: BinaryIO, keys: Integers, rows: NDArray[Any]) -> None:
    breaks = np.flatnonzero(np.diff(keys) != 1) + 1
    for run, block in zip(np.split(keys, breaks), np.split(rows, breaks), strict=True):
        file.seek(int(run[0]) * block[:1].nbytes)
        file.write(block.tobytes())
