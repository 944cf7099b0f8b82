"""Numbers and dates as people in different countries type them."""

import datetime
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from crosslens.errors import SourceError
from crosslens.records import Value, printable

_CURRENCY = re.compile(r"^(-?)(?:[$€£¥₹]|USD|EUR|GBP|CHF)\s*|\s*(?:[$€£¥₹%]|USD|EUR|GBP|CHF)$")
_GROUPING = " \xa0\u202f'’"


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    group = f"[{thousands}{_GROUPING}]"
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:{group}\d\d)+{group}\d{{3}})"
    return re.compile(rf"([-+]?(?:{whole})?)(?:[{decimal}](\d+))?([eE][-+]\d\d?)?", re.ASCII)


_NUMBERS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}
_TIME = r"(?:,?[T ] ?\d\d?:\d\d.{0,22})?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{{4}}|\d\d){_TIME}")
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|(?:[a-z]{{3,9}},? )?(?:\d\d?(?:st|nd|rd|th|\.)?[- ]?[a-z]{{3,9}}\.?"
    rf"|[a-z]{{3,9}}\.? \d\d?(?:st|nd|rd|th)?)[-, ]+(?:\d{{4}}|\d\d)){_TIME}",
    re.IGNORECASE,
)


def readings(text: str) -> dict[str, Value]:
    """Return what the text means under each convention that can read it. Plain words give nothing."""
    if len(text) > 48 or not any(map(str.isdigit, text)):
        return {}
    text = unicodedata.normalize("NFKC", text)
    if _PLAIN_DATE.fullmatch(text):
        return _dates(text, {"any": False})
    if match := _YEAR_LAST.fullmatch(text):
        if match[2] == ".":  # nobody puts the month first with dots, and 1.2.10 is a version
            is_date = len(match[4]) == 4 or len(match[1]) == len(match[3]) == 2
            return _dates(text, {"any": True}) if is_date and int(match[3]) <= 12 else {}
        orders = {"day-first": int(match[3]) <= 12, "month-first": int(match[1]) <= 12}
        return _dates(text, {order: order == "day-first" for order, possible in orders.items() if possible})
    bare = _CURRENCY.sub(lambda sign: sign[1] or "", text.replace("−", "-"))
    found: dict[str, Value] = {}
    for convention, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(bare)) and (match[1].strip("+-") or match[2]):
            digits = re.sub(r"[^-\d]", "", match[1])
            if len(digits) <= 15:  # a longer run of digits is a code
                found[convention] = _tidy_number(float(f"{digits}.{match[2] or 0}{match[3] or ''}"))
    return found


def _dates(text: str, day_first: dict[str, bool]) -> dict[str, Value]:
    from dateutil import parser

    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return {"any": datetime.date.fromisoformat(text).isoformat()}
        return {name: _iso(parser.parse(text, dayfirst=first, ignoretz=True)) for name, first in day_first.items()}
    except (ValueError, OverflowError):
        return {}


def _iso(moment: datetime.datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="seconds").removesuffix("T00:00:00")


def _tidy_number(number: float) -> Value:
    if not math.isfinite(number):
        return str(number)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def plain(cell: Any) -> Value:
    """Turn a typed cell of a spreadsheet, JSON or Parquet into a value."""
    match cell:
        case str():
            return printable(cell)
        case bool():
            return str(cell).lower()
        case int():
            return cell if abs(cell) < 1e15 else str(cell)
        case float() | Decimal():
            return _tidy_number(float(cell))
        case datetime.datetime():
            return _iso(cell)
        case dict() | list():
            return json.dumps(cell, default=str)
    return str(cell)


def identifier(cell: Any) -> str:
    """Return an id as text. A data frame with one empty cell writes all of a column's ids as `17.0`."""
    text = str(plain(cell))
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def tidy_text(cell: Any) -> str:
    """Return words with single spaces, and with accents composed as on every system but macOS."""
    return unicodedata.normalize("NFC", " ".join(str(plain(cell)).split()))


class Conventions:
    """Settles whether `01/02/2024` is in January and `1.234` is over a thousand, from the table's other cells."""

    _KINDS = (
        ({"day-first", "month-first"}, "--dates day-first or --dates month-first"),
        ({"point", "comma"}, "--decimal point or --decimal comma"),
    )

    def __init__(self, chosen: Iterable[str | None]) -> None:
        self._chosen = {convention for convention in chosen if convention}
        self._proven: dict[str, set[str]] = defaultdict(set)
        self.assumed: set[str] = set()

    def observe(self, column: str, text: str) -> None:
        """Learn from a cell that only one convention can read."""
        if not text.isdigit() and len(found := readings(text)) == 1:
            self._proven[column].update(found)

    def read(self, column: str, text: str) -> Value:
        """Return a cell's number, ISO date or text."""
        found = readings(text)
        if len(set(found.values())) <= 1:
            return next(iter(found.values()), printable(text))
        kind, remedy = next(kind for kind in self._KINDS if kind[0] == set(found))
        for evidence in (
            self._chosen,
            self._proven[column],
            set().union(*self._proven.values()),
            self.assumed,
        ):
            if len(settled := evidence & kind) == 1:
                return found[settled.pop()]
            if settled:
                break
        raise SourceError(f"{column} {text!r} could be {' or '.join(map(str, found.values()))}. Pass {remedy}.")
