"""Which column plays which role, and what a row then says about its image."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from crosslens.errors import SourceError
from crosslens.records import Description, Value
from crosslens.sources.table import column_name
from crosslens.sources.values import Conventions, identifier, plain, tidy_text

# For image, id and split, the first name found wins. The other roles take every column that fits.
USUAL_NAMES = {
    "image": (
        *("file_name", "filename", "image_path", "imagepath", "image_file", "image_filename", "image_name"),
        *("file_path", "filepath", "image", "path", "file", "img", "photo", "picture"),
    ),
    "id": ("id", "item_id", "product_id", "image_id"),
    "split": ("split",),
    "caption": ("title", "product_name", "name", "caption", "captions", "text", "description"),
    "keywords": ("keywords", "keyword", "tags", "tag"),
    "label": ("label", "labels", "category", "categories", "class"),
}
_SINGLE = ("image", "id", "split")
_SPLITS = {
    "training": "train",
    "restval": "train",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}
_NOTHING = {"n/a", "#n/a", "null", "nan", "-"}


def names_image(names: Iterable[str], chosen: dict[str, list[str]]) -> bool:
    """Say whether the names include a column of image paths."""
    return not set(names).isdisjoint(map(column_name, chosen.get("image") or USUAL_NAMES["image"]))


class Columns:
    """The roles of one table's columns. A column with no role is a field."""

    def __init__(self, names: list[str], chosen: dict[str, list[str]]) -> None:
        chosen = {role: [column_name(name) for name in picked if name] for role, picked in chosen.items()}
        for role, picked in chosen.items():
            if role not in USUAL_NAMES:
                raise SourceError(f"There is no column role {role!r}. Choose from {', '.join(USUAL_NAMES)}.")
            if unknown := [name for name in picked if name not in names]:
                raise SourceError(f"There is no column {unknown[0]!r}. Choose from {', '.join(names)}.")
        free = [name for name in names if not any(name in picked for picked in chosen.values())]
        self.roles = {role: chosen[role] if role in chosen else _usual(role, free) for role in USUAL_NAMES}
        self.fields = [name for name in names if not any(name in taken for taken in self.roles.values())]

    def __str__(self) -> str:
        used = {**self.roles, "fields": self.fields}
        return "; ".join(f"{role}: {', '.join(names)}" for role, names in used.items() if names)

    def single(self, role: str, cells: dict[str, Any]) -> str | None:
        """Return the row's image, id or split."""
        found = (cells[name] for name in self.roles[role] if name in cells)
        return next((identifier(cell) if role == "id" else str(plain(cell)) for cell in found), None)

    def describe(self, cells: dict[str, Any], conventions: Conventions) -> Description:
        """Gather a row's words and fields."""

        def texts(role: str, separators: str = "") -> list[str]:
            found = []
            for name in self.roles[role]:
                # A lone category may have a comma in its name; a column of several is a list.
                marks = separators + ("," if role == "keywords" or (separators and name.endswith("s")) else "")
                found += _texts(cells.get(name, []), marks)
            return found

        fields: dict[str, list[Value]] = {}
        for name in self.fields:
            if values := [_value(name, cell, conventions) for cell in _as_list(cells.get(name, []))]:
                fields[name] = values
        if split := self.single("split", cells):
            fields["split"] = [_SPLITS.get(split.lower(), split.lower())]
        return Description(texts("caption"), texts("keywords", ";|\n"), texts("label", ";|\n"), fields)


def _usual(role: str, names: list[str]) -> list[str]:
    if role in _SINGLE:
        return [name for name in USUAL_NAMES[role] if name in names][:1]
    return [name for usual in USUAL_NAMES[role] for name in names if name.rstrip("_0123456789") == usual]


def _as_list(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell)  # how data frames write a list into CSV
    parts = cell if isinstance(cell, list) else [cell]
    return [part for part in parts if part is not None and not (isinstance(part, str) and part.lower() in _NOTHING)]


def _texts(cell: Any, separators: str) -> list[str]:
    parts = _as_list(cell)
    if separators and parts == [cell] and isinstance(cell, str):
        parts = re.split(f"[{separators}]", cell)
    return [text for part in parts if (text := tidy_text(part))]


def _value(column: str, cell: Any, conventions: Conventions) -> Value:
    return conventions.read(column, cell) if isinstance(cell, str) else plain(cell)
