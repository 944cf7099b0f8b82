"""A table or annotation file whose rows describe images."""

import functools
import logging
import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from crosslens.errors import SourceError
from crosslens.media import SUFFIXES
from crosslens.records import Entry, Skipped, Unreachable, printable
from crosslens.sources.annotations import annotation_rows
from crosslens.sources.columns import Columns, names_image
from crosslens.sources.options import SourceOptions
from crosslens.sources.stamps import stamp_of
from crosslens.sources.table import NoHeaderError, Row, Table
from crosslens.sources.values import Conventions

log = logging.getLogger(__name__)


class NoImageColumnError(SourceError):
    """A table does not say which image each row is about."""


class Finder(Protocol):
    """Finds the image that a row means."""

    def find(self, name: str, place: str) -> tuple[str, str] | Skipped:
        """Return its path and stamp."""


def list_catalogue(location: str, options: SourceOptions, finder: Finder | None = None) -> Iterator[Entry | Skipped]:
    """Yield an entry for each row whose image exists. The table is streamed twice: to survey it, then to list it."""

    def is_header(names: list[str]) -> bool:
        return names_image(names, options.columns) and all(os.path.splitext(name)[1] not in SUFFIXES for name in names)

    path = Path(location)
    table = Table(path, is_header, encoding=options.encoding)
    rows: Iterable[Row] = table
    if path.suffix.lower() == ".json" and isinstance(table.document, dict):
        rows = annotation_rows(table.document, path)
    conventions = Conventions([options.dates, options.decimal])
    columns = _survey(path, rows, options, conventions)
    if table.separator != ";":  # semicolons suggest a country where the comma is the decimal mark
        conventions.assumed.add("point")
    log.info("%s has %s", path.name, columns)
    finder = finder or _ImageFinder(path, options.images)
    for number, cells in rows:
        place = f"row {number} of {path.name}"
        name = (columns.single("image", cells) or "").replace("\\", "/").removeprefix("./")
        if not name or "://" in name:
            yield Skipped(name or location, f"{place}: {'images are not downloaded' if name else 'no image is named'}")
            continue
        try:
            description = columns.describe(cells, conventions)
        except SourceError as error:
            raise SourceError(f"{path}, row {number}: {error}") from error
        found = finder.find(name, place)
        if isinstance(found, Skipped):
            yield found
        else:
            if options.folder_labels:
                description.labels.append(printable(os.path.basename(os.path.dirname(found[0]))))
            yield Entry(found[0], name, found[1], columns.single("id", cells), description)


def list_metadata(
    table: str, prefix: str, options: SourceOptions, finder: Finder | None = None
) -> Iterator[Entry | Skipped]:
    """List a table that lies among the images, in the subfolder `prefix` of a source."""
    try:
        for found in list_catalogue(table, replace(options, images=None), finder):
            yield found._replace(name=prefix + found.name) if isinstance(found, Entry) else found
    except NoImageColumnError as error:  # some other program's file of the same name
        if options.columns:
            raise
        yield Unreachable(table, str(error))
    except OSError as error:
        raise SourceError(f"Cannot read {table}: {error.strerror}. Fix its permissions or move it.") from error


def _survey(path: Path, rows: Iterable[Row], options: SourceOptions, conventions: Conventions) -> Columns:
    names: dict[str, None] = {}
    try:
        for _, cells in rows:
            for name, cell in cells.items():
                names[name] = None
                if isinstance(cell, str):
                    conventions.observe(name, cell)
        if names and not names_image(names, options.columns):
            raise NoHeaderError(f"it has {', '.join(names)}")
    except NoHeaderError as error:
        raise NoImageColumnError(
            f"{path} has no column of image paths ({error}). Call it file_name, or pass --column image=NAME."
        ) from error
    return Columns(list(names), options.columns if names else {})


class _ImageFinder:
    """Finds the file that a row means, forgiving the letter case as Windows and macOS do."""

    def __init__(self, table: Path, images: str | None) -> None:
        if images and not os.path.isdir(images):
            raise SourceError(f"There is no folder {images}. Check --images.")
        coco_split = table.stem.rpartition("_")[2]  # annotations/captions_val2017.json goes with val2017/
        usual = [
            table.parent,
            table.parent / "images",
            table.parent / coco_split,
            table.parent.parent / coco_split,
        ]
        self._bases = [images] if images else [str(base) for base in usual if base.is_dir()]
        self._real_folder = functools.lru_cache(maxsize=4096)(os.path.realpath)
        self._children = functools.lru_cache(maxsize=64)(_children_by_folded_name)

    def find(self, name: str, place: str) -> tuple[str, str] | Skipped:
        """Return the file's real path and stamp."""
        for spell in (os.path.join, self._respell):
            for base in self._bases:
                folder, file_name = os.path.split(spell(base, name))
                path = os.path.join(folder, file_name)
                try:
                    path = os.path.join(self._real_folder(folder), file_name)
                    status = os.lstat(path)
                    if stat.S_ISLNK(status.st_mode):
                        status = os.stat(path := os.path.realpath(path))
                except (FileNotFoundError, NotADirectoryError, ValueError):
                    continue
                except OSError as error:
                    return Unreachable(path, f"{place}: cannot be read: {error.strerror}")
                if stat.S_ISREG(status.st_mode):
                    return path, stamp_of(status)
        return Skipped(os.path.join(self._bases[0], name), f"{place}: no such image")

    def _respell(self, path: str, name: str) -> str:
        for part in name.split("/"):
            path = os.path.join(path, self._children(path).get(_fold(part), part))
        return path


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _children_by_folded_name(folder: str) -> dict[str, str]:
    try:
        return {_fold(name): name for name in sorted(os.listdir(folder))}
    except (OSError, ValueError):
        return {}
