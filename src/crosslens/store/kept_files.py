"""The files that a collection keeps besides its tables, such as uploads and weights."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from crosslens.files import write_durably

KEPT_FOLDERS = ("uploads", "trash", "downloads", "previews", "fits", "weights", "encoders")


class KeptFiles(ABC):
    """A file is named by its path under one of `KEPT_FOLDERS`. Reading one that is not there raises `OSError`."""

    @abstractmethod
    def shown(self, folder: str) -> str:
        """Return a folder's path as the user knows it."""

    @abstractmethod
    def names(self, folder: str) -> set[str]:
        """List the files in a folder and its subfolders."""

    @abstractmethod
    def time_of(self, name: str) -> float | None:
        """Return when a file was written or moved, or None if there is none."""

    @abstractmethod
    def read(self, name: str) -> bytes:
        """Return a file's bytes."""

    def content(self, name: str) -> str | bytes:
        """Return a file's path if it has one, and else its bytes."""
        return self.read(name)

    @abstractmethod
    def write(self, contents: Mapping[str, bytes], time: float | None = None) -> None:
        """Store files, each of them whole or not at all."""

    @abstractmethod
    def claim(self, name: str) -> bool:
        """Make an empty file, unless something has the name. Say whether it did."""

    @abstractmethod
    def move(self, old: str, new: str) -> None:
        """Rename a file, if it is there."""

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None:
        """Delete those of the files that are there."""

    @abstractmethod
    def on_disk(self, folder: str) -> Path:
        """Return where this machine has a folder's files, having fetched any that it lacks."""

    @abstractmethod
    def share(self, folder: str) -> None:
        """Keep what this machine has added to a folder that `on_disk` gave it."""


class FolderFiles(KeptFiles):
    """They are in the collection's own folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def shown(self, folder: str) -> str:
        """Return a folder's path."""
        return str(self._folder / folder)

    def names(self, folder: str) -> set[str]:
        """List the files, without drafts and locks."""
        names: set[str] = set()
        for parent, folders, files in (self._folder / folder).walk():
            folders[:] = [name for name in folders if not name.startswith(".")]
            prefix = parent.relative_to(self._folder).as_posix()
            names.update(f"{prefix}/{name}" for name in files if not (name.startswith(".") or name.endswith(".lock")))
        return names

    def time_of(self, name: str) -> float | None:
        """Return a file's modification time."""
        with suppress(FileNotFoundError):
            return (self._folder / name).stat().st_mtime
        return None

    def read(self, name: str) -> bytes:
        """Return a file's bytes."""
        return (self._folder / name).read_bytes()

    def content(self, name: str) -> str:
        """Return a file's path."""
        return str(self._folder / name)

    def _place_for(self, name: str) -> Path:
        (self._folder / name.partition("/")[0]).mkdir(0o700, exist_ok=True)
        return self._folder / name

    def write(self, contents: Mapping[str, bytes], time: float | None = None) -> None:
        """Write files, and wait until they are on the disk."""
        for name, content in contents.items():
            write_durably(self._place_for(name), content)
            if time is not None:
                os.utime(self._folder / name, (time, time))

    def claim(self, name: str) -> bool:
        """Make an empty file, unless something has the name."""
        try:
            self._place_for(name).touch(0o600, exist_ok=False)
        except FileExistsError:
            return False
        return True

    def move(self, old: str, new: str) -> None:
        """Rename a file, if it is there."""
        with suppress(FileNotFoundError):
            os.utime((self._folder / old).replace(self._place_for(new)))

    def delete(self, names: Iterable[str]) -> None:
        """Delete those of the files that are there."""
        for name in names:
            (self._folder / name).unlink(missing_ok=True)

    def on_disk(self, folder: str) -> Path:
        """Return the folder itself."""
        return self._folder / folder

    def share(self, folder: str) -> None:
        """What is in the folder is kept already."""
