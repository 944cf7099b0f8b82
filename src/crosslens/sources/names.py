"""What a file's name says that it is, in a folder or a bucket."""

import re
from typing import Literal

from crosslens.media import SUFFIXES

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson", ".json", ".parquet", ".xml")
FileKind = Literal["clutter", "metadata", "sidecar", "image", "shard"]
_SIDECAR_SUFFIXES = {".xmp", ".txt", ".caption"}
_METADATA_NAMES = {f"metadata{suffix}" for suffix in TABLE_SUFFIXES} - {"metadata.txt", "metadata.json", "metadata.xml"}
# Thumbnails, bins and snapshots that NAS boxes and operating systems keep among the photos.
_CLUTTER = {
    *("@eadir", "@recycle", "@recently-snapshot", "@__thumb", "#recycle", "#snapshot", "$recycle.bin"),
    *("__macosx", "system volume information", "lost+found"),
}
# Numbered as `00012.tar` or `train-0003.tar` is, unlike a backup such as `photos-2019.tar`.
_SHARD_NAME = re.compile(r"(^|[_-])(?!(19|20)\d\d\.)\d{4,6}(-of-\d+)?\.tar$")


def kind_of(lower_name: str) -> FileKind | None:
    """Classify the lower-case name of a file or folder."""
    suffix = lower_name[lower_name.rfind(".") :]
    if lower_name.startswith(".") or lower_name in _CLUTTER or suffix == ".lrdata":
        return "clutter"
    if suffix in SUFFIXES:
        return "image"
    if lower_name in _METADATA_NAMES:
        return "metadata"
    if suffix in _SIDECAR_SUFFIXES:
        return "sidecar"
    return "shard" if _SHARD_NAME.search(lower_name) else None
