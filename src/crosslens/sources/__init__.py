"""Sources of images: each lists what it holds as `Entry` records, and what it could not as `Skipped`."""

import os
from collections.abc import Iterator
from pathlib import Path

from crosslens.errors import SourceError
from crosslens.media import SUFFIXES
from crosslens.records import Entry, Skipped
from crosslens.sources.folder import FolderWalk
from crosslens.sources.options import TABLE_SUFFIXES, SourceOptions
from crosslens.sources.places import in_s3
from crosslens.sources.stamps import stamp_of
from crosslens.sources.vectors import holds_vectors, list_vectors


def list_source(
    location: str, options: SourceOptions, *, collection: Path, mounts: set[str]
) -> Iterator[Entry | Skipped]:
    """List any kind of source. `mounts` is as in `FolderWalk`."""
    if in_s3(location):
        from crosslens.sources.bucket import list_bucket

        return list_bucket(location, options, collection)
    if holds_vectors(location):
        return list_vectors(location, options)
    if os.path.isdir(location):
        return iter(FolderWalk(location, options, collection=collection, mounts=mounts))
    suffix = os.path.splitext(location)[1].lower()
    if suffix in SUFFIXES:
        return iter([Entry(location, os.path.basename(location), stamp_of(os.stat(location)))])
    if suffix == ".tar":
        from crosslens.sources.shards import list_shard

        return list_shard(location, "", stamp_of(os.stat(location)), options, collection)
    if suffix in TABLE_SUFFIXES:
        from crosslens.sources.bucket import finder_for
        from crosslens.sources.catalogue import list_catalogue

        return list_catalogue(location, options, finder_for(options.images or ""))
    kinds = ", ".join((*TABLE_SUFFIXES, ".tar"))
    raise SourceError(f"Cannot index {location}. Give a folder, an image, or a {kinds} file.")
