"""Camera RAW files, by the preview that the camera stored in them."""

import io
from contextlib import suppress
from datetime import UTC, datetime
from typing import BinaryIO

import rawpy
from PIL import Image
from PIL.ExifTags import IFD, Base

_EXIF_ORIENTATION = {3: 3, 5: 8, 6: 6}  # from LibRaw's "flip"
_EXIF_TIME = "%Y:%m:%d %H:%M:%S"
_TIFF_HEADERS = (b"II*\0", b"MM\0*")
_ORF_HEADERS = {b"IIRO": b"II*\0", b"IIRS": b"II*\0", b"MMOR": b"MM\0*"}  # TIFF, but for this
_ORF_TAGS_WITHIN = 1 << 20  # bytes


def preview(file: BinaryIO) -> Image.Image:
    """Return the preview, carrying the RAW file's metadata. With no preview, develop at half size."""
    with rawpy.imread(file) as raw:
        orientation = _EXIF_ORIENTATION.get(raw.sizes.flip, 1)
        try:
            thumbnail = raw.extract_thumb()
        except rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError:
            image = Image.fromarray(raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0))
        else:
            if thumbnail.format == rawpy.ThumbFormat.JPEG:
                image = Image.open(io.BytesIO(thumbnail.data))
            else:
                image = Image.fromarray(thumbnail.data)
    exif = image.getexif()
    with suppress(Exception):  # damaged metadata does not make the pixels unreadable
        if tiff := _as_tiff(file):
            exif.load_from_fp(tiff)
        elif not (taken := exif.get(Base.DateTime, "1970")).startswith(("1969", "1970")):
            # To a preview that has no EXIF, as CRW's and CR3's have not, LibRaw adds some, with the date taken here.
            exif.get_ifd(IFD.Exif).setdefault(Base.DateTimeOriginal, _as_the_camera_had_it(taken, file))
    exif[Base.Orientation] = orientation
    return image


def _as_tiff(file: BinaryIO) -> BinaryIO | None:
    """Return the file at its start if it is TIFF outside, as most RAW formats are. The others' previews have EXIF."""
    file.seek(0)
    header = file.read(4)
    if header in _ORF_HEADERS:
        return io.BytesIO(_ORF_HEADERS[header] + file.read(_ORF_TAGS_WITHIN))
    file.seek(0)
    return file if header in _TIFF_HEADERS else None


def _as_the_camera_had_it(taken: str, file: BinaryIO) -> str:
    """LibRaw takes a CRW's local time for UTC, and moves it to this machine's zone."""
    file.seek(6)
    if file.read(8) != b"HEAPCCDR":
        return taken
    return datetime.strptime(taken, _EXIF_TIME).astimezone(UTC).strftime(_EXIF_TIME)
