"""Gives each field one type and one convention, by looking at its whole column."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol

from crosslens.description import FieldType, Value, holds_codes
from crosslens.errors import SourceError
from crosslens.records import SourceOptions
from crosslens.sources.cells import field_values
from crosslens.sources.values import plain, readings

_CONVENTIONS = (
    ({"day-first", "month-first"}, "--dates day-first or --dates month-first"),
    ({"point", "comma"}, "--decimal point or --decimal comma"),
)
_AMOUNT_FIELD = re.compile(r"price|cost|amount|preis|prix|precio|(^|_)(stock|quantity|qty|msrp|rrp)$")
_DATE_FIELD = re.compile(r"(^|_)date($|_)")
_CODE = re.compile(r"0\d+|(?=.*\d)[^\W_][\w./+-]*")  # such as 007 or AB-12, if it is no number
_TYPED_SHARE = 2 / 3
_REMEMBERED = 2048  # cells of a column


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
    kinds: dict[Hashable, list[str]] = field(default_factory=dict)
    """The kinds of the values of recent cells, most of which come again."""

    def kind_of(self, value: Any) -> str:
        """Return a value's type, or `code`. Note any convention that it proves."""
        if not isinstance(value, str):
            return _type_of_cell(value)
        if not (found := readings(value)):
            return "code" if _CODE.fullmatch(value) else "text"
        if len(found) == 1:
            self.proven.update(found)
        return _type_of_reading(found)


class FieldReader:
    """Is shown all of a table's cells with `observe`, and then reads each one as its column's type.

    The other cells also settle whether `01/02/2024` is in January and whether `1.234` is over a thousand.
    """

    def __init__(self, options: SourceOptions, known: KnownFields | None = None) -> None:
        self._chosen = {convention for convention in (options.dates, options.decimal) if convention}
        self._known = known
        self._columns: dict[str, _Column] = defaultdict(_Column)
        self._types: dict[str, FieldType] = {}
        self._read: dict[str, dict[Hashable, dict[Value, str]]] = defaultdict(dict)
        self._stored: dict[str, set[str]] = {}
        self.assumed = {"point"}
        """The conventions that apply where no cell shows one."""
        self.unreadable: dict[str, tuple[int, str]] = {}
        """For each column of numbers or dates, how many cells were neither, and the first of those."""

    def observe_cell(self, name: str, cell: Any) -> None:
        """Learn from a table's cell, which may hold several values."""
        if holds_codes(name):
            return
        column, key = self._columns[name], _key_of(cell)
        if key not in column.kinds:
            kinds = [column.kind_of(value) for value in field_values(cell)]
            _remember(column.kinds, key, kinds)
        else:
            kinds = column.kinds[key]
        for kind in kinds:
            column.counts[kind] += 1

    def observe(self, name: str, cells: Iterable[Any]) -> None:
        """Learn from some of a column's values."""
        column = self._columns[name]
        column.counts.update(map(column.kind_of, cells))

    def read_cell(self, name: str, cell: Any) -> dict[Value, str]:
        """Return the values of a table's cell, each with its spelling."""
        known, key = self._read[name], _key_of(cell)
        if key in known:
            return known[key]
        unreadable = self.unreadable.get(name)
        values = dict([self.read(name, value) for value in field_values(cell)])
        if self.unreadable.get(name) == unreadable:  # else each such cell must be counted
            _remember(known, key, values)
        return values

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


def _key_of(cell: Any) -> Hashable:
    """Return what a cell is remembered by. Only short text and whole numbers are, since 1 equals 1.0 and True."""
    if type(cell) is int:
        return cell
    if isinstance(cell, str):
        return cell if len(cell) < 200 else None
    return tuple(cell) if isinstance(cell, list) and set(map(type, cell)) == {str} else None


def _remember[Known](recent: dict[Hashable, Known], key: Hashable, known: Known) -> None:
    if len(recent) >= _REMEMBERED:
        recent.clear()
    if key is not None:
        recent[key] = known


def _type_of_cell(cell: Any) -> FieldType:
    """Classify a typed cell of a spreadsheet, JSON or Parquet."""
    if isinstance(cell, int | float | Decimal) and not isinstance(plain(cell), str):
        return "number"
    return "date" if isinstance(cell, datetime.date) else "text"


def _type_of_reading(found: dict[str, Value]) -> FieldType:
    return "number" if "point" in found or "comma" in found else "date"
