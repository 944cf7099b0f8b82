"""The words that negate what follows them, and those that join a list."""

import re

NEGATION = r"(?:without|w/o|except(?: for)?|excluding|neither|not)(?: (?:in|with|on|at|from))?"
LIST_GAP = r"(?:,? (?:or|nor|and)(?: no| not)? |, (?:no |not )?)"
_NEGATION_AT_END = re.compile(rf"(?<![\w-])(?:{NEGATION}|no) +$", re.I)
_OPPOSITES = {"=": "!=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def with_negation(text: str, start: int, operator: str) -> tuple[int, str]:
    """Return where a constraint starts and its operator, once any negation just before it is taken in."""
    negation = _NEGATION_AT_END.search(text[:start])
    return (negation.start(), _OPPOSITES[operator]) if negation else (start, operator)
