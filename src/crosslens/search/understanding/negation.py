"""`without checks`, `not blue` and `no people`."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.terms import content_words

_LONGEST_REQUEST = 8  # words; a longer query is a caption, which the encoder reads better whole
_WORD = r"(?!(?:in|on|at|for|with|without|from|by|under|over|near|not|no|but|and|or|nor|except)\b)[^\W\d_][\w'-]*"
_THING = rf"(?:(?:a|an|any|the) )?{_WORD}(?: {_WORD}){{0,2}}"
_NEGATION = re.compile(
    rf"(?<![\w-])(?P<cue>without|w/o|not(?: in| with| on| at)?|except(?: for)?|excluding|(?P<describes>(?:with )?no)) "
    rf"(?P<things>{_THING}(?:(?: or | nor | and no |, no ){_THING})*)",
    re.I,
)
_SEPARATOR = re.compile(r" or | nor | and no |, no ", re.I)
_ARTICLE = re.compile(r"^(?:a|an|any|the) ", re.I)


def find_negations(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the things that hits are to be without."""
    if len(text.replace("\0", " ").split()) > _LONGEST_REQUEST:
        return
    for match in _NEGATION.finditer(text):
        things = [_ARTICLE.sub("", thing) for thing in _SEPARATOR.split(match["things"])]
        end = match.end()
        if not content_words(text[: match.start()]) and match["cue"].lower() == "not" and " " in things[-1]:
            # In "not blue shirt", the last word is what is wanted.
            things[-1], _, wanted = things[-1].rpartition(" ")
            end -= len(wanted)
        if _is_meant(match, things, context):
            yield Constraint(match.start(), end, without=things)


def _is_meant(match: re.Match[str], things: list[str], context: QueryContext) -> bool:
    # Items may say so themselves: "a man with no shirt", "no parking", "Rebel Without a Cause".
    last_cue_word = match["cue"].split()[-1] if match["describes"] else match["cue"]
    if context.has_phrase(f"{last_cue_word} {_SEPARATOR.split(match['things'])[0]}"):
        return False
    if any(context.mentioning(thing).any() for thing in things):
        return True
    # With only pixels to go by, "with no shirt" describes how a thing looks, and the encoder knows such phrases.
    return context.query.mode != "keyword" and not match["describes"]
