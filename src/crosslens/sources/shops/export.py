"""What the readers of shops' exports share."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from typing import Any, ClassVar
from unicodedata import normalize

from dateutil import parser

from crosslens.sources.cells import name_in
from crosslens.sources.table import Row, column_name
from crosslens.sources.values import readings

Cells = dict[str, Any]
ROLES = {
    "image": ["image"],
    "id": ["id"],
    "group": ["group"],
    "split": [],
    "caption": ["title", "short_description", "description", "image_alt_text"],
    "keywords": ["tags"],
    "label": ["label"],
}
"""The columns of a variant's row that are no fields."""
_OWN_FIELDS = ("price", "regular_price", "cost", "stock", "availability", "sku", "barcode", "category", "type")
_RESERVED = {*_OWN_FIELDS, "split", *(name for names in ROLES.values() for name in names)}


class Export:
    """Reads one file. `wanted` are the columns that the user has given roles, which are kept even if `UNUSED`.

    A `partial` file holds only changes, so what it leaves out is neither inherited nor assumed.
    """

    NAME: ClassVar[str]
    RENAMED: ClassVar[dict[str, str]]
    """The name of a heading in a variant's row, where that differs."""
    UNUSED: ClassVar[re.Pattern[str]]
    """The headings that are of use only to the shop's own system."""

    def __init__(self, wanted: Iterable[str], *, partial: bool) -> None:
        self._partial = partial
        self._wanted = {self.renamed(name) for name in wanted}
        self._names: dict[str, str] = {}
        self.unused: list[str] = []
        """The columns that have values, and were passed over."""
        self.notes: list[tuple[int, str]] = []
        """The rows that were left out or are in doubt, each with the reason."""

    @classmethod
    def has_header(cls, names: set[str]) -> bool:
        """Say whether a table with these columns is such an export."""
        raise NotImplementedError

    @classmethod
    def renamed(cls, heading: str) -> str:
        """Return a column's name in a variant's row."""
        return cls.RENAMED.get(name := column_name(normalize("NFKC", heading)), name)

    def read(self, rows: Iterable[Row]) -> list[Row]:
        """Return a row for each published variant. They are held in memory, as a product's rows may be anywhere."""
        variants = list(self._variants((number, self._used(cells)) for number, cells in rows))
        for _, cells in variants if self._partial else ():
            if "id" not in cells and "sku" in cells:
                cells["id"] = cells["sku"]
        return variants

    def _variants(self, rows: Iterable[Row]) -> Iterator[Row]:
        raise NotImplementedError

    def _used(self, cells: Cells) -> Cells:
        names = self._names
        for heading in () if names.keys() >= cells.keys() else [one for one in cells if one not in names]:
            name = self.renamed(heading)
            if self.UNUSED.fullmatch(name) and name not in self._wanted:
                self.unused.append(name)
                name = ""
            names[heading] = name
        return {names[heading]: cell for heading, cell in cells.items() if names[heading]}

    def _leave_out(self, number: int, name: object, cause: str) -> None:
        outcome = "but a delta removes nothing: index the whole export" if self._partial else "so it is left out"
        self.notes.append((number, f"{name} is {cause}, {outcome}"))


def word_in(cell: Any) -> str:
    """Return a cell such as `TRUE` or `Active` in lower case, or nothing for an empty one."""
    return "" if cell is None else name_in(cell).lower()


def count_in(cell: Any) -> float | None:
    """Return the number in a cell, if it has one."""
    return next((value for value in readings(word_in(cell)).values() if not isinstance(value, str)), None)


def option_field(name: Any) -> str:
    """Return the field for an option such as Colour."""
    field = column_name(name).replace("colour", "color")
    return f"option_{field}" if field in _RESERVED else field


def categorised(*paths: str) -> Cells:
    """Give a product the field `category` with each level of its paths, and their last parts as labels."""
    levels, labels = [], []
    for path in paths:
        parts = [part.strip() for part in path.split(">") if part.strip()]
        levels += [" > ".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
        labels += parts[-1:]
    return {"category": levels, "label": labels} if levels else {}


def apply_sale(cells: Cells, start: Any, end: Any) -> None:
    """Make `sale_price` the `price` while the sale is on. One whose dates cannot be read is taken to be on."""
    if "sale_price" not in cells or count_in(cells["sale_price"]) is None:
        return
    now = datetime.now().astimezone()
    if (_moment(start, time.min) or now) <= now and not has_passed(end):
        if "price" in cells:
            cells["regular_price"] = cells["price"]
        cells["price"] = cells["sale_price"]


def has_passed(cell: Any) -> bool:
    """Say whether a cell's time, or the end of its day, is in the past."""
    end = _moment(cell, time.max)
    return bool(end and end < datetime.now().astimezone())


def _moment(cell: Any, time_of_day: time) -> datetime | None:
    try:
        return (
            parser.parse(str(cell), default=datetime.combine(datetime.now(), time_of_day)).astimezone()
            if cell
            else None
        )
    except ValueError, OverflowError:
        return None
