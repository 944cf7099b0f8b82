"""Small JPEG copies with no metadata, so that they carry no GPS position."""

import io
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from crosslens.files import replacing

SIZES = {"small": 400, "large": 1400}
_EXAMPLE_SIDE = 480


def thumbnail(load: Callable[[int], Image.Image], size: str, cached: Path) -> bytes:
    """Return a JPEG no taller than the named size, keeping it at `cached` if there is room.

    `load` is told how long the picture's sides must at least be.
    """
    with suppress(OSError):
        if (content := cached.read_bytes()).startswith(b"\xff\xd8") and content.endswith(b"\xff\xd9"):
            return content
    image = load(SIZES[size] * 2 // 3)
    image.thumbnail((3 * SIZES[size], SIZES[size]))
    content = _as_jpeg(image)
    with suppress(OSError), replacing(cached) as draft:
        draft.write_bytes(content)
    return content


def example_jpeg(content: bytes) -> bytes:
    """Return an image with enough detail to search by, in some tens of kilobytes."""
    from crosslens.media.decode import decode

    image = decode(content, at_least=_EXAMPLE_SIDE // 2).image
    image.thumbnail((_EXAMPLE_SIDE, _EXAMPLE_SIDE))
    return _as_jpeg(image)


def _as_jpeg(image: Image.Image) -> bytes:
    image.info.clear()
    image.save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()
