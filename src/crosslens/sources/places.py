"""Reaches the bytes that a locator points to: on a disk, in S3-compatible storage, or in a tar shard."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from crosslens.buckets import s3
from crosslens.locators import (
    S3_SCHEME,
    Download,
    File,
    Locator,
    ReadKept,
    S3Object,
    TarMember,
    Upload,
    VectorRow,
    download_name,
    in_s3,
)
from crosslens.media import is_video

_ON_WINDOWS = sys.platform == "win32"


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
    as they were. It costs a hash of the file after a `chmod`, never an encoding. Windows gives the creation time in
    its place, and hands that on to a file that takes another's name, so there the file's number is used.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino if _ON_WINDOWS else status.st_ctime_ns}"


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


def open_file(path: str) -> BinaryIO:
    """Open a local file or an object, for reading at any offset."""
    if not in_s3(path):
        return open(path, "rb")
    try:
        file: BinaryIO = s3().open_input_file(path.removeprefix(S3_SCHEME))
    except ValueError as error:  # Arrow refuses some keys that S3 allows, such as one with `//`
        raise OSError(errno.EINVAL, f"{error}. Rename the object") from error
    return file


def _nothing_kept(name: str) -> bytes:
    raise OSError(errno.ENOENT, "only its collection can read it", name)


def image_at(locator: Locator, kept: ReadKept) -> str | bytes:
    """Return what `decode` takes: a plain file's path, or any other image's bytes. Raises `OSError`."""
    match locator:
        case File(path):
            return path
        case Upload(name):
            return kept(f"uploads/{name}")
        case Download(url):
            return kept(download_name(url))
        case S3Object(path):
            return _read(path, 0, None)
        case TarMember(_, shard, offset, size):
            return _read(shard, offset, size)
    raise OSError(errno.ENOENT, "a ready vector has no image")


@contextmanager
def content_at(locator: Locator, kept: ReadKept = _nothing_kept) -> Iterator[str | bytes]:
    """Do as `image_at` does, but give any video as a local file, so that it need not fit in memory."""
    if not (isinstance(locator, S3Object | TarMember) and is_video(locator.path)):
        yield image_at(locator, kept)
        return
    with tempfile.TemporaryDirectory(prefix="crosslens-") as folder:
        with open(path := os.path.join(folder, "video"), "wb") as copy:
            if isinstance(locator, TarMember):
                copy.write(_read(locator.shard, locator.offset, locator.size))
            else:
                with _plain_errors(), open_file(locator.path) as file:
                    shutil.copyfileobj(file, copy, 1 << 23)
        yield path


def _read(path: str, offset: int, size: int | None) -> bytes:
    with _plain_errors(), open_file(path) as file:
        file.seek(offset)
        return file.read() if size is None else file.read(size)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Arrow's errors have no `strerror`."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno or errno.EIO, error.strerror or str(error)) from error
