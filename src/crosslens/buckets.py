"""Objects in S3-compatible storage, by their `s3://` addresses."""

import functools
import os
from typing import TYPE_CHECKING

from crosslens.locators import S3_SCHEME

if TYPE_CHECKING:
    from pyarrow.fs import S3FileSystem

ADVICE = "Check the name, AWS_ENDPOINT_URL, AWS_REGION and your credentials."


@functools.cache
def s3() -> S3FileSystem:
    """Connect, with the credentials, region and endpoint of the usual `AWS_` variables."""
    from pyarrow.fs import S3FileSystem

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_REGION"))


def read(address: str) -> bytes:
    """Return an object's bytes."""
    with s3().open_input_file(address.removeprefix(S3_SCHEME)) as file:
        return bytes(file.read())


def write(address: str, content: bytes) -> None:
    """Store an object."""
    with s3().open_output_stream(address.removeprefix(S3_SCHEME), compression=None) as file:
        file.write(content)


def delete(address: str) -> None:
    """Delete an object."""
    s3().delete_file(address.removeprefix(S3_SCHEME))
