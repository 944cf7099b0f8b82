"""Opens any supported image as a Pillow image, with its metadata where Pillow's usual formats have it."""

import functools
import io
import warnings
from contextlib import suppress
from typing import BinaryIO

from PIL import Image, PsdImagePlugin

from crosslens.errors import ImageError
from crosslens.media.hdr import CodePoints

MAX_PIXELS = 260_000_000
UPRIGHT_ALREADY = "upright already"
"""A key of `info`, which says that the EXIF orientation is to be ignored."""
CODE_POINTS = "code points"
"""A key of `info`, for the `CodePoints` of an image that has them."""

# Naming the formats keeps a disguised file away from Pillow's other readers, one of which runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PSD", "PPM")
_JPEG_XL = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_PSD_RESOURCES = {1058: "exif", 1060: "xmp"}
_AVIF_HEADER = 1 << 16  # bytes


@functools.cache
def set_up_pillow() -> None:
    """Add HEIF, and allow large images."""
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False)
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.")


def too_large() -> ImageError:
    """Return the error for an image of over `MAX_PIXELS`."""
    return ImageError(f"larger than the limit of {MAX_PIXELS // 1_000_000} megapixels")


def suffix_of(content: bytes) -> str:
    """Return a file suffix for an image's bytes."""
    set_up_pillow()
    if content.startswith(_JPEG_XL):
        return ".jxl"
    with suppress(Exception):
        return f".{Image.open(io.BytesIO(content), formats=_FORMATS).format}".lower()
    raise ImageError("This is not an image in a supported format.")


def open_image(file: BinaryIO, *, is_raw: bool) -> Image.Image:
    """Open a file. Most formats are not decoded yet."""
    if not (start := file.read(8)):
        raise ImageError("the file is empty")
    file.seek(0)
    if is_raw:
        from crosslens.media.raw import preview

        return preview(file)
    if start.startswith(_JPEG_XL):
        from crosslens.media.jpeg_xl import JpegXl

        jpeg_xl = JpegXl(file.read())
        if jpeg_xl.pixel_count > MAX_PIXELS:
            raise too_large()
        return jpeg_xl.image()
    image = Image.open(file, formats=_FORMATS)
    if isinstance(image, PsdImagePlugin.PsdImageFile):
        found = {_PSD_RESOURCES[number]: data for number, _, data in image.resources if number in _PSD_RESOURCES}
        image.info.update(found | {UPRIGHT_ALREADY: True})
    elif nclx := image.info.get("nclx_profile"):
        image.info[CODE_POINTS] = CodePoints(nclx["color_primaries"], nclx["transfer_characteristics"])
    elif image.format == "AVIF":  # Pillow does not pass its `colr` box on
        file.seek(0)
        box = file.read(_AVIF_HEADER).partition(b"colrnclx")[2]
        image.info[CODE_POINTS] = CodePoints(int.from_bytes(box[:2]), int.from_bytes(box[2:4]))
    return image
