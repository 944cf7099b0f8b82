"""Finds the image that a table's row names."""

import functools
import os
import posixpath
import stat
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from crosslens.errors import SourceError
from crosslens.locators import in_s3
from crosslens.sources.places import stamp_of
from crosslens.sources.trees import Tree

if TYPE_CHECKING:
    from crosslens.sources.bucket import BucketTree


class Finder(Protocol):
    """Looks names up in the places where a table's images may be."""

    def find(self, name: str) -> tuple[str, str]:
        """Return the image's path and stamp. The stamp is empty if there is no such image.

        Raises `OSError` if the image may exist but cannot be reached.
        """

    def names(self) -> Iterable[str]:
        """Return the names of all the files in the first place."""


def finder_for(tree: Tree, table: str, images: str | None) -> Finder:
    """Return the finder for a table, given the folder or prefix of its images if that is not the table's own."""
    base = images or posixpath.dirname(table)
    if not in_s3(base):
        return _LocalFinder(Path(table), images)
    from crosslens.sources.bucket import BucketTree

    if isinstance(tree, BucketTree) and f"{base}/".startswith(f"{tree.location}/"):
        return _BucketFinder(tree, base)
    return _BucketFinder(BucketTree(base), base)


class _BucketFinder:
    def __init__(self, tree: BucketTree, base: str) -> None:
        self._tree, self._base = tree, base

    def names(self) -> Iterable[str]:
        return (path[len(self._base) + 1 :] for path in self._tree.stamps if path.startswith(f"{self._base}/"))

    def find(self, name: str) -> tuple[str, str]:
        for path in (f"{self._base}/{name}", f"{self._base}/images/{name}"):
            if stamp := self._tree.stamp(path):
                return path, stamp
        return f"{self._base}/{name}", ""


class _LocalFinder:
    """Forgives the letter case, as Windows and macOS do."""

    def __init__(self, table: Path, images: str | None) -> None:
        if images and not os.path.isdir(images):
            raise SourceError(f"There is no folder {images}. Check --images.")
        coco_split = table.stem.rpartition("_")[2]  # annotations/captions_val2017.json goes with val2017/
        usual = [table.parent, table.parent / "images", table.parent / coco_split, table.parent.parent / coco_split]
        self._bases = [images] if images else [str(base) for base in usual if base.is_dir()]
        self._is_rebased = bool(images)
        self._real_folder = functools.lru_cache(maxsize=4096)(os.path.realpath)
        self._children = functools.lru_cache(maxsize=64)(_children_by_folded_name)

    def find(self, name: str) -> tuple[str, str]:
        for spell in (os.path.join, self._respell):
            for base in self._bases:
                if found := self._file_at(spell(base, name)):
                    return found
        if self._is_rebased and os.path.isabs(name):  # the folder has moved since the table was written
            parts = name.split("/")
            for start in range(1, len(parts)):
                if found := self._file_at(os.path.join(self._bases[0], *parts[start:])):
                    return found
        return os.path.normpath(os.path.join(self._bases[0], name)).replace("\0", ""), ""

    def names(self) -> Iterable[str]:
        base = Path(self._bases[0])
        for folder, _, files in base.walk():
            prefix = "" if folder == base else f"{folder.relative_to(base).as_posix()}/"
            yield from (prefix + name for name in files)

    def _file_at(self, path: str) -> tuple[str, str] | None:
        folder, file_name = os.path.split(path)
        try:
            path = os.path.join(self._real_folder(folder), file_name)
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                path = os.path.realpath(path)
                status = os.stat(path)
        except FileNotFoundError, NotADirectoryError, ValueError:
            return None
        return (path, stamp_of(status)) if stat.S_ISREG(status.st_mode) else None

    def _respell(self, path: str, name: str) -> str:
        for part in name.split("/"):
            path = os.path.join(path, self._children(path).get(fold_name(part), part))
        return path


def fold_name(name: str) -> str:
    """Spell a file's name as a system that ignores letter case compares it."""
    return unicodedata.normalize("NFC", name).casefold()


def _children_by_folded_name(folder: str) -> dict[str, str]:
    try:
        return {fold_name(name): name for name in sorted(os.listdir(folder))}
    except OSError, ValueError:
        return {}
