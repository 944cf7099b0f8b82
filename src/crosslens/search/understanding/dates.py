"""`in 2019`, `before June 2021` and `last summer`, in a collection that has dates or years."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import GAP, Constraint, QueryContext
from crosslens.search.understanding.cues import with_negation
from crosslens.search.understanding.date_phrases import MONTH, PERIOD, YEAR, Period, read_period

_THE_PERIOD = rf"(?:the )?(?a:{PERIOD})"
_START = r"(?<![\w.,/$€£#-])"
_END = r"(?![\w']|[-.,/]\d)"
_DASH = r" to | until | ?[-–] ?"
_OR = r",? (?:or|and) (?:in )?|, "
_PHRASE = re.compile(
    rf"{_START}(?:(?:between (?P<between>{_THE_PERIOD}|(?a:{MONTH})) and "
    rf"|(?:(?:from|in) )?(?P<first>{_THE_PERIOD}|(?a:{MONTH}))(?:{_DASH}))(?P<last>{_THE_PERIOD})"
    rf"|(?:(?P<lead>in|on|from|during|of|before|until|after|since) )?(?P<one>{_THE_PERIOD})"
    rf"(?P<others>(?:(?:{_OR})(?a:{YEAR}))*)){_END}",
    re.I,
)
_OPERATORS = {"before": "<", "until": "<=", "after": ">", "since": ">="}
_MAY_BE_A_NAME = re.compile(rf"(?:of )?{YEAR}|.*{YEAR}s|today", re.I)


def find_dates(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the constraints on the date."""
    if not (context.has_field("date") or context.has_field("year")):
        return
    for match in _PHRASE.finditer(text):
        try:
            periods = _periods(match, context)
        except ValueError, OverflowError:  # such as 31 June
            continue
        operator = _OPERATORS.get((match["lead"] or "").lower(), "=")
        value = _value(periods, operator)
        name = _field(operator, value, context)
        if name and _is_meant(match, f"{name}{operator}{value}", context):
            start, operator = with_negation(text, match.start(), operator)
            yield Constraint(start, match.end(), [f"{name}{operator}{value}"])


def _periods(match: re.Match[str], context: QueryContext) -> list[Period]:
    if match["one"]:
        return [read_period(words, context.today) for words in (match["one"], *re.findall(YEAR, match["others"]))]
    first_words, last = match["between"] or match["first"], read_period(match["last"], context.today)
    if re.fullmatch(MONTH, first_words, re.I):  # "from November to February 2020" starts in the year before
        starts = [read_period(f"{first_words} {last.last.year - back}", context.today) for back in (0, 1)]
        first = next(start for start in starts if start.first <= last.last)
    else:
        first = read_period(first_words, context.today)
    return [Period(min(first.first, last.first), max(first.last, last.last))]


def _value(periods: list[Period], operator: str) -> str:
    ends = [period.ends() for period in periods]
    if operator == "=":
        return "|".join(first if first == last else f"{first}..{last}" for first, last in ends)
    return ends[0][0] if operator in ("<", ">=") else ends[-1][1]


def _field(operator: str, value: str, context: QueryContext) -> str | None:
    """Where items have both fields, `year` may be that of what is pictured, so take the one that some item passes."""
    names = filter(context.has_field, ("date",) if "-" in value else ("year", "date"))
    return max(names, key=lambda name: bool(context.passing(f"{name}{operator}{value}").any()), default=None)


def _is_meant(match: re.Match[str], condition: str, context: QueryContext) -> bool:
    """Tell a date from a part of a name or a style: "Peugeot 2008", "class of 2005", "1920s dress", "USA Today"."""
    passing = context.passing(condition)
    if not _MAY_BE_A_NAME.fullmatch(match[0]):
        # Scanned photos may have the year in their captions alone.
        return bool(passing.any() or not context.has_phrase(match[0]))
    if match[0].lower().endswith("s") and not match["lead"]:
        return False
    if not passing.any():
        follows_a_filter = match.string[: match.start()].rstrip(" ,").endswith(GAP)
        return follows_a_filter and not context.mentioning(match[0]).any()
    before, after = match.string[: match.start()].split(), match.string[match.end() :].split()
    neighbours = [f"{word} {match[0]}" for word in before[-1:]] + [f"{match[0]} {word}" for word in after[:1]]
    is_in_a_name = any(map(context.has_phrase, neighbours))
    return not (is_in_a_name and (context.mentioning(match[0]) & ~passing).any())
