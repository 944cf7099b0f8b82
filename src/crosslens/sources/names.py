"""What a file's name says that it is, in a folder or a bucket."""

import re
from collections.abc import Iterable
from typing import Literal

from crosslens.media import SUFFIXES

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson", ".json", ".parquet", ".xml")
FileKind = Literal["clutter", "metadata", "sidecar", "media", "tar"]
_SIDECAR_SUFFIXES = {".xmp", ".txt", ".caption", ".json"}
_METADATA_NAMES = {f"metadata{suffix}" for suffix in TABLE_SUFFIXES} - {"metadata.txt", "metadata.json", "metadata.xml"}
# Thumbnails, bins and snapshots that NAS boxes and operating systems keep among the photos.
_CLUTTER = {
    *("@eadir", "@recycle", "@recently-snapshot", "@__thumb", "#recycle", "#snapshot", "$recycle.bin"),
    *("__macosx", "system volume information", "lost+found", "thumbs.db", "desktop.ini"),
}
_NUMBERED_TAR = re.compile(r"(|.*[_-])(\d{4,12})(?:-of-\d+)?\.tar")
_DATE = re.compile(r"(19|20)\d\d((0[1-9]|1[0-2])(\d\d)?)?")
_NAMES_A_SPLIT = re.compile(r"(^|[_-])(train|training|val|valid|validation|test|shard|part)[_-]$")


def kind_of(lower_name: str) -> FileKind | None:
    """Classify the lower-case name of a file or folder."""
    suffix = lower_name[lower_name.rfind(".") :]
    if lower_name.startswith(".") or lower_name in _CLUTTER or suffix == ".lrdata":
        return "clutter"
    if suffix in SUFFIXES:
        return "media"
    if lower_name in _METADATA_NAMES:
        return "metadata"
    if suffix in _SIDECAR_SUFFIXES:
        return "sidecar"
    return "tar" if suffix == ".tar" else None


def shards_among(lower_names: Iterable[str]) -> set[str]:
    """Return those of a folder's tar files that are numbered as shards are, unlike the backup `photos-2019.tar`."""
    numbered = [match for name in lower_names if (match := _NUMBERED_TAR.fullmatch(name))]
    series = {match[1] for match in numbered if not _DATE.fullmatch(match[2]) or _NAMES_A_SPLIT.search(match[1])}
    return {match[0] for match in numbered if match[1] in series}
