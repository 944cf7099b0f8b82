"""Reaches the bytes that a locator points to: on a disk, in S3-compatible storage, or in a tar shard."""

import errno
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from crosslens.locators import (
    S3_SCHEME,
    Download,
    File,
    Locator,
    S3Object,
    TarMember,
    Upload,
    VectorRow,
    download_name,
    in_s3,
)

if TYPE_CHECKING:
    from pyarrow.fs import S3FileSystem


def resolved(location: str | os.PathLike[str]) -> str:
    """Return the one spelling of a source or folder."""
    text = os.fspath(location)
    return text.rstrip("/") if in_s3(text) else os.path.realpath(os.path.expanduser(text))


def may_exist(location: str) -> bool:
    """Say whether a source is there, as far as can be told without the network."""
    return in_s3(location) or os.path.exists(os.path.expanduser(location))


def stamp_of(status: os.stat_result) -> str:
    """Return text that changes when the file does.

    The status-change time is included because renames and tag editors can leave size and modification time
    as they were. It costs a hash of the file after a `chmod`, never an encoding.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def has_neighbours(path: str) -> bool:
    """Say whether a missing file's folder still holds others, so that it was deleted and not unmounted."""
    try:
        with os.scandir(os.path.dirname(path)) as children:
            return any(children)
    except OSError:
        return False


def local_file(locator: Locator | None) -> str | None:
    """Return the user's file on a disk that holds an asset, if one does."""
    match locator:
        case File(path) | VectorRow(array=path):
            return path
        case TarMember(shard=shard) if not in_s3(shard):
            return shard
    return None


def is_gone(locator: Locator | None) -> bool:
    """Say whether an asset's file is known not to be where it was."""
    path = local_file(locator)
    if path is None:
        return False
    try:
        os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return True
    except OSError, ValueError:  # such as a folder that cannot be entered, where the file may well be
        return False
    return False


@functools.cache
def s3() -> S3FileSystem:
    """Connect, with the credentials, region and endpoint of the usual `AWS_` variables."""
    from pyarrow.fs import S3FileSystem

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_REGION"))


def open_file(path: str) -> BinaryIO:
    """Open a local file or an object, for reading at any offset."""
    return s3().open_input_file(path.removeprefix(S3_SCHEME)) if in_s3(path) else open(path, "rb")


def image_at(locator: Locator, uploads: Path) -> str | bytes:
    """Return what `decode` takes: a plain file's path, or any other image's bytes. Raises `OSError`."""
    match locator:
        case File(path):
            return path
        case Upload(name):
            return str(uploads / name)
        case Download(url):
            return str(uploads.with_name("downloads") / download_name(url))
        case S3Object(path):
            return _read(path, 0, None)
        case TarMember(_, shard, offset, size):
            return _read(shard, offset, size)
    raise OSError(errno.ENOENT, "a ready vector has no image")


def _read(path: str, offset: int, size: int | None) -> bytes:
    try:
        with open_file(path) as file:
            file.seek(offset)
            return file.read() if size is None else file.read(size)
    except OSError as error:  # Arrow's errors have no `strerror`
        raise OSError(error.errno or errno.EIO, error.strerror or str(error)) from error
