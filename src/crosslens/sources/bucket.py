"""A prefix, shard or table in S3-compatible storage."""

import json
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pyarrow.fs import FileInfo, FileSelector, FileType

from crosslens.errors import SourceError
from crosslens.images import SUFFIXES
from crosslens.records import Description, Entry, Skipped
from crosslens.sources.catalogue import list_catalogue
from crosslens.sources.options import METADATA_NAMES, SIDECAR_SUFFIXES, TABLE_SUFFIXES, SourceOptions
from crosslens.sources.places import S3, in_s3, is_shard, open_file, s3
from crosslens.sources.shards import list_shard


def _stamps(location: str) -> dict[str, str]:
    """Return the stamp of the object at a location, or of each one below it."""
    bare = location.removeprefix(S3)
    try:
        only: FileInfo = s3().get_file_info(bare)
        found = [only] if only.type == FileType.File else s3().get_file_info(FileSelector(bare, recursive=True))
    except (OSError, ValueError) as error:
        cause = "there is nothing there" if isinstance(error, FileNotFoundError) else error
        raise SourceError(
            f"Cannot list {location}: {cause}. Check the name, AWS_ENDPOINT_URL, AWS_REGION and your credentials."
        ) from error
    return {S3 + one.path: f"{one.size} {one.mtime_ns}" for one in found if one.type == FileType.File}


class BucketFinder:
    """Finds a table's images below a prefix, which is listed once."""

    def __init__(self, base: str, stamps: dict[str, str] | None = None) -> None:
        self._base, self._stamps = base, stamps or _stamps(base)

    def find(self, name: str, place: str) -> tuple[str, str] | Skipped:
        """Return the object's address and stamp."""
        for path in (f"{self._base}/{name}", f"{self._base}/images/{name}"):
            if path in self._stamps:
                return path, self._stamps[path]
        return Skipped(f"{self._base}/{name}", f"{place}: no such image")


def finder_for(images: str) -> BucketFinder | None:
    """Return what finds a table's images, unless they are in a local folder."""
    return BucketFinder(images) if in_s3(images) else None


def list_bucket(location: str, options: SourceOptions) -> Iterator[Entry | Skipped]:
    """List what a folder with the same files would give."""
    stamps = _stamps(location)
    root = posixpath.dirname(location) if location in stamps else location
    for path in sorted(stamps, key=lambda path: (path.count("/"), path)):
        (folder, file_name), (stem, suffix) = posixpath.split(path), posixpath.splitext(path)
        name, suffix = path[len(root) + 1 :], suffix.lower()
        if "/." in f"/{name}":
            continue
        if is_shard(file_name.lower()) or (path == location and suffix == ".tar"):
            yield from list_shard(path, "" if path == location else f"{name}/", stamps[path], options)
        elif suffix in SUFFIXES:
            candidates = (start + end for start in (stem, path) for end in sorted(SIDECAR_SUFFIXES))
            beside = [(sidecar, stamps[sidecar]) for sidecar in candidates if sidecar in stamps]
            words = (
                Description(labels=[posixpath.basename(folder)]) if options.folder_labels and folder != root else None
            )
            yield Entry(path, name, stamps[path], None, words, json.dumps(beside) if beside else None)
        elif path == location and suffix in TABLE_SUFFIXES:
            yield from _list_table(path, options, finder_for(options.images or folder))
        elif file_name.lower() in METADATA_NAMES:
            for found in _list_table(path, replace(options, images=None), BucketFinder(folder, stamps)):
                yield found._replace(name=found.path[len(root) + 1 :]) if isinstance(found, Entry) else found


def _list_table(path: str, options: SourceOptions, finder: BucketFinder | None) -> Iterator[Entry | Skipped]:
    with tempfile.TemporaryDirectory() as folder:
        with open_file(path) as original, (copy := Path(folder, posixpath.basename(path))).open("wb") as file:
            shutil.copyfileobj(original, file)
        yield from list_catalogue(str(copy), options, finder)
