"""A file to a small, upright sRGB image."""

import functools
import io
import os
import threading
import warnings
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from crosslens.errors import ImageError
from crosslens.media import RAW_SUFFIXES
from crosslens.media.colour import flatten, to_srgb
from crosslens.media.embedded import embedded_description
from crosslens.records import Description

MAX_PIXELS = 260_000_000
ImageLike = str | os.PathLike[str] | bytes | Image.Image

# Naming the formats keeps a disguised file away from Pillow's other readers, one of which runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM")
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
    description: Description


def decode(source: ImageLike, *, at_least: int, name: str = "") -> Picture:
    """Decode no more detail than sides of `at_least` pixels need. An animation gives its first frame.

    Bytes are read as camera RAW only if `name` has such a suffix.
    Raises `OSError` if the file cannot be opened, and `ImageError` if it is not a valid image.
    """
    _set_up_pillow()
    if isinstance(source, Image.Image):
        return _picture(source.copy(), at_least)
    file_name = name if isinstance(source, bytes) else source
    is_raw = os.path.splitext(file_name)[1].lower() in RAW_SUFFIXES
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        if not file.read(1):
            raise ImageError("the file is empty")
        file.seek(0)
        try:
            return _picture(_open(file, is_raw), at_least)
        except ImageError:
            raise
        except UnidentifiedImageError as error:
            raise ImageError("not an image in a supported format") from error
        except Image.DecompressionBombError as error:
            raise _too_large() from error
        except Exception as error:  # the decoders raise a dozen different types on damaged data
            raise ImageError(f"damaged image: {' '.join(str(error).split())}") from error


def suffix_of(content: bytes) -> str:
    """Return a file suffix for an image's bytes."""
    _set_up_pillow()
    with suppress(Exception):
        return f".{Image.open(io.BytesIO(content), formats=_FORMATS).format}".lower()
    raise ImageError("This is not an image in a supported format.")


@functools.cache
def _set_up_pillow() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.")


def _too_large() -> ImageError:
    return ImageError(f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels")


def _open(file: BinaryIO, is_raw: bool) -> Image.Image:
    if is_raw:
        from crosslens.media.raw import preview

        return preview(file)
    return Image.open(file, formats=_FORMATS)


def _picture(image: Image.Image, at_least: int) -> Picture:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise _too_large()
    wanted = round(at_least * _HEADROOM)
    image.draft(None, (wanted, wanted))
    # A baseline JPEG is shrunk as it is read, but a progressive one holds all its coefficients.
    pixels_in_memory = width * height if image.info.get("progressive") else image.width * image.height
    with one_large_image if pixels_in_memory > _LARGE_PIXELS else nullcontext():
        small = to_srgb(_shrink(image, wanted), image.info.get("icc_profile"))
        description = embedded_description(image)
        # Read after loading, because Pillow turns a TIFF as it loads and then drops the tag.
        orientation = _orientation(image)
        image.close()
    if orientation != _UPRIGHT:
        from PIL import ImageOps  # a text search imports this module too, and should not wait for it

        # The small copy has no EXIF data. It gets only this tag, so Pillow never rewrites a damaged EXIF block.
        small.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(small, in_place=True)
    if orientation in _SIDEWAYS:
        width, height = height, width
    return Picture(small, width, height, description)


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
