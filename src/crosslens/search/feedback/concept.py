"""What some examples have in common, as a score for every item and a bar at which an item is one of their like."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crosslens.index.flat import FlatIndex, spread_keys
from crosslens.index.regions import RegionIndex, RegionQuery
from crosslens.index.snapshot import Snapshot
from crosslens.index.two_stage import rescored
from crosslens.index.whitening import Whitening
from crosslens.records import Floats, Integers, Mask
from crosslens.search.feedback.classifier import Classifier, ExampleRegions, Examples, fit
from crosslens.search.match_set import Matcher
from crosslens.search.signals import PictureSignal

# Chosen by benchmarks/concepts.py. Scores are in standard deviations of the collection's.
WHOLE_SHARE = 0.32
LEAST_BAR = 3.0
BAR_SHARE = 0.75
"""Of the score of an example that was held out."""
OWN_SCORE_SHARE = 0.35
"""A lone example cannot be held out. Its like are expected at this share of its own score."""

MAX_EXAMPLES = 96
"""More examples, or counter-examples, than this are thinned evenly."""
_FOLDS = 4
_SAMPLE = 512
_FEW_OTHERS = 8
_HIGHEST_SCORE = 15.0  # keeps a learned score below the bonuses of exact matches, labels and marks


class _Scale(NamedTuple):
    """Turns inner products into z-scores."""

    centre: float
    spread: float

    @classmethod
    def of(cls, sample: Floats) -> _Scale:
        """Use the lower half, so that a concept that fills a third of the collection still stands out."""
        low, median = np.quantile(sample, [0.16, 0.5])
        return cls(float(median), max(float(median - low), float(sample.std()) / 4, 1e-6))

    def __call__(self, products: Floats) -> Floats:
        return (products - np.float32(self.centre)) / np.float32(self.spread)


@dataclass(frozen=True)
class _Scales:
    wholes: _Scale
    regions: _Scale | None

    def combine(self, wholes: Floats, regions: Floats, has_regions: Mask) -> Floats:
        """Return the weighted mean of the two z-scores. `regions` has only the pictures that have them."""
        scores = self.wholes(wholes)
        if self.regions:
            scores[has_regions] = WHOLE_SHARE * scores[has_regions] + (1 - WHOLE_SHARE) * self.regions(regions)
        return scores


@dataclass(frozen=True)
class _ClassifierSignal:
    """Scores one table's pictures."""

    wholes: FlatIndex
    direction: Floats
    regions: RegionIndex | None
    query: RegionQuery | None
    scales: _Scales

    @cached_property
    def _known(self) -> Floats:
        """The match set and the ranking ask for many of the same keys."""
        return np.full(len(self.wholes.live), np.nan, np.float32)

    def scores(self, keys: Integers) -> Floats:
        new = keys[np.isnan(self._known[keys])]
        wholes = self.wholes.scores(self.direction, new)
        if self.regions and self.query:
            coded = self.regions.live[new]
            self._known[new] = self.scales.combine(wholes, self.regions.scores(self.query, new[coded]), coded)
        else:
            self._known[new] = self.scales.wholes(wholes)
        return self._known[keys]

    @cached_property
    def _estimates(self) -> Floats:
        wholes = self.wholes.estimates(self.direction)
        if not (self.regions and self.query):
            return self.scales.wholes(wholes)
        coded = self.regions.live
        return self.scales.combine(wholes, self.regions.estimates(self.query)[coded], coded)

    def estimates(self) -> Floats:
        return self._estimates

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        return rescored(self.estimates, self.scores, count, allowed, coarseness=2)


class Concept:
    """Is fitted to the first pictures of `positives` and `negatives`, which are masks of which one is not empty.

    `snapshot` is the untuned encoder's, and `basis` that encoder's region basis. `hint` is as for `fit`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        whitening: Whitening,
        basis: Floats | None,
        *,
        positives: Mask,
        negatives: Mask,
        hint: Floats | None,
    ) -> None:
        self.snapshot = snapshot
        self._whitening = whitening
        self._hint = hint
        self._keys = np.concatenate([spread_keys(positives, MAX_EXAMPLES), spread_keys(negatives, MAX_EXAMPLES)])
        self._examples = self._read_examples(positives[self._keys], basis)
        whole, region = fit(self._examples, whitening, hint)
        query = None if region is None or basis is None else RegionQuery.of(region, basis, pooled=True)
        self._scales = self._measure_scales(whole, query, snapshot.images.live & ~positives)
        first = _ClassifierSignal(snapshot.images, whole, snapshot.regions, query, self._scales)
        extra = _ClassifierSignal(snapshot.extra_images, whole, snapshot.extra_regions, query, self._scales)
        self.signal = PictureSignal.of(first, extra, snapshot)
        self._first, self._extra = first, extra

    def of_each_picture(self, firsts: Integers, extras: Integers) -> Floats:
        """Score some first pictures and then some further ones."""
        return np.concatenate([self._first.scores(firsts), self._extra.scores(extras)])

    def _read_examples(self, positive: Mask, basis: Floats | None) -> Examples:
        keys, index = self._keys, self.snapshot.regions
        regions = None
        if index and basis is not None and index.live[keys].all():
            regions = ExampleRegions(index.contexts(keys), index.deviations(keys, basis.shape[1]), basis)
        return Examples(positive, self.snapshot.images.rows(keys), regions)

    def _measure_scales(self, direction: Floats, query: RegionQuery | None, others: Mask) -> _Scales:
        snapshot = self.snapshot
        if np.count_nonzero(others) < _FEW_OTHERS:
            others = snapshot.images.live
        wholes = _Scale.of(snapshot.images.scores(direction, spread_keys(others, _SAMPLE)))
        if not (snapshot.regions and query):
            return _Scales(wholes, None)
        keys = spread_keys(others & snapshot.regions.live, _SAMPLE)
        return _Scales(wholes, _Scale.of(snapshot.regions.scores(query, keys if len(keys) else self._keys)))

    def scores(self, keys: Integers) -> Floats:
        """Score some items."""
        return self.signal.scores(keys).clip(-_HIGHEST_SCORE, _HIGHEST_SCORE)

    @cached_property
    def _held_out_scores(self) -> Floats:
        """Each example's score under a classifier that was fitted without it."""
        examples = self._examples
        folds = np.arange(len(self._keys)) % _FOLDS  # the positives come first, so they are dealt out evenly
        scores = np.zeros(len(folds), np.float32)
        for fold in np.unique(folds):
            classifier = fit(examples.where(folds != fold), self._whitening, self._hint)
            scores[folds == fold] = self._score_examples(classifier, examples.where(folds == fold))
        return scores

    def _score_examples(self, classifier: Classifier, examples: Examples) -> Floats:
        wholes = examples.wholes @ classifier.whole
        if not examples.regions or classifier.region is None:
            return self._scales.wholes(wholes)
        regions = examples.regions.best(classifier.region) @ classifier.region
        return self._scales.combine(wholes, regions, np.ones(len(wholes), bool))

    @cached_property
    def level(self) -> float:
        """The score that a new example can be expected to have. It is near 0 if they have nothing in common."""
        positive = self._examples.positive
        if np.count_nonzero(positive) > 1:
            return float(np.median(self._held_out_scores[positive]))
        return OWN_SCORE_SHARE * float(np.abs(self.signal.scores(self._keys[:1]))[0])

    @cached_property
    def bar(self) -> float:
        """The least score of the examples' like. No counter-example reaches it, unless it outdoes the examples."""
        bar = max(LEAST_BAR, BAR_SHARE * self.level)
        counter_examples = self._keys[~self._examples.positive]
        if len(counter_examples):
            bar = max(bar, min(float(self.signal.scores(counter_examples).max()), self.level))
        return bar

    @cached_property
    def members(self) -> Mask:
        """The items that reach the bar."""
        return Matcher(self.snapshot, self.snapshot.present).items_scoring(self.signal, self.bar)
