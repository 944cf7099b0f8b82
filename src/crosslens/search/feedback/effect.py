"""What the owner's labels and marks do to one query's ranking and match set."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from crosslens.index.rows import resized
from crosslens.records import Floats, Integers, Mask
from crosslens.search.feedback.concept import Concept
from crosslens.search.fusion import EXACT_BONUS
from crosslens.search.signals import Signal
from crosslens.search.top_k import Plan, Terms

# In standard deviations. Every condition has the same range, so that of two names neither outweighs the other.
_FULL_SCORE = 4.0
_MEMBER_BONUS = 1.5


def _no_keys() -> Integers:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class ConceptSignal:
    """A concept as a part of a query. A negative `weight` pushes its like down."""

    concept: Concept
    weight: float
    examples: Mask
    counter_examples: Mask
    name: str | None = None
    """The label, unless the concept was learned from marks alone."""
    replaces_name: bool = False
    """Whether the name's own vector is left out, so that the concept alone says what matches."""
    adds_matches: bool = False
    """Whether its like match beside the name's own matches. A few examples add less than a name that they show."""
    is_a_condition: bool = False
    """Whether the query has other words or an example. The concept's like then score alike, and those order them."""

    def scores(self, keys: Integers) -> Floats:
        """Score the given items."""
        scores = self.concept.scores(keys)
        if not self.is_a_condition:
            return scores * np.float32(self.weight)
        ceiling = max(self.concept.level, self.concept.bar)
        shares = np.where(self.examples[keys], 1, (scores / ceiling).clip(max=1))
        is_member = (scores >= self.concept.bar) | self.examples[keys]
        # Only the like are pushed down, or "cows without Berta" would push down every cow.
        met = is_member * _MEMBER_BONUS + (shares * _FULL_SCORE if self.weight > 0 else is_member * _FULL_SCORE)
        return np.where(self.counter_examples[keys], 0, met * self.weight).astype(np.float32)

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        """Return the best allowed items. What is to be pushed down has no candidates."""
        if self.weight <= 0:
            return _no_keys()
        # A tuned model's snapshot may be older, and so shorter, than the untuned one.
        return self.concept.signal.shortlist(count, resized(allowed, len(self.examples)))

    @functools.cached_property
    def members(self) -> Mask:
        """The examples and their like."""
        return (self.concept.members | self.examples) & ~self.counter_examples


@dataclass(frozen=True)
class _Within:
    """Takes a signal's candidates from some items only."""

    signal: Signal
    items: Mask

    def shortlist(self, count: int, allowed: Mask) -> Integers:
        return self.signal.shortlist(count, allowed & resized(self.items, len(allowed)))

    def scores(self, keys: Integers) -> Floats:
        return self.signal.scores(keys)


@dataclass(frozen=True)
class Feedback:
    """The arrays hold items' keys."""

    concepts: list[ConceptSignal] = field(default_factory=list)
    any_concept: bool = False
    """Whether "or" joins the concepts."""
    labelled: Integers = field(default_factory=_no_keys)
    """The items that have the whole query as a label."""
    pinned: Integers = field(default_factory=_no_keys)
    """The items that are marked right, in the order in which they rank."""
    overruling: Integers = field(default_factory=_no_keys)
    """Those that were marked for the query as typed, with whatever constraints were read from it."""
    rejected: Integers = field(default_factory=_no_keys)
    """The items that are never returned."""

    @property
    def names(self) -> list[str]:
        """The labels whose concepts are used."""
        return [one.name for one in self.concepts if one.name]

    @property
    def requires_concepts(self) -> bool:
        """Whether only the concepts' like can match."""
        return any(one.replaces_name and one.weight > 0 for one in self.concepts)

    def without(self, negated: Mask, excluded: Mask) -> Feedback:
        """Drop the pins of `excluded` items, and of `negated` ones unless they were marked for those very words."""
        if not len(self.pinned):
            return self
        dropped = np.union1d(np.flatnonzero(excluded), np.setdiff1d(np.flatnonzero(negated), self.overruling))
        return replace(self, pinned=self.pinned[~np.isin(self.pinned, dropped)])

    def planned(self, plan: Plan, scale: float) -> Plan:
        """Add the concepts, at the `scale` of the pixels' z-score, and put marked and labelled items first."""
        if not (self.concepts or len(self.labelled) or len(self.pinned)):
            return plan
        size = len(plan.tiers[0])
        pinned, labelled = _marked(self.pinned, size), _marked(self.labelled, size)
        allowed = functools.reduce(np.logical_or, plan.tiers)
        tiers = [allowed & pinned, allowed & labelled & ~pinned, *(tier & ~labelled & ~pinned for tier in plan.tiers)]
        # An item that is among the best by neither part may be the best by both.
        conditions = [one for one in self.concepts if one.is_a_condition and one.weight > 0]
        by_both = (
            [] if plan.exhaustive else [_Within(first, one.members) for one in conditions for first in plan.signals[:1]]
        )

        def terms(keys: Integers) -> Terms:
            own = plan.terms(keys)
            if self.concepts:
                own["concept"] = np.float32(scale) * self._concept_scores(keys)
            if len(self.labelled):
                own["label"] = np.float32(2 * EXACT_BONUS) * labelled[keys]
            if len(self.pinned):
                own["mark"] = np.float32(4 * EXACT_BONUS) * self._pin_heights(keys)
            return own

        return replace(plan, signals=[*plan.signals, *self.concepts, *by_both], terms=terms, tiers=tiers)

    def _concept_scores(self, keys: Integers) -> Floats:
        scores = np.stack([one.scores(keys) for one in self.concepts])
        if not self.any_concept:
            return np.asarray(scores.sum(axis=0))
        choices = np.array([one.replaces_name and one.weight > 0 for one in self.concepts])
        return np.asarray(scores[choices].max(axis=0) + scores[~choices].sum(axis=0))

    def _pin_heights(self, keys: Integers) -> Floats:
        """Return 1 for the last pinned item, 2 for the one before it, and so on; and 0 for any other."""
        heights = np.zeros(len(keys), np.float32)
        _, places, ranks = np.intersect1d(keys, self.pinned, assume_unique=True, return_indices=True)
        heights[places] = len(self.pinned) - ranks
        return heights

    def matched(self, by_the_rest: Mask, worded: Mask) -> Mask:
        """Return the match set, given that of the query's other parts, and the items with its words."""
        size = len(worded)
        wanted = [one for one in self.concepts if one.name and one.weight > 0]
        matched = by_the_rest
        if required := [resized(one.members, size) for one in wanted if one.replaces_name]:
            members = functools.reduce(np.logical_or if self.any_concept else np.logical_and, required)
            matched = (matched & members) | worded
        for one in wanted:
            if one.adds_matches and not (one.replaces_name or one.is_a_condition):
                matched = matched | resized(one.members, size)
        for one in self.concepts:
            if one.weight < 0:
                matched = matched & ~resized(one.members, size)
        return matched | _marked(self.labelled, size)


def _marked(keys: Integers, size: int) -> Mask:
    marked = np.zeros(size, bool)
    marked[keys[keys < size]] = True
    return marked
