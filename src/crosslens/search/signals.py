"""The kinds of evidence for a match. Each can shortlist keys, and score any key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crosslens.index.flat import FlatIndex, best
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.search.query import Part


class Signal(Protocol):
    """Evidence about keys, on a scale that depends on neither the filter nor the page."""

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return about `count` of the best allowed keys."""

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys, which are in ascending order."""


@dataclass(frozen=True)
class VectorSignal:
    """An inner product, less an offset."""

    index: FlatIndex
    query: Floats
    offset: float = 0.0

    @classmethod
    def standardised(cls, index: FlatIndex, parts: Sequence[Part]) -> "VectorSignal":
        """Add up the parts' z-scores, so that an image does not drown a text. The sum is still one scan."""
        query = np.sum(
            [
                part.vector * (part.weight / index.spread(part.vector if part.unadapted is None else part.unadapted))
                for part in parts
            ],
            axis=0,
        )
        return cls(index, query, index.mean(query))

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        return self.index.shortlist(self.query, count, allowed)

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys."""
        return self.index.scores(self.query, keys) - np.float32(self.offset)


@dataclass(frozen=True)
class CaptionSignal:
    """An item scores as its best caption does, and NaN if it has none."""

    snapshot: Snapshot
    captions: VectorSignal

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the items of the best allowed captions."""
        owners = self.snapshot.caption_items
        return owners[self.captions.shortlist(count, allowed[owners])]

    def scores(self, keys: Integers) -> Floats:
        """Score the given items."""
        theirs, owners = self.snapshot.captions_of(keys)
        scores = np.full(len(keys), np.nan, np.float32)
        np.fmax.at(scores, owners, self.captions.scores(theirs))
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
