"""S3-compatible storage as a tree of folders, through `pyarrow.fs`."""

import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyarrow.fs import FileSelector, FileType, LocalFileSystem, copy_files

from crosslens.buckets import ADVICE, s3
from crosslens.errors import SourceError
from crosslens.locators import S3_SCHEME
from crosslens.sources.trees import Child


@dataclass(slots=True)
class _Child:
    name: str
    path: str
    is_folder: bool

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self.is_folder

    def is_symlink(self) -> bool:
        return False


class BucketTree:
    """An object, or everything below a prefix. It is listed once, since each request costs a round trip."""

    def __init__(self, location: str) -> None:
        self.location = location
        bare = location.removeprefix(S3_SCHEME)
        try:
            found = [s3().get_file_info(bare)]
            if found[0].type != FileType.File:
                found = s3().get_file_info(FileSelector(bare, recursive=True))
        except (OSError, ValueError) as error:
            cause = "there is nothing there" if isinstance(error, FileNotFoundError) else error
            raise SourceError(f"Cannot list {location}: {cause}. {ADVICE}") from error
        self.stamps: dict[str, str] = {}
        self._children: dict[str, list[Child]] = defaultdict(list)
        for info in found:
            path = S3_SCHEME + info.path
            if info.is_file:
                self.stamps[path] = f"{info.size} {info.mtime_ns}"
                self._add(path, is_folder=False)

    def _add(self, path: str, *, is_folder: bool) -> None:
        """Derive the folders from the keys, so that one with `//` is reached like any other."""
        parent, _, name = path.rpartition("/")
        if parent not in self._children and len(parent) > len(self.location):
            self._add(parent, is_folder=True)
        self._children[parent].append(_Child(name, path, is_folder))

    def children(self, folder: str) -> list[Child]:
        """Return the objects and prefixes directly below a prefix."""
        return self._children[folder]

    def stamp(self, path: str) -> str | None:
        """Return an object's size and modification time."""
        return self.stamps.get(path)

    def version(self, path: str) -> str:
        """Return an object's stamp."""
        return self.stamps[path]

    @contextmanager
    def on_disk(self, path: str) -> Iterator[Path]:
        """Download an object for the length of the block."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, posixpath.basename(path))
            copy_files(path.removeprefix(S3_SCHEME), str(copy), s3(), LocalFileSystem())
            yield copy
