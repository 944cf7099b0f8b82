"""`without checks`, `not blue` and `with no people`."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.search.understanding.cues import LIST_GAP, NEGATION
from crosslens.terms import content_words

_LONGEST_REQUEST = 8  # words; a longer query is a caption, which the encoder reads better whole
_ARTICLE = r"(?:a|an|any|the) "
_WORD = r"(?!(?:in|on|at|for|with|without|from|by|under|over|near|not|no|but|and|or|nor|except)\b)[^\W\d_][\w'-]*"
_THING = rf"(?:{_ARTICLE})?{_WORD}(?: {_WORD}){{0,2}}"
_NEGATED_THINGS = re.compile(
    rf"(?<![\w-])(?P<cue>{NEGATION} |with no |no |non[- ])(?P<things>{_THING}(?:{LIST_GAP}{_THING})*)", re.I
)
_DESCRIPTION = re.compile(
    rf"^{_ARTICLE}|\b(?:m[ae]n|wom[ae]n|boys?|girls?|child|kids?|person|guys?|baby) with no ", re.I
)
_SYNONYMS = ("no", "non", "not", "without")
_COMMON = 0.02  # of the items; where more have the word "no", it is not English's


def find_negations(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the things that hits are to be without."""
    if len(text.replace("\0", " ").split()) > _LONGEST_REQUEST:
        return
    for match in _NEGATED_THINGS.finditer(text):
        cue, end = match["cue"].lower().strip("- "), match.end()
        typed = re.split(LIST_GAP, match["things"], flags=re.I)
        is_first = not content_words(text[: match.start()].replace("\0", " "))
        if " " in typed[-1] and (cue == "non" or (is_first and cue in ("not", "no"))):
            # In "not blue shirt", the last word is what is wanted.
            typed[-1], _, wanted = typed[-1].rpartition(" ")
            end -= len(wanted)
        things = [re.sub(f"^{_ARTICLE}", "", thing, flags=re.I) for thing in typed]
        # Items may say so themselves: "a man with no shirt", "non-iron", "Rebel Without a Cause".
        is_a_phrase = any(context.has_phrase(f"{word} {typed[0]}") for word in _SYNONYMS)
        if not is_a_phrase and _is_meant(text, cue, things, context):
            yield Constraint(match.start(), end, without=things)


def _is_meant(text: str, cue: str, things: list[str], context: QueryContext) -> bool:
    if cue == "no":  # which is "in the" in Portuguese
        having_no = int(context.mentioning("no").sum())
        if not text.isascii() or having_no > 1 + _COMMON * context.snapshot.count:
            return False
    if any(context.mentioning(thing).any() for thing in things):
        return True
    # With only pixels to go by, "no parking sign" and "a man with no shirt" describe how a thing looks.
    describes = cue in ("no", "non") or (cue == "with no" and _DESCRIPTION.search(text))
    return context.query.mode != "keyword" and not describes
