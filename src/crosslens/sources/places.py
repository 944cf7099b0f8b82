"""Images that are not plain files: objects in S3-compatible storage, and members of tar shards."""

import errno
import functools
import hashlib
import io
import os
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from pyarrow.fs import S3FileSystem

S3 = "s3://"
_MEMBER = "@"


def in_s3(location: str) -> bool:
    """Say whether a source or an image is in S3-compatible storage."""
    return location.startswith(S3)


def resolved(location: str | os.PathLike[str]) -> str:
    """Return the one spelling of a source or folder."""
    text = os.fspath(location)
    return text.rstrip("/") if in_s3(text) else os.path.realpath(os.path.expanduser(text))


def may_exist(location: str) -> bool:
    """Say whether a source is there, as far as can be told without the network."""
    return in_s3(location) or os.path.exists(os.path.expanduser(location))


@functools.cache
def s3() -> "S3FileSystem":
    """Connect, with the credentials, region and endpoint of the usual `AWS_` variables."""
    from pyarrow.fs import S3FileSystem

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_REGION"))


def open_file(path: str) -> BinaryIO:
    """Open a local file or an object, for reading at any offset."""
    return s3().open_input_file(path.removeprefix(S3)) if in_s3(path) else open(path, "rb")


def member_stamp(name: str, shard_stamp: str, offset: int, size: int) -> str:
    """Return the stamp of an image in a shard. It also says where the shard's path ends, and where the bytes are."""
    return f"{_MEMBER} {len(name) + 1} {offset} {size} {shard_stamp}"


def container(path: str, stamp: str) -> str:
    """Return the file or object that holds an image: its shard, or itself."""
    return path[: -int(stamp.split()[1])] if stamp.startswith(_MEMBER) else path


def image_at(path: str, stamp: str) -> str | bytes:
    """Return what `decode` takes: a plain file's path, or any other image's bytes. Raises `OSError`."""
    holder = container(path, stamp)
    if holder == path and not in_s3(path):
        return path
    try:
        with open_file(holder) as file:
            if holder == path:
                return file.read()
            offset, size = map(int, stamp.split()[2:4])
            file.seek(offset)
            return file.read(size)
    except OSError as error:  # Arrow's errors have no `strerror`
        raise OSError(error.errno or errno.EIO, error.strerror or str(error)) from error


def file_hash(image: str | bytes) -> bytes:
    """Name the bytes of what `image_at` gives."""
    with io.BytesIO(image) if isinstance(image, bytes) else open(image, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:16]
