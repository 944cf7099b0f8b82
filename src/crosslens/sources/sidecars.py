"""The `.xmp`, `.txt` and `.caption` files beside an image."""

from pathlib import Path

from crosslens.errors import SourceError
from crosslens.images.xmp import read_xmp
from crosslens.records import Description

MAX_SIDECAR_BYTES = 4_000_000


def read_sidecar(path: Path, encoding: str) -> Description:
    """Read XMP, or a text file in which each line is a caption."""
    try:
        if path.stat().st_size > MAX_SIDECAR_BYTES:
            raise SourceError(f"larger than the limit of {MAX_SIDECAR_BYTES // 1_000_000} MB for a sidecar")
        if path.suffix.lower() == ".xmp":
            return read_xmp(path.read_bytes())
        return Description([" ".join(line.split()) for line in path.read_text(encoding).splitlines()])
    except UnicodeError as error:
        raise SourceError("not UTF-8 text: save it as UTF-8, or pass --encoding") from error
    except (OSError, SyntaxError, ValueError, LookupError) as error:
        raise SourceError(f"cannot be read: {error}") from error
