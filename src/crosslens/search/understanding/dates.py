"""`in 2019`, `before June 2021` and `last summer`, in a collection that has dates or years."""

import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

from dateutil import parser
from dateutil.relativedelta import MO, SA, relativedelta

from crosslens.search.understanding.context import Constraint, QueryContext

_MONTHS = {name.lower(): number for number, names in enumerate(parser.parserinfo.MONTHS, 1) for name in names}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
"""Each one's first month, in the northern hemisphere."""
_COUNTS = dict(
    zip(
        ["a", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"],
        [1, *range(1, 11)],
        strict=True,
    )
)
_UNITS = ("day", "week", "month", "year")

_YEAR = r"(?:18|19|20)\d\d"
_MONTH = f"(?:{'|'.join(_MONTHS)})"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_COUNT = rf"(?:\d{{1,3}}|{'|'.join(_COUNTS)})"
_UNIT = f"(?:{'|'.join(_UNITS)})"
_SEASON = f"(?:{'|'.join(_SEASONS)})"
_PERIOD = "|".join(
    [
        rf"{_YEAR}-\d\d-\d\d|{_YEAR}-(?:0\d|1[0-2])",
        rf"(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY},?|{_MONTH}|{_SEASON})(?: of)? {_YEAR}",
        rf"{_YEAR}s?",
        rf"(?:last|this) (?:weekend|{_UNIT}|{_SEASON}|{_MONTH})",
        rf"(?:last|past) (?:{_COUNT} )?{_UNIT}s?",
        rf"{_COUNT} {_UNIT}s? ago",
        "today|yesterday",
    ]
)
_ONE = rf"(?:the )?(?:{_PERIOD})(?![\w']|[-.,/]\d)"
_PHRASE = re.compile(
    rf"(?<![\w.,/$€£#-])(?:(?:between|from|in) (?P<first>(?:the )?(?:{_PERIOD}))(?: and | to | until | ?[-–] ?)"
    rf"|(?P<first_year>{_YEAR})(?: to | ?[-–] ?)"
    rf"|(?P<lead>not in|in|on|from|during|of|before|until|after|since) )?(?P<last>{_ONE})",
    re.I,
)
_OPERATORS = {"before": "<", "until": "<=", "after": ">", "since": ">=", "not in": "!="}


class Period(NamedTuple):
    """Both days are within it."""

    first: datetime.date
    last: datetime.date

    @classmethod
    def starting(cls, first: datetime.date, **length: int) -> "Period":
        """Return the period of some days, weeks, months or years."""
        return cls(first, first + relativedelta(**length) - datetime.timedelta(1))  # type: ignore[arg-type]

    def ends(self) -> tuple[str, str]:
        """Spell both ends as years, or else as months, or else as days."""
        after = self.last + datetime.timedelta(1)
        if self.first.day == after.day == 1:
            length = len("2021") if self.first.month == after.month == 1 else len("2021-06")
            return self.first.isoformat()[:length], self.last.isoformat()[:length]
        return self.first.isoformat(), self.last.isoformat()


def find_dates(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the constraints on the date."""
    if not {"date", "year"} & set(context.fields):
        return
    for match in _PHRASE.finditer(text):
        try:
            periods = [_period(words, context.today) for words in match.group("first", "first_year", "last") if words]
        except (ValueError, OverflowError):  # such as 31 June
            continue
        period = Period(min(one.first for one in periods), max(one.last for one in periods))
        condition = _condition(period, _OPERATORS.get((match["lead"] or "").lower(), "="), context)
        if condition and _is_meant(match, condition, context):
            yield Constraint(match.start(), match.end(), [condition])


def _condition(period: Period, operator: str, context: QueryContext) -> str | None:
    first, last = period.ends()
    name = "year" if first.isdecimal() and "year" in context.fields else "date"
    if name not in context.fields:
        return None
    if operator in ("=", "!="):
        return f"{name}{operator}{first if first == last else f'{first}..{last}'}"
    return f"{name}{operator}{first if operator in ('<', '>=') else last}"


def _is_meant(match: re.Match[str], condition: str, context: QueryContext) -> bool:
    """Tell a date from a number that is part of a name or a style, as in "Peugeot 2008" and "1920s dress"."""
    has_items = context.passing(condition).any()
    if match["lead"] or match["first"] or not match["last"][:4].isdecimal():
        # Scanned photos may have the year in their captions alone.
        return bool(has_items or not context.has_phrase(match[0]))
    if match["last"].lower().endswith("s") or not has_items:
        return False
    before, after = match.string[: match.start()].split(), match.string[match.end() :].split()
    neighbours = [f"{word} {match[0]}" for word in before[-1:]] + [f"{match[0]} {word}" for word in after[:1]]
    is_in_names = any(map(context.has_phrase, neighbours))
    return not is_in_names or not (context.mentioning(match[0]) & ~context.passing(condition)).any()


def _period(phrase: str, today: datetime.date) -> Period:
    words = [word for word in phrase.lower().split() if word not in ("the", "of")]
    if words[0] in ("today", "yesterday"):
        return Period.starting(today - datetime.timedelta(words[0] == "yesterday"), days=1)
    if words[-1] == "ago":
        unit = words[1].removesuffix("s")
        return _calendar_period(today - _length(_count(words[0]), unit), unit)
    unit = words[-1].removesuffix("s")
    reaches_today = words[0] == "past" or len(words) == 3 or phrase.lower().startswith("the last")
    if unit in _UNITS and reaches_today:
        return Period(today - _length(_count(words[1]) if len(words) == 3 else 1, unit), today)
    if words[0] in ("last", "this"):
        return _recent(unit, today, is_last=words[0] == "last")
    if words[0] in _SEASONS:
        return Period.starting(datetime.date(int(words[1]), _SEASONS[words[0]], 1), months=3)
    if words[0].endswith("s") and words[0][:4].isdecimal():
        return Period.starting(datetime.date(int(words[0][:4]), 1, 1), years=10)
    # The parser takes what the phrase leaves out from a default, so two defaults give the period's two ends.
    first, last = (parser.parse(" ".join(words), default=datetime.datetime(2000, *day)) for day in ((1, 1), (12, 31)))
    return Period(first.date(), last.date())


def _count(word: str) -> int:
    return _COUNTS.get(word) or int(word)


def _length(count: int, unit: str) -> relativedelta:
    return relativedelta(**{f"{unit}s": count})  # type: ignore[arg-type]


def _calendar_period(day: datetime.date, unit: str) -> Period:
    """Return the day, week, month or year that a day is in."""
    to_start = {
        "day": relativedelta(),
        "week": relativedelta(weekday=MO(-1)),
        "month": relativedelta(day=1),
        "year": relativedelta(month=1, day=1),
    }
    return Period.starting(day + to_start[unit], **{f"{unit}s": 1})


def _recent(name: str, today: datetime.date, *, is_last: bool) -> Period:
    """Read `this NAME` as the latest one that has begun, and `last NAME` as the latest one that is over."""
    if name in _UNITS:
        return _calendar_period(today - _length(is_last, name), name)
    if name == "weekend":
        saturday = today + relativedelta(weekday=SA(-1))
        periods = [Period.starting(saturday - datetime.timedelta(weeks=back), days=2) for back in range(2)]
    else:
        month, months = (_SEASONS[name], 3) if name in _SEASONS else (_MONTHS[name], 1)
        periods = [Period.starting(datetime.date(today.year - back, month, 1), months=months) for back in range(3)]
    return next(period for period in periods if (period.last < today if is_last else period.first <= today))
