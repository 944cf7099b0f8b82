"""XMP, whether embedded or in a sidecar."""

import json
import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from defusedxml import ElementTree

from crosslens.media.dates import first_date
from crosslens.media.metadata import Metadata
from crosslens.media.properties import degrees, is_softwares_tag, tidied

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "acdsee-rs": "http://ns.acdsee.com/regions/",
    "crosslens": "urn:crosslens:xmp:1/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
}
_HIERARCHY_SEPARATORS = {"lr:hierarchicalSubject": "|", "digiKam:TagsList": "/", "MicrosoftPhoto:LastKeywordXMP": "/"}
_PEOPLE = ("Iptc4xmpExt:PersonInImage", "MPReg:PersonDisplayName", "acdsee-rs:Name", "mediapro:People")
_PEOPLE_BRANCHES = {"people", "persons", "faces", "personen", "personnes", "personas", "persone"}
_PLACES = {
    "location": ("Iptc4xmpCore:Location", "Iptc4xmpExt:Sublocation"),
    "city": ("photoshop:City", "Iptc4xmpExt:City"),
    "region": ("photoshop:State", "Iptc4xmpExt:ProvinceState"),
    "country": ("photoshop:Country", "Iptc4xmpExt:CountryName"),
}
_COORDINATE = re.compile(r"([\d.]+(?:,[\d.]+){0,2})([NSEW])")
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _tag(name: str) -> str:
    prefix, _, own = name.partition(":")
    return f"{{{_NAMESPACES[prefix]}}}{own}"


class _Packet:
    """XMP may write a property as an attribute, as an element or as a list."""

    def __init__(self, root: Element) -> None:
        self._values: dict[str, list[str]] = {}
        self._things: set[str] = set()
        for pantry in list(root.iter(_tag("xmpMM:Pantry"))):  # the metadata of other files that went into this one
            pantry.clear()
        item, region_type, region_name = _tag("rdf:li"), _tag("mwg-rs:Type"), _tag("mwg-rs:Name")
        for element in root.iter():
            items = [one.text or "" for container in element for one in container.findall(item)]
            self._values.setdefault(element.tag, []).extend(items or [element.text or ""])
            for name, value in element.attrib.items():
                self._values.setdefault(name, []).append(value)
            if (element.get(region_type) or element.findtext(region_type) or "Face") != "Face":
                self._things.add(element.get(region_name) or element.findtext(region_name) or "")

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self._values.get(_tag(name), []) if value.strip()]

    def first(self, name: str) -> str:
        return next(iter(self.values(name)), "")

    def regions(self, *, faces: bool) -> list[str]:
        """Return the names of the regions that are faces, or of the others, such as pets."""
        return [name for name in self.values("mwg-rs:Name") if (name not in self._things) == faces]


def read_xmp(content: bytes | str) -> Metadata:
    """Read a packet. Raises `SyntaxError` or `ValueError` if it is not well-formed XML."""
    # XMP, like JSON, may be UTF-8, 16 or 32 with no declaration. The XML parser knows only some of those.
    if isinstance(content, bytes) and not (encoding := json.detect_encoding(content)).startswith("utf-8"):
        content = content.decode(encoding)
    stripped = content.strip(b"\0 \t\r\n") if isinstance(content, bytes) else content.strip("\0 \t\r\n")
    root = ElementTree.fromstring(stripped)
    packet = _Packet(root)
    keywords, tagged_people = _keywords_and_people(packet)
    metadata = tidied(
        titles=packet.values("dc:title", "photoshop:Headline"),
        captions=packet.values("dc:description"),
        keywords=keywords + packet.regions(faces=False),
        people=packet.values(*_PEOPLE) + packet.regions(faces=True) + tagged_people,
        creators=packet.values("dc:creator"),
        date=first_date(packet.values("exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate")),
        position=[_coordinate(packet.first(f"exif:GPS{axis}")) for axis in ("Latitude", "Longitude")],
        places={field: packet.values(*names) for field, names in _PLACES.items()},
        camera=(packet.first("tiff:Make"), packet.first("tiff:Model")),
        ratings=packet.values("xmp:Rating"),
    )
    # As keywords, exported labels would give the answers away in evaluation.
    metadata.labels = [keyword for keyword in metadata.keywords if keyword in packet.values("crosslens:Labels")]
    metadata.keywords = [keyword for keyword in metadata.keywords if keyword not in metadata.labels]
    if root.get("{adobe:ns:meta/}xmptk") == "crosslens":  # a program that edits it puts its own name there
        metadata.exported, metadata.keywords = metadata.keywords, []
    return metadata


def _keywords_and_people(packet: _Packet) -> tuple[list[str], list[str]]:
    """Each level of a hierarchy is a keyword. Programs copy the levels of their own tags to the flat list too."""
    owners: list[list[str]] = []
    softwares: set[str] = set()
    for name, separator in _HIERARCHY_SEPARATORS.items():
        for path in packet.values(name):
            if is_softwares_tag(path):
                softwares.update(path.split(separator))
            else:
                owners.append(path.split(separator))
    flat = [keyword for keyword in packet.values("dc:subject") if keyword not in softwares]
    people = [levels[-1] for levels in owners if len(levels) > 1 and levels[0].lower() in _PEOPLE_BRANCHES]
    return flat + [level for levels in owners for level in levels], people


def _coordinate(text: str) -> float | str:
    """Read `38,42.5N`. Some programs write plain degrees, which are returned as they are."""
    match = _COORDINATE.fullmatch(text.replace(" ", ""))
    return degrees(map(float, match[1].split(",")), match[2]) if match else text


def keyword_sidecar(keywords: list[str], labels: list[str]) -> bytes:
    """Return a sidecar in which other programs find both as keywords."""
    namespaces = {f"xmlns:{prefix}": _NAMESPACES[prefix] for prefix in ("rdf", "dc", "crosslens")}
    root = Element("x:xmpmeta", {"xmlns:x": "adobe:ns:meta/", "x:xmptk": "crosslens"})
    description = SubElement(SubElement(root, "rdf:RDF", namespaces), "rdf:Description", {"rdf:about": ""})
    only_labels = [label for label in labels if label not in keywords]
    for name, words in (("dc:subject", keywords + only_labels), ("crosslens:Labels", only_labels)):
        bag = SubElement(SubElement(description, name), "rdf:Bag")
        for word in words:
            SubElement(bag, "rdf:li").text = _NOT_IN_XML.sub(" ", word)
    indent(root)
    start, end = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>', '<?xpacket end="w"?>'
    return f"{start}\n{tostring(root, 'unicode')}\n{end}\n".encode()
