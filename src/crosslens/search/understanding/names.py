"""People and places that items are tagged with, and that no encoder could recognise."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crosslens.index.flat import spread_keys
from crosslens.records import Mask
from crosslens.search import match_rule
from crosslens.search.filters import MENTIONS
from crosslens.search.periods import MONTHS
from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.search.understanding.cues import LIST_GAP, NEGATION, with_negation
from crosslens.terms import STOP_WORDS, terms

_PEOPLE = ("person", "people", "keyword")
_PLACES = ("city", "town", "state", "province", "region", "country", "place", "location")
_COUNTRIES = {"USA": "United States", "UK": "United Kingdom", "BRITAIN": "United Kingdom", "CZECHIA": "Czech Republic"}
_LEADS_TO_A_PLACE = re.compile(r"\b(?:in|at|near|from|to) $", re.I)
_LONGEST_NAME = 4  # words
_WORD = re.compile(r"[^\s,;:!?()\"\0]+?(?=(?:['’]s)?\.?(?:[\s,;:!?()\"\0]|$))")
_POSSESSIVES = ("'s", "’s")
_PICTURES_LOOKED_AT = 64


class _Name(NamedTuple):
    start: int
    end: int
    field: str
    spelling: str


def find_names(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield a filter for each name, or for a list of names of which any will do."""
    names = list(_names(text, context))
    lists: list[list[_Name]] = []
    for name in names:
        if _is_part_of_another(text, name, names):
            continue
        if lists and _continues(text, lists[-1], name):
            lists[-1].append(name)
        else:
            lists.append([name])
    for listed in lists:
        start, operator = with_negation(text, listed[0].start, "=")
        end = listed[-1].end + (2 if text.startswith(_POSSESSIVES, listed[-1].end) else 0)
        spellings: dict[str, list[str]] = {}
        for name in listed:
            spellings.setdefault(name.field, []).extend(name.spelling.split("|"))
        where = [f"{_widest_field(field, own, context)}{operator}{'|'.join(own)}" for field, own in spellings.items()]
        # No one filter offers a choice between two fields.
        if len(where) == 1 or operator == "!=":
            yield Constraint(start, end, where)


def _continues(text: str, listed: list[_Name], name: _Name) -> bool:
    """Two people joined by "and" are both wanted. A photo has one place, and a negation covers its whole list."""
    gap = text[listed[-1].end : name.start].lower()
    if not re.fullmatch(LIST_GAP, gap):
        return False
    is_negated = with_negation(text, listed[0].start, "=")[1] == "!="
    is_a_choice = "or" in gap.split() or (name.field in _PLACES and name.field == listed[0].field)
    return is_negated or (is_a_choice and not {"no", "not"} & set(gap.split()))


def _is_part_of_another(text: str, name: _Name, names: list[_Name]) -> bool:
    """Big Ben is not Ben, and "in May" is a month."""
    before, after = re.search(r"([^\W\d]+) $", text[: name.start]), re.match(r" ([^\W\d]+)", text[name.end :])
    if before and before[1].lower() in ("in", "during") and name.spelling.lower() in MONTHS:
        return True
    has_capitals_throughout = (text.istitle() or text.isupper()) and len(text.split()) > 2
    if has_capitals_throughout or not text[name.start].isupper():
        return False
    neighbours = [
        neighbour[1]
        for neighbour, position in ((before, name.start - 2), (after, name.end + 1))
        if neighbour and not any(other.start <= position < other.end for other in names)
    ]
    return any(
        word[0].isupper() and word.lower() not in STOP_WORDS and not re.fullmatch(f"{NEGATION}|no", word, re.I)
        for word in neighbours
    )


def _names(text: str, context: QueryContext) -> Iterator[_Name]:
    """Yield the longest runs of words that are a field's value and a name, from left to right."""
    fields = [name for name in (*_PLACES, *_PEOPLE) if context.has_field(name)]
    fields = [name for name in fields if name != "keyword" or context.searches_words]
    words = list(_WORD.finditer(text)) if fields else []
    stored, taken_until = context.snapshot.store.fields, 0
    for number, first in enumerate(words):
        for last in reversed(words[number : number + _LONGEST_NAME]):
            typed = text[first.start() : last.end()]
            if first.start() < taken_until or "|" in typed or set(terms(typed)) <= STOP_WORDS:
                continue
            for field in fields:
                meant = _COUNTRIES.get(typed.upper().replace(".", ""), typed) if field == "country" else typed
                spelling = stored.spelling(field, typed) or stored.spelling(field, meant)
                # "Long beach" may be any beach, but not after "in".
                is_located = field in _PLACES and " " in typed and bool(_LEADS_TO_A_PLACE.search(text[: first.start()]))
                if spelling and _is_a_name(spelling if is_located else meant, spelling, field, context):
                    taken_until = last.end()
                    yield _Name(first.start(), last.end(), field, spelling)
                    break
            else:
                if first is last and "person" in fields and (people := _with_first_name(typed, context)):
                    yield _Name(first.start(), last.end(), "person", people)


def _with_first_name(typed: str, context: QueryContext) -> str:
    """Return the people whose full names start with a word, as a filter's value. "Baby" is not "Baby Tom"."""
    names = context.snapshot.store.fields.longer("person", typed)
    people = "|".join(name for name in names if "|" not in name and context.passing(f"person={name}").any())
    if not (people and _is_a_name(typed, people, "person", context)):
        return ""
    can_look = context.query.mode != "keyword" and context.snapshot.space.spec.aligned
    return "" if can_look and _is_shown(typed, context.passing(f"person={people}"), context) else people


def _is_a_name(typed: str, spelling: str, field: str, context: QueryContext) -> bool:
    """A keyword such as Beach must not become a filter, which would lose every beach that was never tagged."""
    if typed.islower() and spelling.islower():
        return False
    tagged = context.passing(f"{field}={spelling}")
    if not tagged.any():
        return False
    if context.query.mode == "keyword" or not context.snapshot.space.spec.aligned:
        return field != "keyword"
    # A keyword may be any word, so a rare one is not taken for a name. A city or a person is one, unless it is "nice".
    ordinary = ("lower", "rare") if field == "keyword" else ("lower",)
    if typed.islower() and all(context.encoder().usual_case(word) in ordinary for word in typed.split()):
        return False
    return field != "keyword" or not _is_shown(typed, tagged, context)


def _is_shown(word: str, tagged: Mask, context: QueryContext) -> bool:
    """Say whether the encoder sees a word in most of the pictures that are tagged with it."""
    keys = spread_keys(tagged & context.snapshot.images.live, _PICTURES_LOOKED_AT)
    if not len(keys):
        return False
    evidence = context.evidence(word)
    assert evidence.part.calibration
    scores = evidence.pictures.scores(keys)
    return bool(np.median(scores) / evidence.part.calibration.spread >= match_rule.SHOWN)


def _widest_field(field: str, spellings: list[str], context: QueryContext) -> str:
    """Return `mentions` if an item has the name in its caption or folder, but not in the field."""
    if context.query.fields is not None or context.has_field(MENTIONS):
        return field
    mentioning = np.logical_or.reduce([context.mentioning(spelling) for spelling in spellings])
    tagged = context.passing(f"{field}={'|'.join(spellings)}")
    is_wider = (mentioning & ~tagged).any() and not (tagged & ~mentioning).any()
    # "Anna" is not "Anna Lee".
    has_longer = is_wider and any(context.snapshot.store.fields.longer(field, one) for one in spellings)
    return MENTIONS if is_wider and not has_longer else field
