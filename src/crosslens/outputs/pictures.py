"""The files that an export is about, their names, and what became of them."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from crosslens.errors import UnknownItemError
from crosslens.locators import Download
from crosslens.media import SUFFIXES, suffix_in
from crosslens.previews import Picture
from crosslens.records import Skipped, printable
from crosslens.store import Store

_LONGEST_STEM = 240  # bytes, which leaves room for a number and a suffix


@dataclass
class OutputReport:
    """`unchanged` counts the files that were there already, just as they would have been written."""

    written: int = 0
    unchanged: int = 0
    skipped: list[Skipped] = field(default_factory=list)

    def count(self, *, is_new: bool) -> None:
        """Note a file that is in its place now."""
        self.written += is_new
        self.unchanged += not is_new

    def skip(self, path: object, cause: Exception | str) -> None:
        """Note a file that is not."""
        self.skipped.append(Skipped(printable(str(path)), printable(getattr(cause, "strerror", None) or str(cause))))


def pictures_of(store: Store, keys: Iterable[int], report: OutputReport) -> Iterator[Picture]:
    """Yield each file of some items, and of the others in their stacks, once."""
    seen: set[str] = set()
    for key in keys:
        for item in store.items.read([key, *store.items.stack_of(key)]).values():
            if not item.paths:
                report.skip(item.id, "it has no picture")
            for number, path in enumerate(item.paths):
                try:
                    if path not in seen:
                        picture = Picture.of(store, item.key, number)
                        picture.check_available()
                        yield picture
                except UnknownItemError as error:
                    report.skip(path, error)
                seen.add(path)


def file_name(picture: Picture) -> str:
    """Return a name for a copy. A URL may end in anything."""
    path = picture.locator.path
    name = (
        posixpath.basename(path.partition("?")[0]) if isinstance(picture.locator, Download) else os.path.basename(path)
    )
    stem, suffix = os.path.splitext(name) if suffix_in(name) in SUFFIXES else (name, ".jpg")
    return os.fsdecode(os.fsencode(stem.replace("\\", "_").lstrip(".") or "picture")[:_LONGEST_STEM]) + suffix
