"""A file to a small, upright sRGB image."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from PIL import ExifTags, Image, UnidentifiedImageError

from crosslens.errors import ImageError
from crosslens.media import RAW_SUFFIXES, suffix_in
from crosslens.media.colour import flatten, to_srgb
from crosslens.media.embedded import embedded_metadata
from crosslens.media.hdr import tone_mapped
from crosslens.media.metadata import Metadata
from crosslens.media.opening import CODE_POINTS, MAX_PIXELS, UPRIGHT_ALREADY, open_image, set_up_pillow, too_large

ImageLike = str | os.PathLike[str] | bytes | Image.Image

_UPRIGHT = 1  # the EXIF orientation that needs no change
_SIDEWAYS = (5, 6, 7, 8)  # those that swap width and height
_HEADROOM = 1.5  # coarse shrinking stops this far above the wanted size, leaving the rest to a proper filter
_LARGE_PIXELS = 30_000_000
_STRIP_PIXELS = 4_000_000
one_large_image: AbstractContextManager[Any] = threading.Lock()
"""Bounds memory. Processes that decode side by side replace it with a lock that they share."""


@dataclass(frozen=True)
class Picture:
    """A decoded image, with the upright size and the embedded metadata of its original."""

    image: Image.Image
    width: int
    height: int
    metadata: Metadata


def decode(source: ImageLike, *, at_least: int, name: str = "") -> Picture:
    """Decode no more detail than sides of `at_least` pixels need. An animation gives its first frame.

    Bytes are read as camera RAW only if `name` has such a suffix.
    Raises `OSError` if the file cannot be opened, and `ImageError` if it is not a valid image.
    """
    if isinstance(source, Image.Image):
        return _picture(source.copy(), at_least)
    with _opened(source, name) as image:
        return _picture(image, at_least)


def read_metadata(source: str | bytes, *, name: str = "") -> Metadata:
    """Return just the metadata that `decode` would, which for most formats needs no decoding."""
    with _opened(source, name) as image:
        return embedded_metadata(image)


@contextmanager
def _opened(source: str | os.PathLike[str] | bytes, name: str) -> Iterator[Image.Image]:
    set_up_pillow()
    is_raw = suffix_in(name if isinstance(source, bytes) else os.fspath(source)) in RAW_SUFFIXES
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        try:
            yield open_image(file, is_raw=is_raw)
        except ImageError:
            raise
        except UnidentifiedImageError as error:
            raise ImageError("not an image in a supported format") from error
        except Image.DecompressionBombError as error:
            raise too_large() from error
        except Exception as error:  # the decoders raise a dozen different types on damaged data
            raise ImageError(f"damaged image: {' '.join(str(error).split())}") from error


def _picture(image: Image.Image, at_least: int) -> Picture:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise too_large()
    wanted = round(at_least * _HEADROOM)
    image.draft(None, (wanted, wanted))
    # A baseline JPEG is shrunk as it is read, but a progressive one holds all its coefficients.
    pixels_in_memory = width * height if image.info.get("progressive") else image.width * image.height
    with one_large_image if pixels_in_memory > _LARGE_PIXELS else nullcontext():
        small = to_srgb(_shrink(image, wanted), image.info.get("icc_profile"))
        if CODE_POINTS in image.info and not image.info.get("icc_profile"):
            small = tone_mapped(small, image.info[CODE_POINTS])
        metadata = embedded_metadata(image)
        # Read after loading, because Pillow turns a TIFF as it loads and then drops the tag.
        orientation = _UPRIGHT if UPRIGHT_ALREADY in image.info else _orientation(image)
        image.close()
    if orientation != _UPRIGHT:
        from PIL import ImageOps  # a text search imports this module too, and should not wait for it

        # The small copy has no EXIF data. It gets only this tag, so Pillow never rewrites a damaged EXIF block.
        small.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(small, in_place=True)
    if orientation in _SIDEWAYS:
        width, height = height, width
    return Picture(small, width, height, metadata)


def _orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, from 1 to 8."""
    with suppress(Exception):  # broken EXIF data does not make the pixels unreadable
        orientation = image.getexif().get(ExifTags.Base.Orientation, _UPRIGHT)
        if orientation in range(1, 9):
            return int(orientation)
    return _UPRIGHT


def _shrink(image: Image.Image, wanted: int) -> Image.Image:
    """Flatten and reduce a strip at a time, so that a huge image is never copied whole."""
    image.load()
    factor = max(1, min(image.size) // wanted)
    rows = factor * max(1, _STRIP_PIXELS // (image.width * factor))
    if rows >= image.height:
        small = flatten(image).reduce(factor)
        small.info = {}
        return small
    strips = [
        flatten(image.crop((0, top, image.width, min(top + rows, image.height)))).reduce(factor)
        for top in range(0, image.height, rows)
    ]
    small = Image.new(strips[0].mode, (strips[0].width, sum(strip.height for strip in strips)))
    for number, strip in enumerate(strips):
        small.paste(strip, (0, number * rows // factor))
    return small
