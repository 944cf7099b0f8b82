"""What the folder walk needs of a file system."""

import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from crosslens.sources.places import stamp_of


class Child(Protocol):
    """A file or folder in a folder, as `os.DirEntry` describes one."""

    @property
    def name(self) -> str:
        """Its own name."""

    @property
    def path(self) -> str:
        """Its whole path."""

    def is_dir(self, *, follow_symlinks: bool = ...) -> bool:
        """Say whether it is a folder."""

    def is_symlink(self) -> bool:
        """Say whether it is a link."""


class Tree(Protocol):
    """A disk or a bucket. Each method raises `OSError` if it cannot answer."""

    def children(self, folder: str) -> list[Child]:
        """Return a folder's files and folders."""

    def stamp(self, path: str) -> str | None:
        """Return text that changes when a file does, or None for what is not a regular file."""

    def version(self, path: str) -> str:
        """Return text that changes when a table is written again."""

    def on_disk(self, path: str) -> AbstractContextManager[Path]:
        """Yield a local file with the same name and content."""


class LocalTree:
    """The disks. Arrow's local file system reports neither links nor status-change times, so this uses `os`."""

    def children(self, folder: str) -> list[Child]:
        """Return a folder's files and folders."""
        with os.scandir(folder) as scan:
            return list(scan)

    def stamp(self, path: str) -> str | None:
        """Return a regular file's stamp."""
        status = os.stat(path)
        return stamp_of(status) if stat.S_ISREG(status.st_mode) else None

    def version(self, path: str) -> str:
        """Return a file's size and modification time."""
        status = os.stat(path)
        return f"{status.st_size} {status.st_mtime_ns}"

    @contextmanager
    def on_disk(self, path: str) -> Iterator[Path]:
        """Yield the file itself."""
        yield Path(path)
