"""Numbers and dates as people in different countries type them."""

import datetime
import json
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from crosslens.description import Value
from crosslens.records import printable

_SIGNS = "$€£¥₹₩₽₺₪₫฿₴₦₱₡₲₸¢"
_CURRENCY_NAMES = (
    "aed|ars|aud|bdt|bgn|brl|cad|chf|clp|cny|cop|czk|dkk|egp|eur|gbp|hkd|huf|idr|ils|inr|isk|jpy|kes|krw|kwd|lkr|mxn|"
    "myr|ngn|nok|nzd|php|pkr|pln|qar|rmb|ron|rsd|rub|sar|sek|sgd|thb|try|twd|uah|usd|vnd|zar|"
    "euros?|kr|zł|kč|lei|лв|руб|грн|rs|rp|fr|tl|円|元|원"
)
CURRENCY = rf"(?:[a-z]{{0,3}}[{_SIGNS}](?: ?(?:{_CURRENCY_NAMES}))?|(?:{_CURRENCY_NAMES})\.?)"
"""A pattern for a currency's sign or name."""
_AROUND_AMOUNT = re.compile(rf"^(-?){CURRENCY}\s*|(?:[.,]-)?\s*{CURRENCY}$|[.,]-$", re.IGNORECASE)
_GROUPING = " \xa0\u202f'’"
_PLAIN_NUMBER = re.compile(r"(0|[1-9]\d{0,14})(\.\d\d?)?", re.ASCII)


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
    if plain_number := _PLAIN_NUMBER.fullmatch(text):  # most cells, so they skip the other patterns
        return {"point": _tidy_number(float(text))} if plain_number[2] else dict.fromkeys(_NUMBERS, int(text))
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
    return _numbers(text)


def _numbers(text: str) -> dict[str, Value]:
    bare = _AROUND_AMOUNT.sub(lambda unit: unit[1] or "", text.replace("−", "-")).removesuffix("%").rstrip()
    found: dict[str, Value] = {}
    for convention, pattern in _NUMBERS.items():
        match = pattern.fullmatch(bare)
        if not match or not (match[1].strip("+-") or match[2]):
            continue
        whole, fraction, exponent = re.sub(r"[^-\d]", "", match[1]), match[2] or "0", match[3] or ""
        # Longer runs of digits are codes, such as a barcode or 1234E+10.
        if len(whole.lstrip("-")) <= (1 if exponent else 15):
            found[convention] = _tidy_number(float(f"{whole}.{fraction}{exponent}"))
    return found


def _dates(text: str, day_first: dict[str, bool]) -> dict[str, Value]:
    from dateutil import parser

    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return {"any": datetime.date.fromisoformat(text).isoformat()}
        return {name: _iso(parser.parse(text, dayfirst=first, ignoretz=True)) for name, first in day_first.items()}
    except ValueError, OverflowError:
        return {}


def _iso(moment: datetime.datetime) -> str:
    return moment.replace(tzinfo=None).isoformat(timespec="seconds").removesuffix("T00:00:00")


def _tidy_number(number: float) -> Value:
    if not math.isfinite(number):
        return str(number)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def plain(cell: Any) -> Value:
    """Turn a typed cell of a spreadsheet, JSON or Parquet into a value."""
    if isinstance(cell, str):
        return printable(cell)
    match cell:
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
