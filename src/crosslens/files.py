"""Where caches live, and how files appear whole or not at all."""

import os
import shutil
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock


def cache_folder() -> Path:
    """Return the folder for prepared encoders, which all collections share."""
    return Path(os.environ.get("CROSSLENS_CACHE") or platformdirs.user_cache_dir("crosslens"))


def built_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Return a folder, first having one process fill it if it does not exist."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with replacing(folder) as draft:
                    draft.mkdir()
                    build(draft)
    return folder


def cached_arrays(name: str, compute: Callable[[], dict[str, Any]], folder: Path | None = None) -> dict[str, Any]:
    """Return named arrays from a folder, by default the user's cache. They are computed if missing or damaged."""
    path = (folder or cache_folder()) / f"{name}.npz"
    try:
        return dict(np.load(path))
    except OSError, ValueError, EOFError, zipfile.BadZipFile:
        arrays = compute()
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, **arrays)
    return arrays


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_durably(target: Path, content: bytes) -> None:
    """Write a file that nothing can rebuild, so that it is whole on disk before the store refers to it."""
    with replacing(target) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def flush_to_disk(folder: Path) -> None:
    """Wait until every file in a folder is on the disk."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("r+b") as file:
            os.fsync(file.fileno())
