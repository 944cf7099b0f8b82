"""Corrects a query's misspelt words and finishes its last one, from the items' own words.

A word that no item has may still be meant as it stands, since pictures are found without words. So a word that the
encoder knows is never taken for a slip, and outside a catalogue nothing is changed that other pictures show.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from crosslens.encoders.base import Encoder
from crosslens.errors import EncoderError
from crosslens.index.rows import resized
from crosslens.records import Mask
from crosslens.search.query import Query
from crosslens.search.vocabulary import Vocabulary
from crosslens.store.stemming import stems_of
from crosslens.terms import STOP_WORDS, content_words, fold, terms

_LONGEST_QUERY = 12  # words
_MOST_CHANGES = 4
_WORD = re.compile(r"(?<![\w'’])[^\W\d_]+(?!\w)")
_CODE_OR_PATH = re.compile(r"\S*(?:\d|[./\\_]\w)\S*")


@dataclass(frozen=True)
class Speller:
    """`learned` are the stems that the model knows from clicks. `showing` marks the items that plainly show a word."""

    vocabulary: Vocabulary
    encoder: Callable[[], Encoder]
    showing: Callable[[str], Mask]
    learned: Collection[str]

    def corrected(self, query: Query, asked_text: str) -> Query:
        """Return a query that has been understood, with its words put right. `asked_text` is as it was typed."""
        text = query.text or ""
        if len(text.split()) > _LONGEST_QUERY:
            return query
        words = _WORD.findall(_CODE_OR_PATH.sub(" ", text))
        known = content_words(text)
        changes: dict[str, str] = {}
        for word in list(filter(self._is_unknown, words))[:_MOST_CHANGES]:
            if meant := self._meant(word, known, is_last=word == words[-1] and asked_text.endswith(word)):
                changes[word] = meant
                known += meant.split()
        if not changes:
            return query

        def respelt(typed: str) -> str:
            return _WORD.sub(lambda word: changes.get(word[0], word[0]), typed)

        negating_text = query.negating_text and respelt(query.negating_text)
        return replace(query, text=respelt(text), negating_text=negating_text, corrected=respelt(asked_text))

    def _is_unknown(self, word: str) -> bool:
        term = fold(word)
        if terms(word, query=True) != [term] or term in STOP_WORDS:
            return False
        return stems_of([term])[term] not in self.learned and not len(self.vocabulary.having(term))

    def _usual_case(self, word: str) -> str | None:
        with suppress(EncoderError):
            return self.encoder().usual_case(word)
        return None

    def _is_a_noun(self, word: str) -> bool:
        """The encoder knows beginnings such as "sho" as well as words such as "pan", but only a word's plural."""
        return self._usual_case(word) == self._usual_case(f"{word}s") == "lower"

    def _goes_with(self, meant: str, others: list[str], among: Mask) -> bool:
        """Say whether the query has other words, all known, and some item has them with the word that is meant."""
        unknown = [word for word in others if not len(self.vocabulary.having(word))]
        return len(others) > 1 and len(unknown) == 1 and bool(among[self.vocabulary.having(meant)].any())

    def _meant(self, word: str, others: list[str], *, is_last: bool) -> str | None:
        vocabulary, usual_case = self.vocabulary, self._usual_case(word)
        is_no_word = usual_case == "rare"
        corrects = is_no_word or (usual_case is None and vocabulary.is_a_catalogue)
        completes = vocabulary.is_a_catalogue and is_last
        if not (corrects or completes):
            return None
        among = vocabulary.narrowed(others)
        meant = vocabulary.likeliest(fold(word), among, corrects=corrects, completes=completes)
        if meant and self._is_a_noun(word) and not self._goes_with(meant, others, among):
            return None
        if not meant or (is_no_word and vocabulary.is_a_catalogue):
            return meant
        # The pictures of "sho" are mostly those of "shoes", but few of those of "tee" are those of "teens".
        showing, having = resized(self.showing(word), len(among)) & among, vocabulary.having(meant.split()[-1])
        unexplained = np.count_nonzero(showing) - np.count_nonzero(showing[having])
        explained = np.count_nonzero(among[having]) if vocabulary.is_a_catalogue else 0
        return meant if unexplained < max(explained, 1) else None
