"""Where caches live, which drives are remote, and how files appear whole or not at all."""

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

_NETWORK_TYPES = (
    *("nfs", "cifs", "smb", "afp", "afs", "9p", "ceph", "glusterfs", "lustre", "webdav", "davfs"),
    *("sshfs", "rclone", "s3fs", "gcsfuse", "gvfsd", "vboxsf"),
)


def cache_folder() -> Path:
    """Return the folder for prepared encoders, which all collections share."""
    return Path(os.environ.get("CROSSLENS_CACHE") or platformdirs.user_cache_dir("crosslens"))


def is_on_network(folder: Path, *, or_below: bool = False) -> bool:
    """Say whether a folder is on a network drive or, with `or_below`, has one mounted within it."""
    import psutil

    every = psutil.disk_partitions(all=True)
    above = [mount for mount in every if folder.is_relative_to(mount.mountpoint)]
    mounts = sorted(above, key=lambda mount: len(mount.mountpoint))[-1:]
    if or_below:
        mounts += [mount for mount in every if Path(mount.mountpoint).is_relative_to(folder)]
    return folder.drive.startswith("\\\\") or any(
        mount.fstype.removeprefix("fuse.").startswith(_NETWORK_TYPES) or "remote" in mount.opts.split(",")
        for mount in mounts
    )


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


def loaded_arrays(path: Path) -> dict[str, Any] | None:
    """Return a file's named arrays, or None if it is missing or damaged."""
    try:
        return dict(np.load(path))
    except OSError, ValueError, EOFError, zipfile.BadZipFile:
        return None


def cached_arrays(name: str, compute: Callable[[], dict[str, Any]], folder: Path | None = None) -> dict[str, Any]:
    """Return named arrays from a folder, by default the user's cache. They are computed if missing or damaged."""
    path = (folder or cache_folder()) / f"{name}.npz"
    if arrays := loaded_arrays(path):
        return arrays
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


def write_new(target: Path, write: Callable[[Path], object]) -> bool:
    """Have `write` fill a file, which takes the name `target` unless something has that. Say whether it did."""
    if os.path.lexists(target):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}")
    try:
        write(draft)
        target.touch(exist_ok=False)  # a rename alone would replace what has appeared meanwhile
        draft.replace(target)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    return True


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
