"""Gives each field one type and one convention, by looking at its whole column."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol

from crosslens.description import FieldType, Value, holds_codes
from crosslens.errors import SourceError
from crosslens.records import SourceOptions
from crosslens.sources.values import plain, readings

_CONVENTIONS = (
    ({"day-first", "month-first"}, "--dates day-first or --dates month-first"),
    ({"point", "comma"}, "--decimal point or --decimal comma"),
)
_AMOUNT_FIELD = re.compile(r"price|cost|amount|preis|prix|precio|(^|_)(stock|quantity|qty|msrp|rrp)$")
_DATE_FIELD = re.compile(r"(^|_)date($|_)")
_CODE = re.compile(r"0\d+|(?=.*\d)[^\W_][\w./+-]*")  # such as 007 or AB-12, if it is no number
_TYPED_SHARE = 2 / 3


class KnownFields(Protocol):
    """What a collection has of each field already."""

    def type_of(self, name: str) -> FieldType | None:
        """Return a field's type, if it has values."""

    def examples(self, name: str) -> list[tuple[Value, str]]:
        """Return some of a field's values, each with its spelling."""


class AmbiguousValueError(SourceError):
    """Nothing shows which convention a number or date is written in."""

    def __init__(self, problem: str, options: str) -> None:
        super().__init__(f"{problem} Pass {options}.")
        self.problem = problem


@dataclass
class _Column:
    """What a column's cells look like."""

    counts: Counter[str] = field(default_factory=Counter)
    proven: set[str] = field(default_factory=set)
    """The conventions that some cell can only be read by."""


class FieldReader:
    """Is shown all of a table's cells with `observe`, and then reads each one as its column's type.

    The other cells also settle whether `01/02/2024` is in January and whether `1.234` is over a thousand.
    """

    def __init__(self, options: SourceOptions, known: KnownFields | None = None) -> None:
        self._chosen = {convention for convention in (options.dates, options.decimal) if convention}
        self._known = known
        self._columns: dict[str, _Column] = defaultdict(_Column)
        self._types: dict[str, FieldType] = {}
        self._stored: dict[str, set[str]] = {}
        self.assumed = {"point"}
        """The conventions that apply where no cell shows one."""
        self.unreadable: dict[str, tuple[int, str]] = {}
        """For each column of numbers or dates, how many cells were neither, and the first of those."""

    def observe(self, name: str, cells: Iterable[Any]) -> None:
        """Learn from some of a column's cells."""
        column = self._columns[name]
        for cell in cells:
            if not isinstance(cell, str):
                column.counts[_type_of_cell(cell)] += 1
            elif found := readings(cell):
                column.counts[_type_of_reading(found)] += 1
                if len(found) == 1:
                    column.proven.update(found)
            else:
                column.counts["code" if _CODE.fullmatch(cell) else "text"] += 1

    def type_of(self, name: str) -> FieldType:
        """Return a column's type. It is fixed by the first call."""
        if name not in self._types:
            known = self._known.type_of(name) if self._known else None
            self._types[name] = known or self._infer(name)
        return self._types[name]

    def _infer(self, name: str) -> FieldType:
        counts = self._columns[name].counts
        if holds_codes(name) or not counts:
            return "text"
        if counts["date"] and _DATE_FIELD.search(name):
            return "date"
        if counts["number"] and _AMOUNT_FIELD.search(name):
            return "number"
        if counts["date"] >= _TYPED_SHARE * counts.total():
            return "date"
        if counts["number"] >= _TYPED_SHARE * counts.total() and not counts["code"]:
            return "number"
        return "text"

    def read(self, name: str, cell: Any) -> tuple[Value, str]:
        """Return a cell's value and its spelling. A cell that is not of its column's type stays text."""
        wanted, value = self.type_of(name), plain(cell)
        spelling = str(value)
        if wanted == "text":
            return spelling, spelling
        if not isinstance(cell, str):
            if _type_of_cell(cell) == wanted:
                return value, spelling
        elif (found := readings(cell)) and _type_of_reading(found) == wanted:
            return self._settle(name, cell, found), spelling
        count, first = self.unreadable.get(name, (0, spelling))
        self.unreadable[name] = (count + 1, first)
        return spelling, spelling

    def problems(self) -> list[str]:
        """Describe the cells that were not of their columns' types."""
        return [
            f"{name} is not a {self.type_of(name)} in {count:,} {'cell' if count == 1 else 'cells'}, such as "
            f"{first[:60]!r}; those stay text, which no range of {name} includes"
            for name, (count, first) in self.unreadable.items()
        ]

    def _stored_conventions(self, name: str) -> set[str]:
        """Return the conventions that the collection's own values of a field were read by."""
        if name not in self._stored:
            self._stored[name] = set()
            for value, spelling in self._known.examples(name) if self._known else ():
                fitting = [convention for convention, reading in readings(spelling).items() if reading == value]
                if len(fitting) == 1:
                    self._stored[name].update(fitting)
        return self._stored[name]

    def _settle(self, name: str, text: str, found: dict[str, Value]) -> Value:
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        rivals, remedy = next(pair for pair in _CONVENTIONS if pair[0] == set(found))
        typed = [column for other, column in self._columns.items() if self.type_of(other) != "text"]
        in_table = {convention for column in typed for convention in column.proven}
        for evidence in (
            self._chosen,
            self._columns[name].proven,
            self._stored_conventions(name),
            in_table,
            self.assumed,
        ):
            settled = evidence & rivals
            if len(settled) == 1:
                return found[settled.pop()]
            if settled:
                break
        raise AmbiguousValueError(f"{name} {text!r} could be {' or '.join(map(str, found.values()))}.", remedy)


def _type_of_cell(cell: Any) -> FieldType:
    """Classify a typed cell of a spreadsheet, JSON or Parquet."""
    if isinstance(cell, int | float | Decimal) and not isinstance(plain(cell), str):
        return "number"
    return "date" if isinstance(cell, datetime.date) else "text"


def _type_of_reading(found: dict[str, Value]) -> FieldType:
    return "number" if "point" in found or "comma" in found else "date"
