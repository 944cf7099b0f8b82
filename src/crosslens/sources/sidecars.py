"""The `.xmp`, `.txt` and `.caption` files beside an image."""

import os

from crosslens.description import Description, distinct
from crosslens.errors import SourceError
from crosslens.media.xmp import read_xmp
from crosslens.sources.places import open_file

MAX_SIDECAR_BYTES = 4_000_000


def read_sidecar(path: str, encoding: str) -> Description:
    """Read a sidecar from a disk or a bucket."""
    try:
        with open_file(path) as file:
            return sidecar_words(file.read(MAX_SIDECAR_BYTES + 1), os.path.splitext(path)[1].lower(), encoding)
    except OSError as error:
        raise SourceError(f"cannot be read: {error}") from error


def sidecar_words(content: bytes, suffix: str, encoding: str) -> Description:
    """Read XMP, or a text in which each line is a caption."""
    if len(content) > MAX_SIDECAR_BYTES:
        raise SourceError(f"larger than the limit of {MAX_SIDECAR_BYTES // 1_000_000} MB for a sidecar")
    try:
        if suffix == ".xmp":
            return read_xmp(content)
        return Description(distinct([" ".join(line.split()) for line in content.decode(encoding).splitlines()]))
    except UnicodeError as error:
        raise SourceError("not UTF-8 text: save it as UTF-8, or pass --encoding") from error
    except (SyntaxError, ValueError, LookupError) as error:
        raise SourceError(f"cannot be read: {error}") from error
