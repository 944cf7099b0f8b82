"""Camera RAW files, by the preview that the camera stored in them."""

import io
from contextlib import suppress
from typing import BinaryIO

import rawpy
from PIL import ExifTags, Image

_EXIF_ORIENTATION = {3: 3, 5: 8, 6: 6}  # from LibRaw's "flip"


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
    with suppress(SyntaxError):  # most RAW formats are TIFF outside, but not all
        file.seek(0)
        image.getexif().load_from_fp(file)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return image
