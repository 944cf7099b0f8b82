"""Captions, keywords and dates from an image's XMP, IPTC and EXIF metadata."""

from contextlib import suppress

from PIL import Image, ImageFile, IptcImagePlugin
from PIL.ExifTags import IFD, Base

from crosslens.media.xmp import photo_description, read_xmp
from crosslens.records import Description

_IPTC_TITLE, _IPTC_KEYWORDS, _IPTC_DATE, _IPTC_HEADLINE, _IPTC_CAPTION = 5, 25, 55, 105, 120


def embedded_description(image: Image.Image) -> Description:
    """Merge the three kinds of metadata, skipping any that is damaged."""
    parts = []
    for read in (_exif, _xmp, _iptc):
        with suppress(Exception):
            parts.append(read(image))
    joined = Description.joined(parts)
    joined.fields = {name: values[:1] for name, values in joined.fields.items()}
    return joined


def _xmp(image: Image.Image) -> Description:
    packet = image.info.get("xmp") or image.getexif().get(Base.XMLPacket)
    return read_xmp(packet) if packet else Description()


def _iptc(image: Image.Image) -> Description:
    if not isinstance(image, ImageFile.ImageFile):
        return Description()
    record = IptcImagePlugin.getiptcinfo(image) or {}

    def texts(*numbers: int) -> list[str]:
        values: list[bytes] = []
        for number in numbers:
            entry = record.get((2, number)) or []
            values += entry if isinstance(entry, list) else [entry]
        return [_text(value) for value in values]

    captions = texts(_IPTC_TITLE, _IPTC_HEADLINE, _IPTC_CAPTION)
    return photo_description(captions, texts(_IPTC_KEYWORDS), texts(_IPTC_DATE))


def _exif(image: Image.Image) -> Description:
    exif = image.getexif()
    title, comment, keywords = (
        bytes(exif.get(tag, b"")).decode("utf-16-le", "ignore").partition("\0")[0]
        for tag in (Base.XPTitle, Base.XPComment, Base.XPKeywords)
    )
    description = _text(exif.get(Base.ImageDescription, "").encode("latin-1"))  # Pillow assumed Latin-1
    taken = exif.get_ifd(IFD.Exif).get(Base.DateTimeOriginal, "")
    return photo_description([title, description, comment], keywords.split(";"), [str(taken)])


def _text(value: bytes) -> str:
    """Neither IPTC nor EXIF reliably declares its character set; photo software writes one of these two."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")
