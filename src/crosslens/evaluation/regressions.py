"""Searches that must go on working under any model, drawn from the collection itself.

Each probe asks whether the first hit, or for a caption one of the first five, is right. That needs no judge: a right
hit has the probe's words, or is the caption's own picture, or is what the untrained search counts as a match.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crosslens.description import holds_codes
from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.free_text import FOUND_WITHIN
from crosslens.index.flat import spread_keys
from crosslens.records import Integers, Item, Mask
from crosslens.search.query import Mode, Query
from crosslens.search.searcher import Searcher
from crosslens.store.stemming import stems_of
from crosslens.terms import codes, content_words

_PROBES = 40
_CAPTION_PROBES = 200
_ITEMS_READ = 400
_RARE = 3
_LONGEST_TITLE = 12  # words; a longer text is a sentence, whose first and last words are no brand and type
_CHANCE = 1.7  # standard deviations of the net loss, if gains and losses were equally likely
_TOLERANCES = {"held-out captions": 0.02, "everyday words": 0.15}
_TOLERANCE = 0.05
_NO_LABELS = np.zeros(0, bool)


class Probe(NamedTuple):
    """A query, and the keys of the items of which one must be `within` the first ranks."""

    text: str
    right: Integers
    mode: Mode = "hybrid"
    within: int = 1


@dataclass(frozen=True)
class Check:
    """Of one kind's `queries`, how many found their answer `before` training and `after` it."""

    kind: str
    queries: int
    before: int
    after: int
    passed: bool
    lost: list[str]
    """Some of those that no longer do."""

    def __str__(self) -> str:
        return f"{self.kind} find their answer in {self.after} of {self.queries} searches, and did in {self.before}"


class RegressionSuite:
    """`untrained` is the zero-shot search. The test split of `data` is left alone, and `log` is what was trained on."""

    def __init__(self, untrained: Searcher, data: Dataset, log: ClickLog | None) -> None:
        self._untrained = untrained
        self._data = data
        self._log = log
        self._usable = untrained.snapshot.present & ~untrained.snapshot.mask(data.keys[data.splits == "test"])

    def run(self, searcher: Searcher) -> list[Check]:
        """Compare a model's search with the untrained one, for each kind of probe that the collection gives."""
        checks = []
        for kind, probes in self._probes.items():
            before, after = _successes(self._untrained, probes), _successes(searcher, probes)
            lost = [probe.text for probe, old, new in zip(probes, before, after, strict=True) if old and not new]
            changed = sum(old != new for old, new in zip(before, after, strict=True))
            allowed = max(_TOLERANCES.get(kind, _TOLERANCE) * len(probes), _CHANCE * math.sqrt(changed))
            checks.append(
                Check(kind, len(probes), sum(before), sum(after), sum(before) - sum(after) <= allowed, lost[:5])
            )
        return checks

    @cached_property
    def _probes(self) -> dict[str, list[Probe]]:
        items = self._some_items(self._usable)
        probes = {
            "titles": self._by_words(items, lambda item: item.captions[:1]),
            "rare words": self._by_words(items, self._rare_words),
            "codes": self._by_words(items, _codes),
            "partial codes": self._by_words(items, _partial_codes),
            "brands with types": self._by_words(items, _brand_and_type),
            "held-out captions": self._held_out_captions(),
            "everyday words": self._everyday_words(),
        }
        if self._log:
            unlogged = self._some_items(self._usable & ~self._untrained.snapshot.mask(self._log.items))
            probes["items that the log lacks"] = self._by_words(unlogged, _short_titles)
            probes["words that the log lacks"] = self._by_words(items, self._unlogged_words)
        return {kind: own for kind, own in probes.items() if own}

    def _some_items(self, among: Mask) -> list[Item]:
        keys = np.random.default_rng(0).permutation(spread_keys(among, _ITEMS_READ)).tolist()
        items = self._untrained.snapshot.store.items.read(keys)
        return [items[key] for key in keys if key in items]

    def _by_words(self, items: list[Item], texts_of: Callable[[Item], Iterable[str]]) -> list[Probe]:
        """Take at most one probe from each item."""
        probes: dict[str, Probe] = {}
        for item in items:
            text = next((text for text in texts_of(item) if text not in probes), None)
            if text and len(right := np.flatnonzero(self._untrained.words.match(text[:500]).sure)):
                probes[text] = Probe(text[:500], right)
            if len(probes) == _PROBES:
                break
        return list(probes.values())

    def _rare_words(self, item: Item) -> Iterator[str]:
        """Yield a rare word with the title's last, which is the usual place for the kind of thing."""
        words = _title_words(item)
        for word, stem in stems_of(words).items():
            if word.isalpha() and len(self._untrained.words.having(stem)) <= _RARE:
                yield " ".join(dict.fromkeys([word, words[-1]]))

    @cached_property
    def _logged_stems(self) -> set[str]:
        assert self._log
        return set(stems_of({word for query in self._log.queries for word in content_words(query)}).values())

    def _unlogged_words(self, item: Item) -> Iterator[str]:
        words = _title_words(item)
        for word, stem in stems_of(words).items():
            if word.isalpha() and stem not in self._logged_stems and len(self._untrained.words.having(stem)) > _RARE:
                yield " ".join(dict.fromkeys([word, words[-1]]))

    def _held_out_captions(self) -> list[Probe]:
        held_out = self._data.part("val")
        assert held_out.caption_texts is not None
        chosen = spread_keys(np.ones(len(held_out.owners), bool), _CAPTION_PROBES).tolist()
        return [
            Probe(held_out.caption_texts[one], held_out.keys[held_out.owners[[one]]], "visual", FOUND_WITHIN)
            for one in chosen
        ]

    def _everyday_words(self) -> list[Probe]:
        words = EVERYDAY[::2]
        self._untrained.prepare_texts(words)
        matches = (self._untrained.matches(_query(Probe(word, np.empty(0, np.int64)))) for word in words)
        return [Probe(word, np.flatnonzero(own)) for word, own in zip(words, matches, strict=True) if own.any()]


def _query(probe: Probe) -> Query:
    return Query(text=probe.text, mode=probe.mode, k=probe.within, uses_marks=False, labels_of=_NO_LABELS)


def _successes(searcher: Searcher, probes: list[Probe]) -> list[bool]:
    searcher.prepare_texts([probe.text for probe in probes])
    return [bool(np.isin(searcher.ranking(_query(probe)).keys, probe.right).any()) for probe in probes]


def _title_words(item: Item) -> list[str]:
    return content_words(item.captions[0]) if item.captions else []


def _short_titles(item: Item) -> Iterator[str]:
    if words := _title_words(item):
        yield " ".join(words[-3:])


def _brand_and_type(item: Item) -> Iterator[str]:
    words, brand = _title_words(item), item.display.get("brand") or item.display.get("vendor")
    if 1 < len(words) <= _LONGEST_TITLE:
        yield f"{brand or words[0]} {words[-1]}"


def _codes(item: Item) -> Iterator[str]:
    """Yield the item's codes as they are written: those of its fields, then of its title, then its id."""
    fields = [text for name, text in item.display.items() if holds_codes(name)]
    for text in (*fields, *item.captions[:1], item.id):
        yield from (part for part in text.split() if codes(part))


def _partial_codes(item: Item) -> Iterator[str]:
    for code in _codes(item):
        shortened = re.sub(r"[\W_]+[^\W_]+$|^[^\W\d]+(?=\d+$)", "", code)
        if shortened != code and len(shortened) > 3:
            yield shortened
