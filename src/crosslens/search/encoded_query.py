"""A query once its parts are encoded and its words looked up, and the match set that follows from those."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.records import Mask
from crosslens.search.bm25 import WordMatch
from crosslens.search.feedback.effect import Feedback
from crosslens.search.match_set import Matcher
from crosslens.search.query import Part, Query
from crosslens.search.signals import Estimable
from crosslens.search.visual import VisualEvidence


@dataclass(frozen=True)
class EncodedQuery:
    """The masks are indexed by item key."""

    query: Query
    parts: list[Part]
    words: WordMatch | None
    evidence: list[VisualEvidence]
    """One for each text and example, in the untuned encoder's space."""
    examples: Mask
    """The items that are examples, and so no results."""
    negated: Mask
    """The items whose words name what the query is to be without."""
    excluded: Mask
    """Those, and the items whose words name what is to be pushed down."""
    feedback: Feedback
    pinned: Mask
    """The items that are marked right."""
    rejected: Mask
    """The items that are marked wrong, with their groups."""

    @property
    def browses(self) -> bool:
        """Whether there is nothing to rank by."""
        return not (self.parts or self.feedback.concepts) and self.words is None

    @property
    def left_out(self) -> Mask:
        """The items that are never returned, even as weak hits."""
        return self.examples | self.rejected | (self.negated & ~self.pinned)

    def match_set(self, snapshot: Snapshot, scope: Mask, uncalibrated: Callable[[Part], Estimable]) -> Mask:
        """Mark the matching items or captions, among those of the items in `scope`.

        `uncalibrated` scores a part whose scores have no known scale: a vector, or any part for a pair of encoders.
        """
        matcher = Matcher(snapshot, scope)
        if self.query.target == "texts":
            return self._captions(snapshot, matcher, scope, uncalibrated)
        worded = self.words.sure if self.words else np.zeros_like(scope)
        matched = self._wanted_items(matcher, scope & snapshot.images.live & ~self.examples, worded, uncalibrated)
        matched = self.feedback.matched(matched, worded)
        for evidence in self.evidence:
            if evidence.part.weight < 0:
                matched = matched & ~matcher.items_showing(evidence, None)
        return ((matched & ~self.excluded) | self.pinned) & scope & ~self.examples & ~self.rejected

    def _wanted_items(
        self, matcher: Matcher, pictured: Mask, worded: Mask, uncalibrated: Callable[[Part], Estimable]
    ) -> Mask:
        wanted = [evidence for evidence in self.evidence if evidence.part.weight > 0]
        text = next((evidence for evidence in wanted if evidence.part.kind == "text"), None)
        resembling = [matcher.items_like(one, self.examples) for one in wanted if one.part.kind == "image"]
        for part in self.parts:
            if part.weight > 0 and (part.kind == "vector" or not self.evidence):
                resembling.append(matcher.nearest(uncalibrated(part), pictured))
        if resembling:
            like_any = functools.reduce(np.logical_or, resembling)
            if text:
                return like_any & (matcher.items_near(text) | worded)
            return like_any | worded
        if self.feedback.requires_concepts:  # they narrow the matches down, so the other words need only come near
            return matcher.items_near(text) if text else np.ones_like(pictured)
        if text and not self.query.by_words_alone:
            return matcher.items_showing(text, self.words)
        return worded if self.words else np.ones_like(pictured)

    def _captions(
        self, snapshot: Snapshot, matcher: Matcher, scope: Mask, uncalibrated: Callable[[Part], Estimable]
    ) -> Mask:
        live = (scope & ~self.excluded)[snapshot.caption_items]
        matched = self.words.sure[snapshot.caption_items] if self.words else np.zeros_like(live)
        if self.query.mode == "keyword":
            return matched & live
        for evidence in self.evidence:
            part = evidence.part
            if part.weight > 0 and part.kind == "text":  # of the matching items' captions, those near to the text
                of_matches = matcher.items_showing(evidence, self.words)[snapshot.caption_items]
                matched = matched | (of_matches & matcher.nearest(uncalibrated(part), live))
        for part in self.parts:
            if part.kind == "image" and part.calibration:
                matched = matched | matcher.captions_describing(part)
            elif part.weight > 0 and not part.calibration:
                matched = matched | matcher.nearest(uncalibrated(part), live)
        return matched & live
