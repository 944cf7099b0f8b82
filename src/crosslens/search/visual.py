"""What items' pictures show of one part of a query: the best region together with the whole picture.

This is AMC's query-guided attention with nothing learned. It is always computed in the untuned encoder's space.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from crosslens.encoders.base import unit
from crosslens.index.flat import FlatIndex
from crosslens.index.regions import RegionIndex, RegionQuery
from crosslens.index.rows import resized
from crosslens.index.snapshot import Snapshot
from crosslens.index.two_stage import rescored
from crosslens.records import Floats, Integers, Mask
from crosslens.search.bm25 import WordMatch
from crosslens.search.fusion import Standardiser
from crosslens.search.query import Part
from crosslens.search.signals import Estimable, PictureSignal, VectorSignal
from crosslens.terms import terms

# Chosen by benchmarks/regions.py. A long query describes a whole scene, so one region says less about it.
_SHARE_BY_WORDS = {2: 1.0, 6: 0.2}
_EXAMPLE_SHARE = 0.8
_BOXED_WEIGHT = 4.0

# Set by judgement, not by a benchmark.
_NEAR_COPY = (0.8, 0.95)  # cosines between which regions fade out, so that a copy of an example stays first
REGION_BONUS = 1.0
"""In spreads: how much more a picture tends to score with its regions than without."""


@dataclass
class RegionSignal:
    """Scores one table's pictures. One that has no regions scores by its whole vector, plus `bonus`."""

    wholes: FlatIndex
    regions: RegionIndex
    query: RegionQuery
    bonus: float
    _known: Floats = field(init=False)

    def __post_init__(self) -> None:
        # The match set and the ranking ask for many of the same keys.
        self._known = np.full(len(self.wholes.live), np.nan, np.float32)

    def scores(self, keys: Integers) -> Floats:
        """Score the given keys."""
        new = keys[np.isnan(self._known[keys])]
        coded, plain = new[self.regions.live[new]], new[~self.regions.live[new]]
        self._known[coded] = self.regions.scores(self.query, coded)
        self._known[plain] = self.wholes.scores(self.query.vector, plain) + self.bonus
        return self._known[keys]

    @cached_property
    def _estimates(self) -> Floats:
        estimates = self.regions.estimates(self.query)
        if (plain := self.wholes.live & ~self.regions.live).any():
            estimates[plain] = self.wholes.estimates(self.query.vector)[plain] + self.bonus
        return estimates

    def estimates(self) -> Floats:
        """Score every key roughly."""
        return self._estimates

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        return rescored(self.estimates, self.scores, count, allowed, coarseness=2)


class VisualEvidence:
    """For a text or an example image. `basis` is the encoder's region basis, if the space has regions."""

    def __init__(self, snapshot: Snapshot, standardiser: Standardiser, part: Part, basis: Floats | None) -> None:
        self.snapshot = snapshot
        self.part = part
        self._standardiser = standardiser
        # What all texts, or all of the collection's pictures, have in common says nothing about a region.
        if part.calibration and part.kind == "text":
            self.vector = part.vector - part.calibration.centre
        else:
            self.vector = part.vector - standardiser.mean
        if part.boxed is not None:
            self.vector = unit(self.vector + _BOXED_WEIGHT * part.boxed) * np.linalg.norm(self.vector)
        self.bonus = REGION_BONUS * part.calibration.spread if part.calibration else 0.0
        self.query = None if basis is None else RegionQuery.of(self.vector, basis)
        self._cosines = [VectorSignal(index, part.vector) for index in (snapshot.images, snapshot.extra_images)]
        self.cosines = PictureSignal.of(self._cosines[0], self._cosines[1], snapshot)
        self.first = self._over(snapshot.images, snapshot.regions)
        self.extra = self._over(snapshot.extra_images, snapshot.extra_regions)
        self.pictures = PictureSignal.of(self.first, self.extra, snapshot)
        """Scores each item by its best picture."""

    def _over(self, wholes: FlatIndex, regions: RegionIndex | None) -> Estimable:
        if self.query and regions:
            return RegionSignal(wholes, regions, self.query, self.bonus)
        return VectorSignal(wholes, self.vector, offset=self.bonus)

    @property
    def has_regions(self) -> bool:
        """Whether any picture is scored by its regions."""
        return isinstance(self.first, RegionSignal)

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the part's cosines, by which they become z-scores."""
        return float(self._standardiser.spread(self.part.vector)[0])

    def gains(self, keys: Integers) -> Floats:
        """Return what regions add to the items' cosines. The mean is 0, and so is the gain of an item with none."""
        gains = np.zeros(len(keys), np.float32)
        if not (self.has_regions and self.snapshot.regions):
            return gains
        coded = self.snapshot.regions.live[keys]
        cosines = self.cosines.scores(keys[coded])
        gains[coded] = (self.pictures.scores(keys[coded]) - cosines - self._mean_difference) * self._share(cosines)
        return gains

    def _share(self, cosines: Floats) -> Floats:
        """Return how far the regions' scores take the place of these cosines."""
        if self.part.kind == "image":
            return np.asarray(np.interp(cosines, _NEAR_COPY, (_EXAMPLE_SHARE, 0)), np.float32)
        words = len(terms(self.part.text, query=True))
        return np.asarray(np.interp(words, [*_SHARE_BY_WORDS], [*_SHARE_BY_WORDS.values()]), np.float32)

    def of_each_picture(self, firsts: Integers, extras: Integers) -> Floats:
        """Score some first pictures and then some further ones, in z-scores but for a constant."""
        cosines = np.concatenate([self._cosines[0].scores(firsts), self._cosines[1].scores(extras)])
        if self.has_regions:
            regions = np.concatenate([self.first.scores(firsts), self.extra.scores(extras)])
            cosines += (regions - cosines - self._mean_difference) * self._share(cosines)
        return np.asarray(cosines / np.float32(self.spread))

    @cached_property
    def _mean_difference(self) -> float:
        assert self.snapshot.regions
        keys = self.snapshot.regions.sample_keys
        cosines = self.cosines.scores(keys)
        # The example's own copies would shift every other item's gain.
        others = cosines < _NEAR_COPY[1]
        return float(np.mean((self.pictures.scores(keys) - cosines)[others])) if others.any() else 0.0


@dataclass(frozen=True)
class GainSignal:
    """What regions add to the pixels' score: `scale` × the gain's z-score.

    Regions look for what a caption leaves out, so they add nothing for a captioned item that has any of the `words`.
    """

    evidence: VisualEvidence
    scale: float
    words: WordMatch | None = None

    def scores(self, keys: Integers) -> Floats:
        """Score the given items."""
        evidence, scores = self.evidence, np.zeros(len(keys), np.float32)
        unsaid = np.ones(len(keys), bool)
        if self.words and evidence.part.kind == "text" and self.scale > 0:
            unsaid = ~evidence.snapshot.captioned[keys] | (self.words.coverage[keys] == 0)
        scores[unsaid] = evidence.gains(keys[unsaid]) * np.float32(self.scale / evidence.spread)
        return scores

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the allowed items that have the best regions. What is to be pushed down has no candidates."""
        if self.scale < 0:
            return np.empty(0, np.int64)
        # A tuned model's snapshot may be older, and so shorter, than the untuned one.
        return self.evidence.pictures.shortlist(count, resized(allowed, len(self.evidence.snapshot.present)))
