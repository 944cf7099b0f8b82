"""Checks and reads the parts of an item that a program gives, as a table's cells are read."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from crosslens.description import Description, Value, distinct
from crosslens.errors import QueryError
from crosslens.ingest.stored_fields import StoredFields
from crosslens.records import SourceOptions, printable
from crosslens.sources.cells import field_values
from crosslens.sources.fields import AmbiguousValueError, FieldReader
from crosslens.sources.table import column_name
from crosslens.sources.values import tidy_text
from crosslens.store import Store


class ItemParts(TypedDict, total=False):
    """The parts of an item that its owner can set. One that is left out, or None, stays as it is."""

    captions: Sequence[str] | None
    keywords: Sequence[str] | None
    labels: Sequence[str] | None
    fields: Mapping[str, Any] | None


def tidy_texts(texts: str | Sequence[str] | None) -> list[str]:
    """Return distinct texts with single spaces. A lone text counts as a list of one."""
    return distinct([tidy_text(text) for text in ([texts] if isinstance(texts, str) else texts or ())])


def describe(store: Store, parts: ItemParts) -> Description:
    """Return the parts as a description, in which a field that is to be removed has no values."""
    if unknown := parts.keys() - ItemParts.__annotations__.keys():
        raise QueryError(f"An item has no part {min(unknown)!r}. Choose from {', '.join(ItemParts.__annotations__)}.")
    for name in ("captions", "keywords", "labels"):
        if not isinstance(parts.get(name), Sequence | None):
            raise QueryError(f"The {name} must be a list of texts.")
    fields = parts.get("fields") or {}
    if not isinstance(fields, Mapping):
        raise QueryError("The fields must be a dictionary of names and values.")
    description = Description(
        tidy_texts(parts.get("captions")), tidy_texts(parts.get("keywords")), tidy_texts(parts.get("labels"))
    )
    for heading, cell in fields.items():
        if not (name := column_name(printable(str(heading)))):
            raise QueryError("A field needs a name.")
        description.set_field(name, _read_field(store, name, cell))
    return description


def _read_field(store: Store, name: str, cell: Any) -> dict[Value, str]:
    """Read a value as the rest of its column is read, or by itself if there is no such column yet."""
    reader = FieldReader(SourceOptions(), StoredFields(store))
    if isinstance(cell, str):
        cell = cell.strip() or None
    cells = field_values(list(cell) if isinstance(cell, tuple) else cell)
    reader.observe(name, cells)
    try:
        values = dict(
            reader.read(name, _as_in_column(store, name, one) if isinstance(one, bool) else one) for one in cells
        )
    except AmbiguousValueError as error:
        raise QueryError(f"{error.problem} Write the one that you mean.") from error
    if reader.unreadable and len(store.fields.having(name)) > 1:  # one item alone does not fix a type
        _, text = reader.unreadable[name]
        raise QueryError(f"The field {name} holds {reader.type_of(name)}s, and {text[:60]!r} is not one.")
    return values


def _as_in_column(store: Store, name: str, truth: bool) -> Value:
    """Spell true or false as a column of 1 and 0, or of yes and no, does."""
    if store.fields.type_of(name) == "number":
        return int(truth)
    if len(store.fields.with_text(name, ["yes", "no"])):
        return "yes" if truth else "no"
    return "true" if truth else "false"
