"""Images that are not plain files: objects in S3-compatible storage, and members of tar shards."""

import errno
import functools
import os
import re
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from pyarrow.fs import S3FileSystem

S3 = "s3://"
_MEMBER = "@"
_SHARD_NAME = re.compile(r"(^|[_-])(?!(19|20)\d\d\.)\d{4,6}(-of-\d+)?\.tar$")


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


def is_shard(name: str) -> bool:
    """Tell a shard by its number, such as `00012.tar` or `train-0003.tar`, from a backup that lies among photos."""
    return bool(_SHARD_NAME.search(name))


def member_stamp(shard: str, shard_stamp: str, offset: int, size: int) -> str:
    """Return the stamp of an image in a shard. It also says where the shard's path ends, and where the bytes are."""
    return f"{_MEMBER} {len(shard)} {offset} {size} {shard_stamp}"


def is_plain_file(path: str, stamp: str) -> bool:
    """Say whether the operating system knows an image by its path."""
    return not in_s3(path) and not stamp.startswith(_MEMBER)


def image_at(path: str, stamp: str) -> str | bytes:
    """Return what `decode` takes: a plain file's path, or any other image's bytes. Raises `OSError`."""
    if is_plain_file(path, stamp):
        return path
    length, offset, size = map(int, stamp.split()[1:4]) if stamp.startswith(_MEMBER) else (len(path), 0, None)
    try:
        with open_file(path[:length]) as file:
            file.seek(offset or 0)
            return file.read() if size is None else file.read(size)
    except OSError as error:  # Arrow's errors have no `strerror`
        raise OSError(error.errno or errno.EIO, error.strerror or str(error)) from error
