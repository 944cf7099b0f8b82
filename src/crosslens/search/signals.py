"""The kinds of evidence for a match. Each can shortlist keys, and score any key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from crosslens.index.flat import FlatIndex, best
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.search.fusion import Standardiser, best_per_item
from crosslens.search.query import Part


class Signal(Protocol):
    """Evidence about keys, on a scale that depends on neither the filter nor the page."""

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return about `count` of the best allowed keys."""

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys, which are in ascending order."""


@dataclass(frozen=True)
class VectorSignal:
    """An inner product, which is centred if there is a `standardiser`."""

    index: FlatIndex
    query: Floats
    standardiser: Standardiser | None = None

    @classmethod
    def standardised(cls, index: FlatIndex, standardiser: Standardiser, parts: Sequence[Part]) -> "VectorSignal":
        """Add up the parts' z-scores, so that an image does not outweigh a text. The sum is still one scan."""
        scaled = []
        for part in parts:
            unadapted = part.vector if part.unadapted is None else part.unadapted
            scaled.append(part.vector * (part.weight / standardiser.spread(unadapted)))
        return cls(index, np.sum(scaled, axis=0), standardiser)

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        return self.index.shortlist(self.query, count, allowed)

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys."""
        scores = self.index.scores(self.query, keys)
        if self.standardiser:
            scores = self.standardiser.centre(scores, self.query)
        return scores


@dataclass(frozen=True)
class SumSignal:
    """The sum of signals over the same keys."""

    signals: Sequence[Signal]

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return each signal's best allowed keys."""
        return np.concatenate([signal.shortlist(count, allowed) for signal in self.signals])

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys."""
        first, *others = (signal.scores(keys) for signal in self.signals)
        return sum(others, first)


@dataclass(frozen=True)
class BestPerItem:
    """Scores an item by its best member, such as a caption. `signal` scores the members."""

    signal: Signal
    item_of: Integers
    """The item's key, indexed by member key."""
    members_of: Callable[[Integers], tuple[Integers, Integers]]
    """Returns the keys of some items' members, and the positions of their items, as `Snapshot.captions_of` does."""

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the items of the best allowed members."""
        return self.item_of[self.signal.shortlist(count, allowed[self.item_of])]

    def scores(self, keys: Integers) -> Floats:
        """Score the given items. One with no member scores 0."""
        return self.scores_and_owners(keys)[0]

    def scores_and_owners(self, keys: Integers) -> tuple[Floats, Integers]:
        """Also return, for each member, its item's position in `keys`."""
        members, owners = self.members_of(keys)
        return best_per_item(self.signal.scores(members), owners, len(keys)), owners


@dataclass(frozen=True)
class PictureSignal:
    """Scores an item by its best picture. `first` scores first pictures, and `extra` any further ones.

    An item with no picture scores 0.
    """

    first: VectorSignal
    extra: BestPerItem | None

    @classmethod
    def over(cls, first: VectorSignal, extra_images: FlatIndex, snapshot: Snapshot) -> Signal:
        """Extend a signal over first pictures, unless every item has exactly one."""
        if not snapshot.has_extra_images:
            return first if snapshot.pictureless is None else cls(first, None)
        return cls(
            first, BestPerItem(replace(first, index=extra_images), snapshot.extra_items, snapshot.extra_images_of)
        )

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the allowed items that have the best pictures."""
        keys = self.first.shortlist(count, allowed & self.first.index.live)
        return np.concatenate([keys, self.extra.shortlist(count, allowed)]) if self.extra else keys

    def scores(self, keys: Integers) -> Floats:
        """Score the given items."""
        scores, pictured = np.zeros(len(keys), np.float32), self.first.index.live[keys]
        scores[pictured] = self.first.scores(keys[pictured])
        if self.extra:
            best_extra, owners = self.extra.scores_and_owners(keys)
            scores[owners] = np.maximum(scores[owners], best_extra[owners])
        return scores


@dataclass(frozen=True)
class ArraySignal:
    """Scores that are known for every key already."""

    values: Floats

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys among those that score at all."""
        keys = np.flatnonzero(allowed & (self.values > 0))
        return keys[best(self.values[keys], count)]

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys."""
        return self.values[keys]
