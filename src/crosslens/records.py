"""The plain values that pass between layers."""

import hashlib
import os
import re
import urllib.parse
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from crosslens.description import Description as Description
from crosslens.description import Value as Value
from crosslens.locators import Locator

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
BAG_OF_WORDS = "bag-of-words"
PAIR = "+"
"""Joins the names, and the revisions, of an image model and a text model."""


@dataclass(frozen=True)
class EncoderSpec:
    """What makes two vectors comparable. Precision and device are deliberately no part of it."""

    name: str
    revision: str
    preset: str = "default"

    @property
    def aligned(self) -> bool:
        """Whether images and texts share a space before any training."""
        return PAIR not in self.revision

    @property
    def counts_words(self) -> bool:
        """Whether a text's vector is its bag of words."""
        return self.name.endswith(PAIR + BAG_OF_WORDS)

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}:{self.preset}"


class Tuning(NamedTuple):
    """Names the fine-tuned weights of each side of an encoder. A side that is as it came has an empty name."""

    image: str = ""
    text: str = ""


UNTUNED = Tuning()


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How a source is read. A collection remembers these for each source."""

    images: str | None = None
    """The folder that a table's image paths start from, if not the table's own."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The columns for a role (image, id, group, caption, keywords, label, split), in place of the usual names."""
    folder_labels: bool = False
    """Label each image with the name of its folder."""
    encoding: str = "utf-8-sig"
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    export: str | None = None
    """The kind of shop's export that `index` found the source to be. Its deltas are read in the same way."""


class Entry(NamedTuple):
    """One mention of an item in a source: a file, or a table's row."""

    locator: Locator | None
    """None for a row that names no picture."""
    name: str
    """The picture's path under the source."""
    stamp: str
    """Changes whenever the picture's file does. It is empty if the file is missing."""
    id: str = ""
    description: Description | None = None
    sidecars: str = ""
    """JSON pairs of each sidecar's path and stamp."""


class TableVersion(NamedTuple):
    """Identifies the state of a table that a source has read."""

    stamp: str
    export: str | None = None


class LastCell(NamedTuple):
    """The end of a table that has no final line break, and so may have been cut inside this cell."""

    id: str
    text: str


class Asset(NamedTuple):
    """A file's content, which any number of items may share."""

    hash: bytes
    """Of all its bytes."""
    picture: bytes
    """Equal for files that differ only in their metadata."""
    width: int | None = None
    height: int | None = None
    embedded: str = "{}"
    """Its `Metadata`."""
    key: int = 0
    """0 until it is stored."""


def content_hash(content: bytes) -> bytes:
    """Name some bytes."""
    return hashlib.sha256(content).digest()[:16]


@dataclass(frozen=True)
class Item:
    """What is found, labelled and clicked. Its `key` is permanent, while `id` and `path` follow a rename."""

    key: int
    id: str
    path: str | None
    width: int | None
    height: int | None
    captions: list[str]
    keywords: list[str]
    labels: list[str]
    fields: dict[str, Value | list[Value]]
    suggested_keywords: list[str]
    paths: list[str]
    """All of its pictures. `path`, `width` and `height` are those of the first."""
    display: dict[str, str]
    """Each field as it was written."""
    group: str | None


class Segment(TypedDict):
    """Where in `paths[picture]` a hit matched.

    `box` is x0, y0, x1, y1 in fractions from the top left, and `seconds` a video's moment.
    """

    picture: int
    box: NotRequired[list[float]]
    seconds: NotRequired[float]


@dataclass(frozen=True)
class Hit(Item):
    """An item that a search found. `text` is the matching caption when captions were ranked."""

    score: float
    weak: bool
    text: str | None = None
    explanation: dict[str, Any] | None = None
    segment: Segment | None = None
    group_size: int = 1
    """The number of items that it stands for."""


class FacetValue(TypedDict):
    """A value, range or period as a filter takes it, and the number of matches that have it."""

    value: Value
    count: int


@dataclass(frozen=True)
class Candidate(Item):
    """An unlabelled item to confirm for a label. It is `likely` if the label's concept counts it as a match now."""

    score: float
    likely: bool


@dataclass(frozen=True)
class Mark:
    """That the item with this `id` and `key` is a right hit for a query, or a wrong one."""

    query: str
    id: str
    key: int
    right: bool
    date: str


class Results(list[Hit]):
    """One page of hits, with what is known of all the matches."""

    def __init__(self, hits: Iterable[Hit] = ()) -> None:
        super().__init__(hits)
        self.total = 0
        """The number of matches that pass the filters. A group counts once."""
        self.facets: dict[str, list[FacetValue]] = {}
        self.understood: list[str] = []
        """The filters, and the things to be without, that were read from the query's words."""
        self.understood_without: list[str] = []
        """For each of those, the query's text without the words that it was read from."""
        self.corrected: str | None = None
        """The text that was searched for, if a word was corrected or finished."""
        self.concepts: list[str] = []
        """The labels in the query whose examples took part in the ranking."""
        self.hints: list[str] = []
        """Sentences for the user, such as the nearest values for a filter that no item passes."""
        self.undated = 0
        """The number of items that a filter on the date passed over for having none."""
        self.offset = 0
        """The number of hits before this page."""
        self.next: str | None = None
        """The cursor of the next page, if there is one."""
        self.teams: list[int] = []
        """With a rival model, which picked each hit: 1 for the first, 2 for the rival, and 0 for both."""

    def summary(self) -> dict[str, Any]:
        """Return what a JSON answer has besides the hits."""
        names = (
            "total",
            "facets",
            "understood",
            "understood_without",
            "corrected",
            "concepts",
            "hints",
            "undated",
            "next",
        )
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Completion:
    """A way to finish a query. `kind` is `query`, `word`, `title`, `keyword`, `label`, `id` or a field's name."""

    text: str
    kind: str


@dataclass(frozen=True)
class Skipped:
    """A file or table row that was left out, or whose words were."""

    path: str
    reason: str


@dataclass(frozen=True)
class Unreachable(Skipped):
    """A file or folder that may well exist, so whatever was indexed there is kept."""


FOLDER = "folder"
"""Stands for the suffix of a folder that was not entered."""


@dataclass(frozen=True)
class PassedOver:
    """The files with one suffix that were not meant to be read, for one reason. `example` is the first one's path."""

    suffix: str
    reason: str
    count: int
    example: str

    @classmethod
    def file(cls, path: str, reason: str) -> PassedOver:
        """Count one file."""
        return cls(printable(os.path.splitext(path)[1].lower()), reason, 1, path)

    @classmethod
    def summed(cls, parts: Iterable[PassedOver]) -> list[PassedOver]:
        """Add up the counts of each suffix and reason, and put the largest first."""
        counts, examples = Counter[tuple[str, str]](), dict[tuple[str, str], str]()
        for part in parts:
            counts[part.suffix, part.reason] += part.count
            examples.setdefault((part.suffix, part.reason), printable(part.example))
        return [cls(*kind, count, examples[kind]) for kind, count in counts.most_common()]


@dataclass(frozen=True)
class Scope:
    """A part of a source: the files directly in `folders`, and everything at or below `trees`."""

    folders: frozenset[str]
    trees: frozenset[str]

    def has_tree(self, path: str) -> bool:
        """Say whether everything at or below a path is in it."""
        return any(path == tree or path.startswith(os.path.join(tree, "")) for tree in self.trees)

    def has_file(self, path: str) -> bool:
        """Say whether a file is in it."""
        return os.path.dirname(path) in self.folders or self.has_tree(path)


def printable(text: str) -> str:
    """Spell out the bytes of a file name or argument that are not valid text."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode().replace("\\udc", "\\x")


def trec_id(text: str) -> str:
    """Percent-encode only what would split an id in a TREC file, or be read back as something else."""
    return re.sub(r"[\s\x00-\x1f\x7f]|%(?=[0-9a-fA-F]{2})", lambda found: urllib.parse.quote(found[0]), text)


class Asked(NamedTuple):
    """A search in a click log."""

    search: int
    query: str
    is_chained: bool = False
    """Whether it has no id of its own, so that its key stands for its log up to here."""
    time: int = 0
    """Unix time, if the log gives it."""
    matches: int | None = None


class Shown(NamedTuple):
    """A result of a logged search, with its position if that is known."""

    search: int
    id: str
    position: int | None
    clicks: int
    bonus: int = 0
    """What a cart or a purchase adds to the clicks."""


class Unused(NamedTuple):
    """A record of a click log that was not used. `reason` reads on from the number of such records."""

    reason: str


class LoggedSearch(NamedTuple):
    """A search that a server answered, with the keys of the items that it showed from `offset` on."""

    key: int
    query: str
    time: int
    matches: int | None = None
    """Unknown if the search's filters left none, which says nothing of its words."""
    offset: int = 0
    shown: tuple[int, ...] = ()
    teams: tuple[int, ...] = ()
    """As `Results.teams`, during the live comparison with the key `comparison`."""
    comparison: int = 0


class Visit(NamedTuple):
    """A page that a server showed, a hash of who asked, and the query as others may be offered it, if they may."""

    page: LoggedSearch
    visitor: bytes
    worth_offering: str


@dataclass
class Job:
    """A server's background job. `state` is running, done or failed. `done` and `total` count the steps of `stage`."""

    id: int
    kind: str
    state: str = "running"
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    result: Any = None
    error: str | None = None
