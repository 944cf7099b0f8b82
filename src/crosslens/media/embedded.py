"""An image's own EXIF, XMP and IPTC metadata."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image, ImageFile, IptcImagePlugin
from PIL.ExifTags import GPS, IFD, Base

from crosslens.media.dates import first_date
from crosslens.media.metadata import VERSION, Metadata
from crosslens.media.properties import degrees, tidied
from crosslens.media.xmp import read_xmp

_IPTC_TITLE, _IPTC_KEYWORDS, _IPTC_DATE, _IPTC_CREATOR, _IPTC_HEADLINE, _IPTC_CAPTION = 5, 25, 55, 80, 105, 120
_IPTC_PLACES = {"location": 92, "city": 90, "region": 95, "country": 101}


def embedded_metadata(image: Image.Image) -> Metadata:
    """Merge the three kinds of metadata, skipping any that is damaged."""
    parts = []
    for read in (_exif, _gps, _xmp, _iptc):
        with suppress(Exception):
            parts.append(read(image))
    return replace(Metadata.joined(parts), version=VERSION)


def _xmp(image: Image.Image) -> Metadata:
    packet = image.info.get("xmp") or image.getexif().get(Base.XMLPacket)
    return read_xmp(packet) if packet else Metadata()


def _iptc(image: Image.Image) -> Metadata:
    record = IptcImagePlugin.getiptcinfo(image) if isinstance(image, ImageFile.ImageFile) else None
    if not record:
        return Metadata()

    def texts(*numbers: int) -> list[str]:
        values: list[bytes] = []
        for number in numbers:
            entry = record.get((2, number)) or []
            values += entry if isinstance(entry, list) else [entry]
        return [_text(value) for value in values]

    return tidied(
        titles=texts(_IPTC_TITLE, _IPTC_HEADLINE),
        captions=texts(_IPTC_CAPTION),
        keywords=texts(_IPTC_KEYWORDS),
        creators=texts(_IPTC_CREATOR),
        date=first_date(texts(_IPTC_DATE)),
        places={name: texts(number) for name, number in _IPTC_PLACES.items()},
    )


def _exif(image: Image.Image) -> Metadata:
    exif = image.getexif()
    if not exif:
        return Metadata()
    title, comment, keywords = (
        bytes(exif.get(tag, b"")).decode("utf-16-le", "ignore").partition("\0")[0]
        for tag in (Base.XPTitle, Base.XPComment, Base.XPKeywords)
    )
    shot = exif.get_ifd(IFD.Exif)
    return tidied(
        titles=[title],
        captions=[_exif_text(exif, Base.ImageDescription), comment],
        keywords=keywords.split(";"),
        creators=_exif_text(exif, Base.Artist).split(";"),
        date=first_date(_exif_text(shot, tag) for tag in (Base.DateTimeOriginal, Base.DateTimeDigitized)),
        camera=(_exif_text(exif, Base.Make), _exif_text(exif, Base.Model)),
        ratings=[exif.get(Base.Rating)],
    )


def _gps(image: Image.Image) -> Metadata:
    gps = image.getexif().get_ifd(IFD.GPSInfo)
    if GPS.GPSLatitude not in gps or gps.get(GPS.GPSStatus) == "V":  # void: the receiver had no fix
        return Metadata()
    latitude = degrees(gps[GPS.GPSLatitude], _exif_text(gps, GPS.GPSLatitudeRef))
    longitude = degrees(gps[GPS.GPSLongitude], _exif_text(gps, GPS.GPSLongitudeRef))
    return tidied(position=(latitude, longitude))


def _exif_text(tags: Mapping[int, Any], tag: int) -> str:
    value = tags.get(tag, "")
    return _text(value if isinstance(value, bytes) else str(value).encode("latin-1"))  # Pillow assumed Latin-1


def _text(value: bytes) -> str:
    """Neither IPTC nor EXIF reliably declares its character set; photo software writes one of these two."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("cp1252", "replace")
