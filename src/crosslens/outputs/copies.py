"""Copies a photo's files without replacing any. They keep a common name, by which programs pair them."""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from crosslens.errors import UnknownItemError
from crosslens.files import write_new
from crosslens.locators import File, S3Object, locate
from crosslens.media.content import file_hash
from crosslens.outputs.pictures import OutputReport, file_name, pictures_of
from crosslens.previews import Picture
from crosslens.sources.places import content_at
from crosslens.sources.sidecars import sidecar_files
from crosslens.sources.stacks import shared_stem
from crosslens.store import Store


class Copy(NamedTuple):
    """The `content` of the file at `path`. A number goes between the `stem` and the `ending` of its name."""

    path: str
    content: str | bytes
    stem: str
    ending: str

    def name(self, number: int) -> str:
        """Return `a.jpg`, `a (2).jpg` and so on."""
        return f"{self.stem}{f' ({number})' if number > 1 else ''}{self.ending}"

    def is_at(self, target: Path) -> bool:
        """Say whether an earlier copy is there."""
        size = len(self.content) if isinstance(self.content, bytes) else os.path.getsize(self.content)
        return target.is_file() and target.stat().st_size == size and file_hash(str(target)) == file_hash(self.content)


def namesakes_of(store: Store, keys: Iterable[int], report: OutputReport) -> list[list[Picture]]:
    """Return the pictures of some items, with those of a stack together."""
    return [list(own) for _, own in itertools.groupby(pictures_of(store, keys, report), _common_name)]


def _common_name(picture: Picture) -> tuple[str, ...]:
    folder, name = os.path.split(picture.locator.path)
    return (folder, shared_stem(name)) if isinstance(picture.locator, File | S3Object) else (folder, name)


def opened(store: Store, pictures: list[Picture], report: OutputReport, stack: ExitStack) -> list[Copy]:
    """Return the pictures and their sidecars that can be read. Their contents last as long as `stack`."""
    copies: dict[str, Copy] = {}
    for picture in pictures:
        path, (stem, suffix) = picture.locator.path, os.path.splitext(file_name(picture))
        try:
            copies[path] = Copy(path, stack.enter_context(picture.content(store)), stem, suffix)
            for path, ending in _sidecar_endings(picture, suffix):
                content = stack.enter_context(content_at(locate(path)))
                copies.setdefault(path, Copy(path, content, stem, ending))
        except (OSError, UnknownItemError) as error:
            report.skip(path, error)
    return list(copies.values())


def _sidecar_endings(picture: Picture, suffix: str) -> Iterator[tuple[str, str]]:
    """`a.xmp` stays so. Any other gets the picture's whole name, since Takeout cuts its names short."""
    for path in sidecar_files(picture.sidecars):
        stem, ending = os.path.splitext(path)
        is_shared = stem.lower() == os.path.splitext(picture.locator.path)[0].lower()
        yield path, ending if is_shared else suffix + ending


def copy_under_free_names(copies: list[Copy], folder: Path, report: OutputReport) -> None:
    """Take the first number under which each name is free, or has that very file already."""

    def fits(copy: Copy, target: Path) -> bool:
        return not os.path.lexists(target) or copy.is_at(target)

    number = next(one for one in itertools.count(1) if all(fits(copy, folder / copy.name(one)) for copy in copies))
    for copy in copies:
        target = folder / copy.name(number)
        is_new = write_new(target, partial(_write, copy.content))
        if is_new or copy.is_at(target):
            report.count(is_new=is_new)
        else:
            report.skip(copy.path, f"something else has taken the name {target.name}")


def _write(content: str | bytes, draft: Path) -> None:
    if isinstance(content, bytes):
        draft.write_bytes(content)
    else:
        shutil.copyfile(content, draft)
        status = os.stat(content)
        os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
