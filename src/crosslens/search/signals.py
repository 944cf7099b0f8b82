"""The kinds of evidence for a match. Each can shortlist keys, and score any key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
        """Score the given keys, which are distinct."""


class Estimable(Signal, Protocol):
    """A signal that can also score all keys at once."""

    def estimates(self) -> Floats:
        """Score every key, roughly if there are many. The scores of keys that are not live mean nothing."""


@dataclass(frozen=True)
class VectorSignal:
    """`gain` × an inner product + `offset`. The gain is positive."""

    index: FlatIndex
    query: Floats
    gain: float = 1.0
    offset: float = 0.0

    @classmethod
    def standardised(cls, index: FlatIndex, standardiser: Standardiser, parts: Sequence[Part]) -> VectorSignal:
        """Add up the parts' z-scores, so that an image does not outweigh a text. The sum is still one scan."""
        gains = []
        for part in parts:
            unadapted = part.vector if part.unadapted is None else part.unadapted
            gains.append(part.weight / float(standardiser.spread(unadapted)[0]))
        # A single part's vector is left as it is, so that other signals can share its scan.
        gain = abs(gains[0])
        query = np.sum([part.vector * (own / gain) for part, own in zip(parts, gains, strict=True)], axis=0)
        return cls(index, query, gain, -gain * float(standardiser.mean @ query) if len(standardiser.sample) else 0)

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        return self.index.shortlist(self.query, count, allowed)

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys."""
        return self._scaled(self.index.scores(self.query, keys))

    def estimates(self) -> Floats:
        """Score every key."""
        return self._scaled(self.index.estimates(self.query))

    def _scaled(self, products: Floats) -> Floats:
        if (self.gain, self.offset) == (1, 0):
            return products
        return products * np.float32(self.gain) + np.float32(self.offset)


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

    signal: Estimable
    item_of: Integers
    """The item's key, indexed by member key."""
    members_of: Callable[[Integers], tuple[Integers, Integers]]
    """Returns the keys of some items' members, and the positions of their items, as `Snapshot.captions_of` does."""
    size: int
    """The number of item keys."""

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the items of the best allowed members."""
        return self.item_of[self.signal.shortlist(count, allowed[self.item_of])]

    def scores(self, keys: Integers) -> Floats:
        """Score the given items. One with no member scores 0."""
        return self.scores_and_owners(keys)[0]

    def estimates(self) -> Floats:
        """Score every item. One with no member scores lower than any that has one."""
        members = self.signal.estimates()
        best = np.full(self.size, members.min(), np.float32)
        np.maximum.at(best, self.item_of, members)
        return best

    def scores_and_owners(self, keys: Integers) -> tuple[Floats, Integers]:
        """Also return, for each member, its item's position in `keys`."""
        members, owners = self.members_of(keys)
        return best_per_item(self.signal.scores(members), owners, len(keys)), owners


@dataclass(frozen=True)
class PictureSignal:
    """Scores an item by its best picture. `first` scores first pictures, and `extra` any further ones.

    An item that is not `pictured` scores 0.
    """

    first: Estimable
    extra: BestPerItem | None
    pictured: Mask

    @classmethod
    def of(cls, first: Estimable, extra: Estimable, snapshot: Snapshot) -> Estimable:
        """Join the signals over a snapshot's first and further pictures, unless every item has exactly one."""
        pictured = snapshot.images.live
        if not snapshot.has_extra_images:
            return first if snapshot.pictureless is None else cls(first, None, pictured)
        return cls(first, BestPerItem(extra, snapshot.extra_items, snapshot.extra_images_of, len(pictured)), pictured)

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the allowed items that have the best pictures."""
        keys = self.first.shortlist(count, allowed & self.pictured)
        return np.concatenate([keys, self.extra.shortlist(count, allowed)]) if self.extra else keys

    def scores(self, keys: Integers) -> Floats:
        """Score the given items."""
        scores, pictured = np.zeros(len(keys), np.float32), self.pictured[keys]
        scores[pictured] = self.first.scores(keys[pictured])
        if self.extra:
            best_extra, owners = self.extra.scores_and_owners(keys)
            scores[owners] = np.maximum(scores[owners], best_extra[owners])
        return scores

    def estimates(self) -> Floats:
        """Score every item."""
        return np.maximum(self.first.estimates(), self.extra.estimates()) if self.extra else self.first.estimates()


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
