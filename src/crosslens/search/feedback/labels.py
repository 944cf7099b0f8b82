"""Finds the labels that a text names."""

import re
from typing import NamedTuple

from crosslens.search.understanding import FILLERS
from crosslens.store import Store
from crosslens.terms import fold, spelling_key, word_spans

_LONGEST_NAME = 8  # words, or characters of a script that has no spaces
_LONGEST_QUERY = 60
_POSSESSIVE = re.compile(r"['’]s\b")


class NamedLabel(NamedTuple):
    """The characters from `start` to `end` are a label, which `key` stands for and its items spell as `name`."""

    start: int
    end: int
    key: str
    name: str


def named_labels(text: str, store: Store) -> list[NamedLabel]:
    """Return the longest runs of words that are labels, from left to right."""
    whole = spelling_key(text)
    if found := store.labels.spellings([whole]):
        return [NamedLabel(0, len(text), whole, store.fields.spelling("label", text) or found[whole])]
    words = word_spans(text)
    if len(words) > _LONGEST_QUERY or not store.fields.type_of("label"):
        return []
    runs = [
        (start, end)
        for number, (start, _) in enumerate(words)
        for _, end in reversed(words[number : number + _LONGEST_NAME])
        if not _is_a_filler(text, start, end)
    ]
    keys = [spelling_key(text[start:end]) for start, end in runs]
    names = store.labels.spellings(keys)
    labels: list[NamedLabel] = []
    for (start, end), key in zip(runs, keys, strict=True):
        if key in names and (not labels or start >= labels[-1].end):
            possessive = _POSSESSIVE.match(text, end)
            name = store.fields.spelling("label", text[start:end]) or names[key]
            labels.append(NamedLabel(start, possessive.end() if possessive else end, key, name))
    return labels


def _is_a_filler(text: str, start: int, end: int) -> bool:
    """A search for photos of dogs does not name the label "photos". "Me" is a person, except as in "show me"."""
    word = fold(text[start:end])
    return bool(re.search(r"\b(?:show|find|give) +$", text[:start], re.I)) if word == "me" else word in FILLERS
