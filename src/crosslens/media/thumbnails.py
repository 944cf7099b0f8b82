"""Small JPEG copies with no metadata, so that they carry no GPS position."""

import io
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from PIL import Image

from crosslens.files import replacing

SIZES = {"small": 400, "large": 1400}
_EXAMPLE_SIDE = 480
_FOLDERS = 256


def needed(size: str) -> int:
    """Return how long a picture's sides must at least be, for a named size."""
    return SIZES[size] * 2 // 3


def shrunk(image: Image.Image, size: str) -> bytes:
    """Return a JPEG no taller than the named size."""
    image.thumbnail((3 * SIZES[size], SIZES[size]))
    return _as_jpeg(image)


def folder_of(cache: Path, key: int) -> Path:
    """Return the folder that has an item's thumbnails, whose names start with its key and a hyphen."""
    return cache / "thumbnails" / str(key % _FOLDERS)


def forget_thumbnails(cache: Path, keys: Collection[int]) -> None:
    """Delete some items' thumbnails."""
    names = set(map(str, keys))
    for number in {key % _FOLDERS for key in keys}:
        for path in folder_of(cache, number).glob("*"):
            if path.name.partition("-")[0] in names:
                with suppress(OSError):  # Windows keeps a file that is being served
                    path.unlink()


def cached_jpeg(path: Path, make: Callable[[], bytes]) -> bytes:
    """Return the JPEG at a path, or else make it, and keep it there if there is room."""
    with suppress(OSError):
        if (content := path.read_bytes()).startswith(b"\xff\xd8") and content.endswith(b"\xff\xd9"):
            return content
    content = make()
    with suppress(OSError), replacing(path) as draft:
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
