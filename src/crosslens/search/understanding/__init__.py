"""Reads constraints out of a query: prices, dates, stock, videos, negations and names. The phrases are English."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from crosslens.search.query import Query
from crosslens.search.understanding.context import GAP, Constraint, QueryContext
from crosslens.search.understanding.dates import find_dates
from crosslens.search.understanding.names import find_names
from crosslens.search.understanding.negation import find_negations
from crosslens.search.understanding.prices import find_prices
from crosslens.search.understanding.stock import find_stock
from crosslens.search.understanding.videos import find_videos
from crosslens.terms import STOP_WORDS, terms

__all__ = ["FILLERS", "QueryContext", "Understood", "understand", "without_spans"]

_LONGEST_QUERY = 40  # words; a longer text is a document, not a request
_JOINERS = STOP_WORDS | {"but", "taken"}
FILLERS = _JOINERS | set(
    terms("photo photos picture pictures pic pics image images shots item items product products things stuff")
    + terms("all any anything everything something some only just both together show find me my our")
)


class Span(Protocol):
    """Some characters of a text."""

    @property
    def start(self) -> int:
        """The position of the first."""

    @property
    def end(self) -> int:
        """The position after the last."""


class Understood(NamedTuple):
    """A constraint as a user is told of it, and the `rest` of the query's text."""

    meaning: str
    rest: str


def understand(query: Query, context: QueryContext, labels: Sequence[Span] = ()) -> tuple[Query, list[Understood]]:
    """Return the query with its constraints moved out of its text, and a description of each.

    `labels` are where the text names the owner's labels. Those can be negated, but are no dates or names.
    """
    text = (query.text or "").replace(GAP, " ")
    if not text or len(terms(text, query=True)) > _LONGEST_QUERY:
        return query, []
    found: list[Constraint] = []
    # Dates come twice, since a year that stands beside a name is surely one.
    for find in (find_prices, find_dates, find_stock, find_videos, find_names, find_dates):
        found += find(_with_gaps(text, [*found, *labels]), context)
    for negation in find_negations(_with_gaps(text, found), context):
        if not any(label.start <= negation.start < label.end for label in labels):
            found.append(negation)
    if context.is_an_items_name(text) and not labels:
        # Those items come first and the nearest follow, but no picture can show a name, an id or a file's name.
        is_a_code = any(map(str.isdigit, text)) or "." in text
        return replace(query, by_words_alone=is_a_code or any(find_names(text, context))), []
    if not found:
        return query, []
    found.sort(key=lambda constraint: constraint.start)
    filters = [constraint for constraint in found if constraint.where]
    where = [condition for constraint in filters for condition in constraint.where]
    without = [words for constraint in found for words in constraint.without]
    understood = replace(
        query,
        text=_remainder(_with_gaps(text, found)),
        negating_text=_remainder(_with_gaps(text, filters)) if without else None,
        where=[*query.where, *where],
        without=without,
    )
    meanings = [(condition, one) for one in filters for condition in one.where]
    meanings += [(f"not {words}", one) for one in found for words in one.without]
    return understood, [Understood(meaning, without_spans(text, [one]) or "") for meaning, one in meanings]


def without_spans(text: str, spans: Sequence[Span]) -> str | None:
    """Return a text without some parts of it, or None if what is left says nothing."""
    return _remainder(_with_gaps(text, spans))


def _with_gaps(text: str, found: Sequence[Span]) -> str:
    """Blank out what has been read. Gaps of the same length keep the positions of the rest."""
    for span in found:
        text = text[: span.start] + GAP * (span.end - span.start) + text[span.end :]
    return text


def _remainder(text: str) -> str | None:
    """Close the gaps, dropping the little words that led up to or away from them."""
    words: list[str] = []
    pieces = re.split(f"{GAP}+", text)
    for number, piece in enumerate(pieces):
        own = piece.strip(" ,;").split()
        while own and number < len(pieces) - 1 and set(terms(own[-1])) <= _JOINERS:
            own.pop()
        while own and number > 0 and not words and set(terms(own[0])) <= _JOINERS:
            own.pop(0)
        words += own
    return None if set(terms(" ".join(words))) <= FILLERS else " ".join(words)
