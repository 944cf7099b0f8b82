"""Names a file by its content, without decoding it, so that no encoder, decoder or device can change the name."""

import hashlib
import io
from typing import BinaryIO

_JPEG, _PNG = b"\xff\xd8", b"\x89PNG\r\n\x1a\n"
_JPEG_METADATA = {*range(0xE0, 0xF0), 0xFE}  # the application segments and the comment
_PNG_METADATA = {b"tEXt", b"zTXt", b"iTXt", b"eXIf", b"tIME"}
_BLOCK = 1 << 18


def _opened(image: str | bytes) -> BinaryIO:
    return io.BytesIO(image) if isinstance(image, bytes) else open(image, "rb")


def file_hash(image: str | bytes) -> bytes:
    """Hash all the bytes of a file, given its path or its content."""
    with _opened(image) as file:
        return _hash_of_rest(file)


def picture_hash(image: str | bytes) -> bytes | None:
    """Hash a JPEG or PNG without its metadata, which tagging rewrites. Other formats give None."""
    with _opened(image) as file:
        start = file.read(len(_PNG))
        if start.startswith(_JPEG):
            return _jpeg_hash(file)
        return _png_hash(file) if start == _PNG else None


def _jpeg_hash(file: BinaryIO) -> bytes:
    position = file.seek(len(_JPEG))
    while len(header := file.read(4)) == 4 and header[0] == 0xFF and header[1] in _JPEG_METADATA:
        position = file.seek(position + 2 + max(int.from_bytes(header[2:]), 2))
    file.seek(position)
    return _hash_of_rest(file)


def _hash_of_rest(file: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    while block := file.read(_BLOCK):
        digest.update(block)
    return digest.digest()[:16]


def _png_hash(file: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    while len(header := file.read(8)) == 8:
        left = int.from_bytes(header[:4]) + 4  # the chunk's data and its checksum
        if header[4:] in _PNG_METADATA:
            file.seek(left, io.SEEK_CUR)
            continue
        while left and (block := file.read(min(left, _BLOCK))):
            digest.update(block)
            left -= len(block)
    return digest.digest()[:16]
