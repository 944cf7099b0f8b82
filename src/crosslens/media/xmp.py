"""Descriptions, keywords and dates in XMP, whether embedded or in a sidecar."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from crosslens.records import Description, Value

_DC = "{http://purl.org/dc/elements/1.1/}"
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_LIST_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_CAPTIONS = (f"{_DC}title", f"{_PHOTOSHOP}Headline", f"{_DC}description")
_FLAT_KEYWORDS = (
    f"{_DC}subject",
    "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}PersonInImage",
    "{http://www.metadataworkinggroup.com/schemas/regions/}Name",
)
_HIERARCHY_SEPARATORS = {
    "{http://ns.adobe.com/lightroom/1.0/}hierarchicalSubject": "|",
    "{http://www.digikam.org/ns/1.0/}TagsList": "/",
    "{http://ns.microsoft.com/photo/1.0/}LastKeywordXMP": "/",
}
_DATES = (
    "{http://ns.adobe.com/exif/1.0/}DateTimeOriginal",
    f"{_PHOTOSHOP}DateCreated",
    "{http://ns.adobe.com/xap/1.0/}CreateDate",
)
_DATE_TIME = re.compile(r"([12]\d{3})[-:]?(0[1-9]|1[0-2])[-:]?([0-3]\d)(?:[T ](\d\d:\d\d)(:\d\d)?)?")
# What cameras write when their owner wrote nothing.
_BOILERPLATE = re.compile(
    r".*digital camera\s*|sony dsc|default|untitled|<.*>|dcim[\\/].*|exif_jpeg\w*|samsung( camera pictures| csc)?",
    re.IGNORECASE,
)


def photo_description(captions: Iterable[str], keywords: Iterable[str], dates: Iterable[str]) -> Description:
    """Normalise whitespace, drop camera boilerplate, and keep the first valid date as the camera's local time."""
    texts = [text for text in map(_tidy, captions) if not _BOILERPLATE.fullmatch(text)]
    fields: dict[str, list[Value]] = {}
    if date := _first_date(dates):
        fields["date"] = [date]
    return Description.joined([Description(texts, list(map(_tidy, keywords)), fields=fields)])


def _first_date(dates: Iterable[str]) -> str | None:
    """Return the first valid date in ISO 8601 form."""
    for text in dates:
        if match := _DATE_TIME.match(text):
            year, month, day, time, seconds = match.groups()
            date = f"{year}-{month}-{day}"
            return f"{date}T{time}{seconds or ':00'}" if time else date
    return None


def _tidy(text: str) -> str:
    return " ".join(text.partition("\0")[0].split())


def read_xmp(packet: bytes | str) -> Description:
    """Read a packet. Raises `SyntaxError` or `ValueError` if it is not well-formed XML."""
    root = ElementTree.fromstring(packet.strip(b"\0 \r\n") if isinstance(packet, bytes) else packet)
    keywords = _values(root, *_FLAT_KEYWORDS)
    for name, separator in _HIERARCHY_SEPARATORS.items():
        keywords += [level for path in _values(root, name) for level in path.split(separator)]
    return photo_description(_values(root, *_CAPTIONS), keywords, _values(root, *_DATES))


def _values(root: Element, *names: str) -> list[str]:
    """Collect properties, which XMP may write as attributes, as elements or as lists."""
    found = []
    for name in names:
        found += [element.attrib[name] for element in root.iter() if name in element.attrib]
        for element in root.iter(name):
            found += [item.text or "" for item in element.iter(_LIST_ITEM)] or [element.text or ""]
    return found
