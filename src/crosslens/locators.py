"""Where an asset's bytes are. Each locator has a `path`, which is unique to the place and is shown to the user."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

S3_SCHEME = "s3://"


@dataclass(slots=True)
class File:
    """A file on a disk. Its path is absolute, with links resolved."""

    path: str


@dataclass(slots=True)
class S3Object:
    """An object in S3-compatible storage."""

    path: str


@dataclass(slots=True)
class TarMember:
    """A run of bytes in the tar file `shard`, which is on a disk or in S3."""

    path: str
    shard: str
    offset: int
    size: int


@dataclass(slots=True)
class Upload:
    """A file that the collection keeps. Its path is a bare name, so that the collection can move."""

    path: str


@dataclass(slots=True)
class Download:
    """An image on the web, of which the collection keeps a copy. Its path is its URL."""

    path: str


@dataclass(slots=True)
class VectorRow:
    """A row of the `.npy` file `array`. It has no pixels, and its path names no file."""

    path: str
    array: str
    row: int


Locator = File | S3Object | TarMember | Upload | Download | VectorRow
type ReadKept = Callable[[str], str | bytes]
"""Gives the path, or else the bytes, of a file that the collection keeps."""


def in_s3(location: str) -> bool:
    """Say whether a source or a file is in S3-compatible storage."""
    return location.startswith(S3_SCHEME)


def is_url(location: str) -> bool:
    """Say whether a picture is on the web."""
    return location[:8].lower().startswith(("http://", "https://"))


def download_name(url: str) -> str:
    """Return the path of a URL's copy, among the collection's kept files."""
    digest = hashlib.sha256(url.encode(errors="surrogatepass")).hexdigest()
    return f"downloads/{digest[:2]}/{digest[2:32]}"


def locate(path: str) -> File | S3Object:
    """Return the locator of a whole file or object."""
    return S3Object(path) if path.startswith(S3_SCHEME) else File(path)
