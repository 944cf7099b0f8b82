"""The dates that files have in their metadata and their names, as ISO 8601 text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

_IN_METADATA = re.compile(r"([12]\d{3})(?:[-:]?(\d\d)(?:[-:]?(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?)?)?(?!\d)")
# A date stands alone, or follows the letters that a name starts with. One among other letters is part of a hash.
_IN_A_NAME = re.compile(
    r"(?:^[a-z]*|[\W_])(?P<year>19\d\d|20[0-3]\d)(?P<gap>[-_.]?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d)"
    r"(?:(?:[-_ t]| at | um | a las | à |)(?P<hour>\d\d|\d(?=[-.]))(?P<mark>[-_.]?)(?P<minute>\d\d)(?P=mark)"
    r"(?P<second>\d\d)(?:\d{3})?(?:\s?(?P<half>[ap]m))?)?(?![a-z\d])",
    re.IGNORECASE,
)
_MILLISECONDS_IN_A_NAME = re.compile(r"(?:fb_img_|mmexport|wx_camera_)(1\d{9})\d{3}(?!\d)", re.IGNORECASE)
_FIRST_DIGITAL_YEAR = 1990
_ZONE_STEP, _WIDEST_ZONE, _SLACK = 900, 14 * 3600, 90  # seconds


def first_date(texts: Iterable[str]) -> str | None:
    """Return the first valid date, without its zone. A bare year or month gives its first day."""
    for text in texts:
        if match := _IN_METADATA.match(text.strip()):
            year, month, day, *time = (int(number or 0) for number in match.groups())
            if date := _valid(year, month or 1, day or 1, time if match[4] else []):
                return date
    return None


def date_in_name(stem: str) -> str | None:
    """Return the date in a name such as `IMG-20210614-WA0031`. Eight digits alone may be any number."""
    if match := _MILLISECONDS_IN_A_NAME.match(stem):
        return utc_date(int(match[1]))
    match = _IN_A_NAME.search(stem)
    if not match or (stem.isdecimal() and not match["hour"]):
        return None
    day = int(match["year"]), int(match["month"]), int(match["day"])
    if day[0] < _FIRST_DIGITAL_YEAR and not match["gap"]:
        return None
    if not match["hour"]:
        return _valid(*day, [])
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    date = _valid(*day, [hour, int(match["minute"]), int(match["second"])])
    return date or (None if stem.isdecimal() else _valid(*day, []))


def _valid(year: int, month: int, day: int, time: list[int]) -> str | None:
    with suppress(ValueError):
        moment = datetime(year, month, day)
        if not time:
            return moment.date().isoformat()
        return moment.replace(hour=time[0], minute=time[1], second=time[2]).isoformat()
    return None


def utc_date(unix_time: float) -> str | None:
    """Return a time whose zone is not known, marked with a Z."""
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(int(unix_time), UTC).isoformat().replace("+00:00", "Z")
    return None


def in_local_time(date: str, local: str) -> str:
    """Return `local` if `date` is that same moment in UTC, and else `date`."""
    if not date.endswith("Z") or local.endswith("Z") or "T" not in local:
        return date
    apart = abs((datetime.fromisoformat(date[:-1]) - datetime.fromisoformat(local)).total_seconds())
    is_a_zone = apart <= _WIDEST_ZONE + _SLACK and (apart + _SLACK) % _ZONE_STEP <= 2 * _SLACK
    return local if is_a_zone else date


def days_between(date: str, other: str) -> int:
    """Count by the calendar, so that a time zone makes a difference of one at most."""
    return abs((datetime.fromisoformat(date[:10]) - datetime.fromisoformat(other[:10])).days)
