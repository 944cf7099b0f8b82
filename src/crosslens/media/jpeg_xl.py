"""JPEG XL, which Pillow does not read."""

import io
from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import Image

from crosslens.media.opening import UPRIGHT_ALREADY

_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_SIDE_BITS = (9, 13, 18, 30)
_MAX_METADATA = 4_000_000  # bytes


class JpegXl:
    """A file whose size is known before it is decoded."""

    def __init__(self, content: bytes) -> None:
        self._content, self._boxes = content, dict[bytes, memoryview]()
        for kind, body in _boxes(memoryview(content)) if content[4:8] == b"JXL " else ():
            if kind == b"brob":  # another box, compressed
                kind, body = bytes(body[:4]), memoryview(imagecodecs.brotli_decode(body[4:], out=_MAX_METADATA))
            self._boxes.setdefault(kind, body)
        start = self._boxes[b"jxlp"][4:] if b"jxlp" in self._boxes else self._boxes.get(b"jxlc", content)
        self._header = int.from_bytes(start[2:12], "little")
        self.pixel_count = self._read_pixel_count()

    def _bits(self, count: int) -> int:
        self._header, value = divmod(self._header, 1 << count)
        return value

    def _read_pixel_count(self) -> int:
        is_small = self._bits(1)

        def side() -> int:
            return 8 * (self._bits(5) + 1) if is_small else self._bits(_SIDE_BITS[self._bits(2)]) + 1

        height, ratio = side(), _RATIOS.get(self._bits(3))
        return height * (height * ratio[0] // ratio[1] if ratio else side())

    def image(self) -> Image.Image:
        """Return the first frame, with the file's metadata."""
        if b"jbrd" in self._boxes:  # a repacked JPEG, which brings its colour profile too
            return Image.open(io.BytesIO(imagecodecs.jpegxl_decode_jpeg(self._content)), formats=["JPEG"])
        pixels = imagecodecs.jpegxl_decode(self._content, index=0)
        if pixels.dtype == np.uint16:
            pixels = (pixels >> 8).astype(np.uint8)
        elif pixels.dtype != np.uint8:
            pixels = (255 * np.nan_to_num(pixels).clip(0, 1)).astype(np.uint8)
        image = Image.fromarray(pixels)
        if b"xml " in self._boxes:
            image.info["xmp"] = bytes(self._boxes[b"xml "])
        if exif := self._boxes.get(b"Exif"):
            image.info["exif"] = bytes(exif[4 + int.from_bytes(exif[:4]) :])
        image.info[UPRIGHT_ALREADY] = True  # the codestream has an orientation of its own, which has been applied
        return image


def _boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(content) >= 8:
        size, header = int.from_bytes(content[:4]) or len(content), 8
        if size == 1:
            size, header = int.from_bytes(content[8:16]), 16
        yield bytes(content[4:8]), content[header:size]
        content = content[max(size, header) :]
