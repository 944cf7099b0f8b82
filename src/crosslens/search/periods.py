"""Dates in filters, where each names a whole period: a year, a month, a day or a moment."""

import datetime
import re

from dateutil import parser

from crosslens.description import ISO_DATE
from crosslens.errors import QueryError
from crosslens.sources.values import readings

MONTHS = [names[-1].lower() for names in parser.parserinfo.MONTHS]
_YEAR = re.compile(r"\d{4}")
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})(?:[-/. ](?P<month>\d\d?|[a-z]{3,9}))")
_MONTH_FIRST = re.compile(r"(?P<month>\d\d?|[a-z]{3,9})[-/., ]+(?P<year>\d{4})")
_START_OF_MOMENT = re.compile(r"\d{4}-\d\d-\d\dt\d\d(:\d\d)?")
_DAYS_AGO = {"today": 0, "yesterday": 1, "tomorrow": -1}


def period(text: str) -> str | None:
    """Return the start that the ISO dates within a period share, or None if the text names no period."""
    lower = text.strip().lower()
    if _YEAR.fullmatch(lower) or _START_OF_MOMENT.fullmatch(lower):
        return lower
    if lower in _DAYS_AGO:
        return (datetime.date.today() - datetime.timedelta(_DAYS_AGO[lower])).isoformat()
    if match := _YEAR_FIRST.fullmatch(lower) or _MONTH_FIRST.fullmatch(lower):
        month = _month_number(match["month"])
        return f"{match['year']}-{month:02}" if month else None
    dates = {value for value in readings(text.strip()).values() if isinstance(value, str) and ISO_DATE.fullmatch(value)}
    if len(dates) > 1:
        raise QueryError(f"{text!r} could be {' or '.join(sorted(dates))}. Write the one that you mean.")
    return dates.pop() if dates else None


def _month_number(text: str) -> int | None:
    if text.isdecimal():
        return int(text) if 1 <= int(text) <= 12 else None
    return next((number for number, name in enumerate(MONTHS, 1) if name.startswith(text)), None)
