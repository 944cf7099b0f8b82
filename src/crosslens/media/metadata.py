"""What a file or its sidecars say about a picture, and how one of those corrects another."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from crosslens.description import Description, Value, distinct
from crosslens.media.dates import in_local_time

VERSION = 1
"""Goes up when files would give more than they did, so that the next `index` reads their metadata again."""
PLACE_FIELDS = ("location", "city", "region", "country")
FIELDS = (
    *("date", "person", "creator", "camera", "rating", "favorite", "media", "duration"),
    *("latitude", "longitude", *PLACE_FIELDS),
)
_SAME_SPOT = 0.01  # degrees, about a kilometre


@dataclass(slots=True)
class Metadata:
    """Unlike a `Description`, it keeps apart the properties that a sidecar can correct one by one.

    A `date` that ends in Z is in UTC. Any other is the camera's local time.
    """

    version: int = 0
    """The `VERSION` that read it from a file."""
    titles: list[str] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """The keywords of an exported sidecar that were labels."""
    lines: list[str] = field(default_factory=list)
    """The captions of a text sidecar, which correct nothing."""
    exported: list[str] = field(default_factory=list)
    """The keywords of a sidecar that crosslens wrote. As corrections, they would hide the file's later ones."""
    fields: dict[str, list[Value]] = field(default_factory=dict)
    stack_date: str = ""
    """When the photo that leads the picture's stack was taken."""
    problem: str = ""
    """Why only a part of the file could be read."""

    @classmethod
    def joined(cls, parts: Iterable[Metadata]) -> Metadata:
        """Add up the words and people of equals. Any other field is taken from the first that has it."""
        whole, people = cls(), []
        for part in parts:
            whole.titles = distinct(whole.titles + part.titles)
            whole.captions = distinct(whole.captions + part.captions)
            whole.keywords = distinct(whole.keywords + part.keywords)
            whole.labels = distinct(whole.labels + part.labels)
            whole.lines = distinct(whole.lines + part.lines)
            whole.exported = distinct(whole.exported + part.exported)
            whole.fields = part.fields | whole.fields
            people += part.fields.get("person", [])
        if people:
            whole.fields["person"] = distinct(people)
        return whole

    def corrected_by(self, newer: Metadata) -> Metadata:
        """Return this with each property that `newer` has in place of its own."""
        fields = dict(self.fields)
        if self._is_elsewhere_than(newer):
            fields = {name: values for name, values in fields.items() if name not in PLACE_FIELDS}
        fields |= newer.fields
        if "date" in self.fields and "date" in newer.fields:
            fields["date"] = [in_local_time(str(newer.fields["date"][0]), str(self.fields["date"][0]))]
        return Metadata(
            titles=newer.titles or self.titles,
            captions=newer.captions or self.captions,
            keywords=newer.keywords or self.keywords,
            labels=distinct(self.labels + newer.labels),
            lines=distinct(self.lines + newer.lines),
            exported=distinct(self.exported + newer.exported),
            fields=fields,
            stack_date=newer.stack_date or self.stack_date,
        )

    @property
    def position(self) -> tuple[float, float] | None:
        """The latitude and longitude."""
        if "latitude" not in self.fields:
            return None
        return float(self.fields["latitude"][0]), float(self.fields["longitude"][0])

    def _is_elsewhere_than(self, other: Metadata) -> bool:
        if not (self.position and other.position):
            return False
        return any(abs(own - theirs) > _SAME_SPOT for own, theirs in zip(self.position, other.position, strict=True))

    def description(self) -> Description:
        """Return what is searched. People count as keywords too, and a position gives the names that are lacking."""
        fields = dict(self.fields)
        if self.position:
            from crosslens.media.gazetteer import names_at

            city, country = (str(fields.get(name, [""])[0]) for name in ("city", "country"))
            for name, text in names_at(*self.position, city, country).items():
                fields.setdefault(name, [text])
        if "date" in fields:
            fields["date"] = [str(fields["date"][0]).removesuffix("Z")]
        if fields.get("rating") == [0]:  # not rated
            del fields["rating"]
        people = [str(name) for name in fields.get("person", [])]
        captions = distinct(self.lines + self.titles + self.captions)
        return Description(captions, distinct(self.keywords + self.exported + people), self.labels, fields)

    @classmethod
    def loads(cls, line: str) -> Metadata:
        """Read what `dumps` wrote, or an empty text."""
        return cls(**json.loads(line)) if line else cls()

    def dumps(self) -> str:
        """Return one line of JSON, which starts with the version."""
        return json.dumps({name: part for name in self.__slots__ if (part := getattr(self, name))})


_CURRENT_START = f'{{"version": {VERSION}'
CURRENT_PATTERN = f"{_CURRENT_START}%"
"""What SQL's LIKE finds in stored metadata that is up to date."""
_SILENT = ("", "{}", Metadata(VERSION).dumps())


def is_current(stored: str) -> bool:
    """Say whether stored metadata was read by this `VERSION`."""
    return stored.startswith(_CURRENT_START)


def says_anything(stored: str) -> bool:
    """Say whether stored metadata has any property, without parsing it."""
    return stored not in _SILENT


def says_the_same(stored: str, other: str) -> bool:
    """Say whether two stored metadata are equal but for their versions."""
    return replace(Metadata.loads(stored), version=0) == replace(Metadata.loads(other), version=0)
