"""Locators as the five columns that store them."""

import os

from crosslens.locators import Download, File, Locator, S3Object, TarMember, Upload, VectorRow

NAMES = ("path", "kind", "container", "start", "size")
LocatorColumns = tuple[bytes, str, bytes | None, int, int]
_WHOLE_FILES: dict[str, type[File | S3Object | Upload | Download]] = {
    "file": File,
    "s3": S3Object,
    "upload": Upload,
    "url": Download,
}
_KINDS = {locator: kind for kind, locator in _WHOLE_FILES.items()}


def to_columns(locator: Locator | None) -> LocatorColumns:
    """Paths are stored as bytes, since a file's name need not be valid text."""
    if locator is None:
        return b"", "none", None, 0, 0
    path = os.fsencode(locator.path)
    if isinstance(locator, VectorRow):
        return path, "vector", os.fsencode(locator.array), locator.row, 0
    if isinstance(locator, TarMember):
        return path, "tar", os.fsencode(locator.shard), locator.offset, locator.size
    return path, _KINDS[type(locator)], None, 0, 0


def from_columns(path: bytes, kind: str, container: bytes, start: int, size: int) -> Locator | None:
    """Undo `to_columns`."""
    if kind == "vector":
        return VectorRow(os.fsdecode(path), os.fsdecode(container), start)
    if kind == "tar":
        return TarMember(os.fsdecode(path), os.fsdecode(container), start, size)
    return None if kind == "none" else _WHOLE_FILES[kind](os.fsdecode(path))
