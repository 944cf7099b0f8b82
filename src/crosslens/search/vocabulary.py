"""The words of the items that an audience sees, looked up by their beginnings or by a near spelling."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.index.flat import spread_keys
from crosslens.index.snapshot import Snapshot
from crosslens.records import Integers, Mask
from crosslens.search.bm25 import KeywordIndex
from crosslens.store.stemming import stems_of
from crosslens.terms import STOP_WORDS, terms

ONE_SLIP_FROM, TWO_SLIPS_FROM = 4, 8  # letters
_LOOKED_AT = 200  # words with one beginning
_SAMPLE = 32
_SLIP_CHANCE = 0.03
_COLOURS = "black white grey gray red orange yellow green blue navy purple pink brown beige gold silver"
_SEEN_IN_PICTURES = {*EVERYDAY, *_COLOURS.split()}


class Choice(NamedTuple):
    """What may have been meant: the number of letters that differ, and of the wanted items that have it."""

    text: str
    slips: int
    items: int


class Vocabulary:
    """`visible` marks the audience's items. `among` marks those of them that have a query's other words."""

    def __init__(self, snapshot: Snapshot, words: KeywordIndex, visible: Mask) -> None:
        self._snapshot, self._words, self.visible = snapshot, words, visible
        self._starting = functools.lru_cache(maxsize=1024)(self._read_starting)

    def having(self, word: str) -> Integers:
        """Return the items that have a term, in any of its forms."""
        return self._words.having(stems_of([word])[word])

    def narrowed(self, words: Iterable[str]) -> Mask:
        """Mark the items that have the words, passing over each word that would leave none."""
        among = self.visible
        for word in words:
            having = self.having(word)
            if word not in STOP_WORDS and len(kept := having[among[having]]):
                among = self._snapshot.mask(kept)
        return among

    @functools.cached_property
    def is_a_catalogue(self) -> bool:
        """Whether most items are a table's titled things, whose words say what there is to find."""
        keys = spread_keys(self.visible, _SAMPLE)
        listings = self._snapshot.store.listings.of_items(keys[self._snapshot.captioned[keys]].tolist())
        return 2 * sum(any(one.gives_id for one in own) for own in listings.values()) > len(keys)

    def is_a_brand(self, text: str) -> bool:
        """Say whether a text is one unusual word that begins most of the titles that have it, as a brand does."""
        words = terms(text, query=True)
        if len(words) != 1 or words[0] in _SEEN_IN_PICTURES or not len(having := self.having(words[0])):
            return False
        if not self.is_a_catalogue:
            return False
        titles = self._snapshot.store.postings.texts(having[:: 1 + len(having) // _SAMPLE].tolist()).values()
        firsts = [title.partition(" ")[0] for title in titles if title]
        stems = stems_of([words[0], *firsts])
        return 2 * sum(stems[first] == stems[words[0]] for first in firsts) > len(titles)

    def completions(self, start: str, among: Mask, count: int) -> list[Choice]:
        """Return the words with a beginning that most of the wanted items have, one for each stem."""
        found: list[Choice] = []
        for word, stem, most in self._starting(start):
            if len(found) >= count and found[count - 1].items >= most:
                break
            if items := int(np.count_nonzero(among[self._words.having(stem)])):
                found = sorted([*found, Choice(word, 0, items)], key=lambda choice: -choice.items)
        return found[:count]

    def _read_starting(self, start: str) -> list[tuple[str, str, int]]:
        """Return each stem's commonest word and a bound on its items, highest first."""
        counts = dict(self._snapshot.store.words.starting(start, _LOOKED_AT))
        by_stem: dict[str, list[str]] = {}
        for word, stem in stems_of(counts).items():
            by_stem.setdefault(stem, []).append(word)
        found = [(own[0], stem, sum(counts[word] for word in own)) for stem, own in by_stem.items()]
        return sorted((one for one in found if one[0] not in STOP_WORDS), key=lambda one: -one[2])

    def corrections(self, word: str, among: Mask) -> list[Choice]:
        """Return the nearest words, up to two slips away, and the pairs that lack only their space."""
        if len(word) < ONE_SLIP_FROM:
            return []
        from rapidfuzz import distance, process

        most = 1 if len(word) < TWO_SLIPS_FROM else 2
        near = process.extract(word, self._all, scorer=distance.OSA.distance, score_cutoff=most, limit=_LOOKED_AT)
        near.sort(key=lambda one: one[2])  # of one stem's forms, the commonest is then chosen
        choices = [Choice(one, slips, int(np.count_nonzero(among[self.having(one)]))) for one, slips, _ in near]
        for cut in range(1, len(word) - 2):
            if len(first := self.having(word[:cut])):
                both = np.intersect1d(first, self.having(word[cut:]), assume_unique=True)
                choices.append(Choice(f"{word[:cut]} {word[cut:]}", 1, int(np.count_nonzero(among[both]))))
        fewest = min((choice.slips for choice in choices if choice.items), default=0)
        return [choice for choice in choices if choice.items and choice.slips == fewest]

    @functools.cached_property
    def _all(self) -> list[str]:
        return self._snapshot.store.words.all()

    def likeliest(self, word: str, among: Mask, *, corrects: bool, completes: bool) -> str | None:
        """Return what was most likely meant by a word that no item has."""
        for items in (among, self.visible):
            choices = self.completions(word, items, 1) if completes else []
            choices += self.corrections(word, items) if corrects else []
            if choices:
                return max(choices, key=lambda one: one.items * _SLIP_CHANCE**one.slips).text
        return None
