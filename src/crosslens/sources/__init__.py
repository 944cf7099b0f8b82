"""Sources of images: each lists what it holds as `Entry` records, and what it could not as `Skipped`."""

import os
from collections.abc import Iterator

from crosslens.errors import SourceError
from crosslens.images import SUFFIXES
from crosslens.records import Entry, Skipped
from crosslens.sources.folder import FolderWalk
from crosslens.sources.options import TABLE_SUFFIXES, SourceOptions
from crosslens.sources.stamps import stamp_of
from crosslens.sources.vectors import holds_vectors, list_vectors


def list_source(location: str, options: SourceOptions, *, avoid: str, mounts: set[str]) -> Iterator[Entry | Skipped]:
    """List a folder, table, set of vectors or single image. `avoid` and `mounts` are as in `FolderWalk`."""
    if holds_vectors(location):
        return list_vectors(location, options)
    if os.path.isdir(location):
        return iter(FolderWalk(location, options, avoid=avoid, mounts=mounts))
    suffix = os.path.splitext(location)[1].lower()
    if suffix in SUFFIXES:
        return iter([Entry(location, os.path.basename(location), stamp_of(os.stat(location)))])
    if suffix in TABLE_SUFFIXES:
        from crosslens.sources.catalogue import list_catalogue

        return list_catalogue(location, options)
    raise SourceError(f"Cannot index {location}. Give a folder, an image, or a {', '.join(TABLE_SUFFIXES)} file.")
