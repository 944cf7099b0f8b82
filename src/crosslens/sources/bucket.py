"""A prefix, shard or table in S3-compatible storage."""

import json
import posixpath
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow.fs import FileInfo, FileSelector, FileType

from crosslens.errors import SourceError
from crosslens.records import Description, Entry, Skipped
from crosslens.sources.catalogue import list_catalogue, list_metadata
from crosslens.sources.names import role_of
from crosslens.sources.options import TABLE_SUFFIXES, SourceOptions
from crosslens.sources.places import S3, in_s3, open_file, s3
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


def list_bucket(location: str, options: SourceOptions, collection: Path) -> Iterator[Entry | Skipped]:
    """List what a folder or file with the same contents would give."""
    stamps = _stamps(location)
    if location in stamps and location.lower().endswith(TABLE_SUFFIXES):
        with _downloaded(location) as table:
            yield from list_catalogue(table, options, finder_for(options.images or posixpath.dirname(location)))
    elif location in stamps and location.lower().endswith(".tar"):
        yield from list_shard(location, "", stamps[location], options, collection)
    else:
        yield from _list_objects(
            posixpath.dirname(location) if location in stamps else location, stamps, options, collection
        )


def _list_objects(
    root: str, stamps: dict[str, str], options: SourceOptions, collection: Path
) -> Iterator[Entry | Skipped]:
    roles, sidecars = {}, defaultdict(list)
    for path in sorted(stamps, key=lambda path: (path.count("/"), path)):
        if "clutter" not in (along := [role_of(part) for part in path[len(root) + 1 :].lower().split("/")]):
            roles[path] = along[-1]
            if along[-1] == "sidecar":
                sidecars[path.lower().rpartition(".")[0]].append((path, stamps[path]))
    for path, role in roles.items():
        folder, name = posixpath.dirname(path), path[len(root) + 1 :]
        if role == "shard":
            yield from list_shard(path, f"{name}/", stamps[path], options, collection)
        elif role == "image":
            beside = sidecars.get(path.lower().rpartition(".")[0], []) + sidecars.get(path.lower(), [])
            words = (
                Description(labels=[posixpath.basename(folder)]) if options.folder_labels and folder != root else None
            )
            yield Entry(path, name, stamps[path], None, words, json.dumps(beside) if beside else None)
        elif role == "metadata":
            with _downloaded(path) as table:
                yield from list_metadata(
                    table, name.removesuffix(posixpath.basename(path)), options, BucketFinder(folder, stamps)
                )


@contextmanager
def _downloaded(path: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        with open_file(path) as original, (copy := Path(folder, posixpath.basename(path))).open("wb") as file:
            shutil.copyfileobj(original, file)
        yield str(copy)
