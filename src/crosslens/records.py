"""The plain values that pass between layers."""

import json
import urllib.parse
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Value = str | int | float
"""A field's value. Dates are ISO 8601 text."""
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


@dataclass(slots=True)
class Description:
    """What a table, a sidecar or a file's own metadata says about an image."""

    captions: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    fields: dict[str, list[Value]] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Iterable["Description"]) -> "Description":
        """Join descriptions, in order and without repeats."""
        whole = cls()
        for part in parts:
            whole.captions += part.captions
            whole.keywords += part.keywords
            whole.labels += part.labels
            for name, values in part.fields.items():
                whole.fields.setdefault(name, []).extend(values)
        fields = {name: _distinct(values) for name, values in whole.fields.items()}
        return cls(_distinct(whole.captions), _distinct(whole.keywords), _distinct(whole.labels), fields)

    @classmethod
    def loads(cls, lines: str | None) -> "Description":
        """Read and join any number of lines that `dumps` wrote."""
        return cls.joined(cls(**json.loads(line)) for line in (lines or "").split("\n") if line)

    def dumps(self) -> str:
        """Return one line of JSON."""
        return json.dumps({name: part for name in self.__slots__ if (part := getattr(self, name))})


def _distinct(values: list[Any]) -> list[Any]:
    return [value for value in dict.fromkeys(values) if value != ""]


class Entry(NamedTuple):
    """One mention of an image in a source. Several may point to one file."""

    path: str
    """Absolute, with links resolved."""
    name: str
    """The path under the source."""
    stamp: str
    """Changes whenever the file does."""
    id: str | None = None
    description: Description | None = None
    sidecars: str | None = None
    """JSON pairs of each sidecar's path and stamp."""


@dataclass(frozen=True)
class Item:
    """An image in a collection. Its `key` is permanent, while `id` and `path` follow a rename."""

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


@dataclass(frozen=True)
class Hit(Item):
    """An item that a search found. `text` is the matching caption when captions were ranked."""

    score: float
    weak: bool
    text: str | None = None
    explanation: dict[str, Any] | None = None


@dataclass(frozen=True)
class Skipped:
    """A file or table row that was left out, or whose words were."""

    path: str
    reason: str


@dataclass(frozen=True)
class Unreachable(Skipped):
    """A file or folder that may well exist, so whatever was indexed there is kept."""


def printable(text: str) -> str:
    """Spell out the bytes of a file name or argument that are not valid text."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode().replace("\\udc", "\\x")


def trec_id(text: str) -> str:
    """Percent-encode an id, since TREC files are split at spaces."""
    return urllib.parse.quote(text, safe="/:")


class Asked(NamedTuple):
    """A search in a click log."""

    search: int
    query: str


class Shown(NamedTuple):
    """A result of a logged search, with its position if that is known."""

    search: int
    id: str
    position: int | None
    clicks: int
