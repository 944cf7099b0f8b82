"""The entries of an RSS or Atom feed, as the rows of a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from crosslens.errors import SourceError

_ENTRIES = ("item", "entry")
_GOOGLE = "{http://base.google.com/"


def xml_rows(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each entry's elements by name. An element that is repeated gives a list."""
    try:
        for _, element in iterparse(path):
            if _name(element) in _ENTRIES:
                yield _cells(element)
                element.clear()
    except (ParseError, ValueError, LookupError) as error:
        raise SourceError(f"{path} is not whole, plain XML ({error}). Export it again.") from error


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _cells(entry: Element) -> dict[str, Any]:
    own: dict[str, list[str]] = {}
    googles: dict[str, list[str]] = {}
    for child in entry:
        text = " ".join("".join(child.itertext()).split()) if len(child) == 0 else _joined(child)
        if text := text or child.get("href", ""):
            (googles if child.tag.startswith(_GOOGLE) else own).setdefault(_name(child), []).append(text)
    # Atom has an id of its own beside the product's.
    return {name: texts[0] if len(texts) == 1 else texts for name, texts in (own | googles).items()}


def _joined(element: Element) -> str:
    return " ".join(" ".join(element.itertext()).split())
