"""Which column plays which role, and what a row then says about its item."""

import functools
import re
from collections.abc import Iterable
from typing import Any

from crosslens.description import Description, distinct
from crosslens.errors import SourceError
from crosslens.sources.cells import LABEL_SEPARATORS, name_in, parts_of, pictures_in, texts_of
from crosslens.sources.fields import FieldReader
from crosslens.sources.markup import visible_text
from crosslens.sources.table import column_name

FILE_COLUMNS = (
    *("file_name", "filename", "image_path", "imagepath", "image_file", "image_filename", "image_name"),
    *("file_path", "filepath", "image", "path", "file", "img", "photo", "picture"),
)
_URL_COLUMNS = ("images", "image_url", "image_urls", "image_link", "image_src", "img_url", "photo_url", "picture_url")
# For image, id, group and split, the first name found wins. The other roles take every column that fits.
USUAL_NAMES = {
    "image": (*FILE_COLUMNS, *_URL_COLUMNS),
    "id": ("id", "item_id", "product_id", "image_id"),
    "group": ("item_group_id", "group_id", "group"),
    "split": ("split",),
    "caption": ("title", "product_name", "name", "caption", "captions", "text", "description"),
    "keywords": ("keywords", "keyword", "tags", "tag"),
    "label": ("label", "labels", "category", "categories", "class"),
}
_SINGLE = ("image", "id", "group", "split")
_MAY_BE_HTML = re.compile("description|html|body")
_SPLITS = {
    "training": "train",
    "restval": "train",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}


def has_role(role: str, names: Iterable[str], chosen: dict[str, list[str]]) -> bool:
    """Say whether the names include a column for a role."""
    wanted = [name for name in chosen.get(role, ()) if name] or USUAL_NAMES[role]
    return not set(names).isdisjoint(map(column_name, wanted))


class Columns:
    """The roles of one table's columns. A column with no role is a field, and so is the group's."""

    def __init__(self, names: list[str], chosen: dict[str, list[str]]) -> None:
        chosen = {role: [column_name(name) for name in picked if name] for role, picked in chosen.items()}
        for role, picked in chosen.items():
            if role not in USUAL_NAMES:
                raise SourceError(f"There is no column role {role!r}. Choose from {', '.join(USUAL_NAMES)}.")
            if unknown := [name for name in picked if name not in names]:
                raise SourceError(f"There is no column {unknown[0]!r}. Choose from {', '.join(names)}.")
        claimed = {name for role, picked in chosen.items() if role != "group" for name in picked}
        free = [name for name in names if name not in claimed]
        self.roles = {role: chosen[role] if role in chosen else _usual(role, free) for role in USUAL_NAMES}
        taken = {name for role, own in self.roles.items() if role != "group" for name in own}
        self.fields = [name for name in names if name not in taken]

    @classmethod
    def among(cls, names: list[str], chosen: dict[str, list[str]]) -> Columns:
        """Assign the roles of rows that need not have every chosen column."""
        absent = [column_name(name) for picked in chosen.values() for name in picked if name]
        return cls(distinct([*names, *absent]), chosen)

    def __str__(self) -> str:
        used = {**self.roles, "fields": self.fields}
        return "; ".join(f"{role}: {', '.join(names)}" for role, names in used.items() if names)

    def single(self, role: str, cells: dict[str, Any]) -> str:
        """Return the row's image, id, group or split, which is empty if it has none."""
        for name in self.roles[role]:
            if name in cells:
                return name_in(cells[name])
        return ""

    def pictures(self, cells: dict[str, Any]) -> list[str]:
        """Return the paths or URLs of the row's pictures."""
        return distinct([picture for name in self.roles["image"] for picture in pictures_in(cells.get(name))])

    def observe(self, cells: dict[str, Any], reader: FieldReader) -> None:
        """Show a row's fields to the reader."""
        for name in self.fields:
            if name in cells:
                reader.observe_cell(name, cells[name])

    def describe(self, cells: dict[str, Any], reader: FieldReader) -> Description:
        """Gather a row's words and fields."""
        description = Description(
            self._texts("caption", cells), self._texts("keywords", cells), self._texts("label", cells)
        )
        for name in self.fields:
            if name in cells and (values := reader.read_cell(name, cells[name])):
                description.set_field(name, values)
        if self.roles["split"] and (split := self.single("split", cells).lower()):
            description.fields["split"] = [_SPLITS.get(split, split)]
        if self.roles["group"]:
            description.group = self.single("group", cells)
        return description

    def _texts(self, role: str, cells: dict[str, Any]) -> list[str]:
        found = []
        for name in self.roles[role]:
            cell = cells.get(name)
            if isinstance(cell, str):
                found += _texts_in_a_string(role, name, cell)
            elif cell is not None:
                found += _texts_in(role, name, cell)
        return distinct(found)


def _texts_in(role: str, name: str, cell: Any) -> list[str]:
    if role == "caption" and _MAY_BE_HTML.search(name):
        cell = [visible_text(str(part)) for part in parts_of(cell)]
    return texts_of(cell, _separators(role, name))


_texts_in_a_string = functools.lru_cache(maxsize=16)(_texts_in)  # a product's variants repeat its words


def _separators(role: str, name: str) -> str:
    if role == "caption":
        return ""
    # A lone category may have a comma in its name; a column of several is a list.
    return f"{LABEL_SEPARATORS}," if role == "keywords" or name.endswith("s") else LABEL_SEPARATORS


def _usual(role: str, names: list[str]) -> list[str]:
    if role in _SINGLE:
        return [name for name in USUAL_NAMES[role] if name in names][:1]
    return [name for usual in USUAL_NAMES[role] for name in names if name.rstrip("_0123456789") == usual]
