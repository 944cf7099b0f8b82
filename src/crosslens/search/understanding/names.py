"""People and places that items are tagged with, and that no encoder could recognise."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crosslens.records import Integers
from crosslens.search import match_rule
from crosslens.search.filters import MENTIONS
from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.terms import STOP_WORDS, fold, terms

_NAME_FIELDS = ("person", "people", "city", "town", "state", "province", "region", "country", "place", "location")
_LONGEST_NAME = 4  # words
_WORD = re.compile(r"[^\s,;:!?()\"\0]+?(?=(?:['’]s)?\.?(?:[\s,;:!?()\"\0]|$))")
_NEGATED = re.compile(r"\b(?:without|except|excluding|not(?: in| with| at)?|no) +$", re.I)
_PICTURES_LOOKED_AT = 64


class _Name(NamedTuple):
    start: int
    end: int
    field: str
    spelling: str


def find_names(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield a filter for each name, or for names that `or` joins."""
    fields = [name for name in _NAME_FIELDS if name in context.fields]
    if "keyword" in context.fields and context.searches_words:
        fields.append("keyword")
    runs: list[list[_Name]] = []
    for name in _names(text, fields, context):
        last = runs[-1][-1] if runs else None
        if last and last.field == name.field and text[last.end : name.start].lower().split() in (["or"], ["nor"]):
            runs[-1].append(name)
        else:
            runs.append([name])
    for run in runs:
        negation = _NEGATED.search(text[: run[0].start])
        values = "|".join(name.spelling for name in run)
        condition = f"{_widest_field(run[0].field, values, context)}{'!=' if negation else '='}{values}"
        possessive = re.match(r"(?:['’]s)?", text[run[-1].end :])
        assert possessive
        yield Constraint(negation.start() if negation else run[0].start, run[-1].end + possessive.end(), [condition])


def _names(text: str, fields: list[str], context: QueryContext) -> Iterator[_Name]:
    """Yield the longest runs of words that are a field's value and a name, from left to right."""
    words = list(_WORD.finditer(text)) if fields else []
    taken_until = 0
    for number, first in enumerate(words):
        for last in reversed(words[number : number + _LONGEST_NAME]):
            typed = text[first.start() : last.end()]
            if first.start() < taken_until or "|" in typed or set(terms(typed)) <= STOP_WORDS:
                continue
            for field in fields:
                spelling = context.snapshot.store.fields.spelling(field, typed)
                if spelling and _is_a_name(typed, spelling, field, context):
                    taken_until = last.end()
                    yield _Name(first.start(), last.end(), field, spelling)
                    break


def _is_a_name(typed: str, spelling: str, field: str, context: QueryContext) -> bool:
    """A keyword such as Beach must not become a filter, which would lose every beach that was never tagged."""
    is_whole_query = fold(typed) == fold(context.query.text or "")
    tagged = context.passing(f"{field}={spelling}")
    if is_whole_query or not tagged.any() or (typed.islower() and spelling.islower()):
        return False
    if context.query.mode == "keyword" or not context.snapshot.space.spec.aligned:
        return field != "keyword"
    # A keyword may be any word, so a rare one is not taken for a name. A city or a person is one, unless it is "nice".
    ordinary = ("lower", "rare") if field == "keyword" else ("lower",)
    if typed.islower() and all(context.encoder().usual_case(word) in ordinary for word in typed.split()):
        return False
    return field != "keyword" or not _is_shown(typed, np.flatnonzero(tagged & context.snapshot.images.live), context)


def _is_shown(word: str, keys: Integers, context: QueryContext) -> bool:
    """Say whether the encoder sees a word in most of the pictures that are tagged with it."""
    if not len(keys):
        return False
    evidence = context.evidence(word)
    assert evidence.part.calibration
    scores = evidence.pictures.scores(keys[:: max(len(keys) // _PICTURES_LOOKED_AT, 1)])
    return bool(np.median(scores) / evidence.part.calibration.spread >= match_rule.SHOWN)


def _widest_field(field: str, values: str, context: QueryContext) -> str:
    """Return `mentions` if an item has the name in its caption or folder, but not in the field."""
    mentioning = np.logical_or.reduce([context.mentioning(value) for value in values.split("|")])
    tagged = context.passing(f"{field}={values}")
    is_wider = (mentioning & ~tagged).any() and not (tagged & ~mentioning).any()
    # "Anna" is not "Anna Lee", so words that other values of the field have do not count.
    others = context.snapshot.store.fields.has_longer(field, values.split("|")) if is_wider else False
    is_offered = context.query.fields is None and MENTIONS not in context.fields
    return MENTIONS if is_wider and not others and is_offered else field
