"""English names of periods, such as `5 March 2021`, `early 2020` and `two years ago`."""

import datetime
from typing import NamedTuple

from dateutil import parser
from dateutil.relativedelta import MO, SA, relativedelta

_MONTHS = {name.lower(): number for number, names in enumerate(parser.parserinfo.MONTHS, 1) for name in names}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
"""Each one's first month, in the northern hemisphere."""
_THIRDS = {"early": 1, "mid": 5, "late": 9}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_UNITS = ("day", "week", "month", "year")
_DAYS_AGO = {"today": 0, "yesterday": 1}

YEAR = r"(?:18|19|20)\d\d"
MONTH = f"(?:{'|'.join(_MONTHS)})"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_COUNT = rf"(?:\d{{1,3}}|{'|'.join(_NUMBERS)})"
_UNIT = f"(?:{'|'.join(_UNITS)})"
_SEASON = f"(?:{'|'.join(_SEASONS)})"
PERIOD = "|".join(
    [
        rf"{YEAR}-\d\d-\d\d|{YEAR}-(?:0\d|1[0-2])",
        rf"(?:{_DAY} (?:of )?{MONTH}|{MONTH} {_DAY},?|{MONTH}|{_SEASON}|{'|'.join(_THIRDS)})(?: of)? {YEAR}",
        rf"{YEAR}s?",
        rf"(?:last|this) (?:weekend|week|month|year|{_SEASON}|{MONTH})",
        rf"(?:last|past) {_COUNT} {_UNIT}s?|past (?:week|month|year)",
        rf"(?:a|{_COUNT}) {_UNIT}s? ago",
        "|".join(_DAYS_AGO),
    ]
)
"""A pattern for what `read_period` takes."""


class Period(NamedTuple):
    """Both days are within it."""

    first: datetime.date
    last: datetime.date

    @classmethod
    def starting(cls, first: datetime.date, count: int, unit: str) -> Period:
        """Return the period of some days, weeks, months or years."""
        return cls(first, first + _length(count, unit) - datetime.timedelta(1))

    def ends(self) -> tuple[str, str]:
        """Spell both ends as years, or else as months, or else as days."""
        after = self.last + datetime.timedelta(1)
        if self.first.day == after.day == 1:
            length = len("2021") if self.first.month == after.month == 1 else len("2021-06")
            return self.first.isoformat()[:length], self.last.isoformat()[:length]
        return self.first.isoformat(), self.last.isoformat()


def read_period(phrase: str, today: datetime.date) -> Period:
    """Raises `ValueError` for a day that does not exist."""
    words = [word for word in phrase.lower().split() if word not in ("the", "of")]
    first_word, unit = words[0], words[-1].removesuffix("s")
    if first_word in _DAYS_AGO:
        return _calendar_period(today, _DAYS_AGO[first_word], "day")
    if words[-1] == "ago":
        return _calendar_period(today, _count(first_word), words[1].removesuffix("s"))
    if unit in _UNITS and (first_word == "past" or len(words) == 3 or phrase.lower().startswith("the last")):
        return Period(today - _length(_count(words[1]) if len(words) == 3 else 1, unit), today)
    if first_word in ("last", "this"):
        return _recent(unit, today, is_last=first_word == "last")
    if first_word in _SEASONS:
        return Period.starting(datetime.date(int(words[1]), _SEASONS[first_word], 1), 3, "month")
    if first_word in _THIRDS:
        return Period.starting(datetime.date(int(words[1]), _THIRDS[first_word], 1), 4, "month")
    if first_word.endswith("s") and unit.isdecimal():
        return Period.starting(datetime.date(int(unit), 1, 1), 10, "year")
    # The parser takes what the phrase leaves out from a default, so two defaults give the period's two ends.
    first, last = (parser.parse(" ".join(words), default=datetime.datetime(2000, *day)) for day in ((1, 1), (12, 31)))
    return Period(first.date(), last.date())


def _count(word: str) -> int:
    if word.isdecimal():
        return int(word)
    return 1 if word == "a" else 1 + _NUMBERS.index(word)


def _length(count: int, unit: str) -> relativedelta:
    return relativedelta(**{f"{unit}s": count})  # type: ignore[arg-type]


def _calendar_period(today: datetime.date, back: int, unit: str) -> Period:
    """Return the day, week, month or year that is `back` before this one."""
    to_start = {
        "day": relativedelta(),
        "week": relativedelta(weekday=MO(-1)),
        "month": relativedelta(day=1),
        "year": relativedelta(month=1, day=1),
    }
    return Period.starting(today - _length(back, unit) + to_start[unit], 1, unit)


def _recent(name: str, today: datetime.date, *, is_last: bool) -> Period:
    """Read `this NAME` as the latest one that has begun, and `last NAME` as the latest one that is over."""
    if name in _UNITS:
        periods = [_calendar_period(today, back, name) for back in range(2)]
    elif name == "weekend":
        saturday = today + relativedelta(weekday=SA(-1))
        periods = [Period.starting(saturday - _length(back, "week"), 2, "day") for back in range(2)]
    else:
        month, months = (_SEASONS[name], 3) if name in _SEASONS else (_MONTHS[name], 1)
        periods = [Period.starting(datetime.date(today.year - back, month, 1), months, "month") for back in range(3)]
    return next(period for period in periods if (period.last < today if is_last else period.first <= today))
