"""Chooses the reader for a source."""

import os

from crosslens.errors import SourceError
from crosslens.locators import in_s3, locate
from crosslens.media import SUFFIXES
from crosslens.records import Entry
from crosslens.sources.folder import FolderWalk
from crosslens.sources.names import TABLE_SUFFIXES
from crosslens.sources.places import stamp_of
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.trees import LocalTree, Tree
from crosslens.sources.vectors import holds_vectors


def is_table(location: str) -> bool:
    """Say whether a source is one table, on a disk or in S3."""
    return location.lower().endswith(TABLE_SUFFIXES) and not os.path.isdir(location)


def list_source(location: str, request: ListRequest) -> Found:
    """List any kind of source."""
    if in_s3(location):
        from crosslens.sources.bucket import BucketTree

        bucket = BucketTree(location)
        if location not in bucket.stamps:
            return iter(FolderWalk(bucket, location, request))
        return _list_file(bucket, location, bucket.stamps[location], request)
    if holds_vectors(location):
        from crosslens.sources.vector_rows import list_vectors

        return list_vectors(location, request)
    if os.path.isdir(location):
        return iter(FolderWalk(LocalTree(), location, request))
    return _list_file(LocalTree(), location, stamp_of(os.stat(location)), request)


def _list_file(tree: Tree, location: str, stamp: str, request: ListRequest) -> Found:
    suffix = os.path.splitext(location)[1].lower()
    if suffix in SUFFIXES:
        return iter([Entry(locate(location), os.path.basename(location), stamp)])
    if suffix == ".tar":
        from crosslens.sources.shards import Shard, list_shards

        return list_shards([Shard(location, "", stamp)], request)
    if suffix in TABLE_SUFFIXES:
        from crosslens.sources.catalogue import list_catalogue

        return list_catalogue(tree, location, request)
    kinds = ", ".join((*TABLE_SUFFIXES, ".tar"))
    raise SourceError(f"Cannot index {location}. Give a folder, an image, a video, or a {kinds} file.")
