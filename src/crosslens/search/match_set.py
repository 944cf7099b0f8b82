"""The items or captions that answer a query, whatever the filters, the page and the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crosslens.encoders.calibration import Calibration
from crosslens.index.flat import best, best_allowed, spread_keys
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.search import match_rule
from crosslens.search.bm25 import WordMatch
from crosslens.search.query import Part
from crosslens.search.signals import BestPerItem, Estimable, VectorSignal
from crosslens.search.visual import REGION_BONUS, VisualEvidence

# Chosen by benchmarks/matches.py.
WORD_WEIGHT = 2.0
CAPTION_WEIGHT = 0.1
WORDED_QUANTILE = 0.75
UNNAMED_GATE = 0.8
_FIRST_RANKS = 1024
_GROWTH = 6
_SAMPLE = 256
_TYPICAL = 64
_EDGE = 512


@dataclass(frozen=True)
class _Scores:
    """Scores of the keys that are `live`: exact ones for some keys, and rough ones for all."""

    exact: Callable[[Integers], Floats]
    rough: Callable[[], Floats]
    live: Mask

    @classmethod
    def of(cls, signal: Estimable, live: Mask, *, spread: float = 1, shift: float = 0) -> _Scores:
        def scaled(scores: Floats) -> Floats:
            return scores if (spread, shift) == (1, 0) else scores / np.float32(spread) + np.float32(shift)

        return cls(lambda keys: scaled(signal.scores(keys)), lambda: scaled(signal.estimates()), live)


class Matcher:
    """Judges the items in `scope`, which is all that the caller may see. `snapshot` is the untuned encoder's."""

    def __init__(self, snapshot: Snapshot, scope: Mask) -> None:
        self._snapshot = snapshot
        self._scope = scope
        self._pictured = scope & snapshot.images.live

    def items_showing(self, evidence: VisualEvidence, words: WordMatch | None) -> Mask:
        """Mark the items that show a text, or whose words say it. With no `words`, only the pixels count."""
        snapshot, calibration = self._snapshot, evidence.part.calibration
        assert calibration
        rule = self._for_all_pictures(match_rule.TEXT_AND_PICTURE, self._pictured)
        pictures = _Scores.of(evidence.pictures, self._pictured, spread=calibration.spread)
        shown = self._at_least(pictures, rule.bar)
        if words is None:
            return shown
        worded: Mask = self._scope & words.sure
        captioned = self._pictured & snapshot.captioned
        if not captioned.any():
            return shown | worded
        # A thing that no caption names is more likely to be absent, so its picture must pass a higher gate.
        gate = rule.gate(int(np.count_nonzero(self._pictured))) + UNNAMED_GATE
        is_present = worded.any() or self._at_least(replace(pictures, live=shown), lambda _: gate).any()
        described = self._described(evidence, words, captioned) if is_present else False
        return np.asarray(np.where(captioned, described, shown) | worded)

    def _for_all_pictures(self, rule: match_rule.MatchRule, items: Mask) -> match_rule.MatchRule:
        """Return the rule for items that score by the best of their pictures."""
        return replace(rule, extra_pictures=int(np.count_nonzero(items[self._snapshot.extra_items])))

    def _described(self, evidence: VisualEvidence, words: WordMatch, captioned: Mask) -> Mask:
        """Judge the items that have captions. They have a bar of their own, or they would raise it for the others."""
        snapshot, calibration = self._snapshot, evidence.part.calibration
        assert calibration
        each_caption = self._centred_captions(evidence.vector, calibration)
        captions = BestPerItem(each_caption, snapshot.caption_items, snapshot.captions_of, len(captioned))

        def combined(picture: Floats, caption: Floats, coverage: Floats) -> Floats:
            said = CAPTION_WEIGHT * caption.clip(0) / calibration.text_spread + WORD_WEIGHT * coverage
            return np.asarray(picture / calibration.spread + said)

        scores = _Scores(
            lambda keys: combined(evidence.pictures.scores(keys), captions.scores(keys), words.coverage[keys]),
            lambda: combined(evidence.pictures.estimates(), captions.estimates(), words.coverage),
            captioned,
        )
        if words.length < 2:
            return self._at_least(scores, self._for_all_pictures(match_rule.TEXT_AND_PICTURE, captioned).bar)
        described = self._at_least(scores, self._for_all_pictures(match_rule.PHRASE_AND_CAPTIONED, captioned).bar)
        most = words.coverage.max(where=captioned, initial=0)
        if not most:
            return described
        # "Black trousers" is close to "brown trousers" in every signal. So an item that has fewer of the words than
        # some others must outdo most of those.
        fullest = captioned & (words.coverage == most)
        bar = float(np.quantile(scores.exact(spread_keys(fullest, _SAMPLE)), WORDED_QUANTILE))
        outdoing = self._at_least(replace(scores, live=described), lambda _: bar)
        return np.asarray(described & (fullest | outdoing))

    def items_near(self, evidence: VisualEvidence) -> Mask:
        """Mark the items whose picture is not far from showing a text, for a query that has an example too."""
        assert evidence.part.calibration
        pictures = _Scores.of(evidence.pictures, self._pictured, spread=evidence.part.calibration.spread)
        floor = match_rule.TEXT_AND_PICTURE.floor
        return self._at_least(pictures, lambda scores: floor)

    def items_like(self, evidence: VisualEvidence, examples: Mask) -> Mask:
        """Mark the items that resemble an example image, apart from the `examples` themselves."""

        def exact(keys: Integers) -> Floats:
            cosines = evidence.cosines.scores(keys)
            return np.asarray(cosines + evidence.gains(keys).clip(0))

        scores = _Scores(exact, evidence.cosines.estimates, self._pictured & ~examples)
        return self._at_least(scores, match_rule.TWO_PICTURES.bar)

    def items_scoring(self, signal: Estimable, bar: float) -> Mask:
        """Mark the items whose pictures reach a bar."""
        return self._at_least(_Scores.of(signal, self._pictured), lambda scores: bar)

    def captions_describing(self, example: Part) -> Mask:
        """Mark the captions that describe an example image."""
        assert example.calibration
        signal = self._centred_captions(example.vector, example.calibration)
        live = self._scope[self._snapshot.caption_items]
        scores = _Scores.of(signal, live, spread=example.calibration.spread, shift=REGION_BONUS)
        return self._at_least(scores, match_rule.TEXT_AND_PICTURE.bar)

    def nearest(self, signal: Estimable, live: Mask) -> Mask:
        """Mark the keys that are nearer to the best score than to the typical one, for scores of no known scale."""
        if not live.any():
            return live
        if self._snapshot.is_small:
            return self._at_least(_Scores.of(signal, live), lambda scores: float(scores.max() + np.median(scores)) / 2)
        # The rule is rough itself, so one pass over the estimates will do, with exact scores for the first few.
        rough = signal.estimates()
        first = best_allowed(rough, _SAMPLE, live)
        exact = signal.scores(first)
        stride = max(len(rough) // _FIRST_RANKS, 1)
        sample = rough[::stride][live[::stride]]
        bar = (exact.max() + np.median(sample if len(sample) else exact)) / 2
        matched = live & (rough >= bar)
        matched[first] = exact >= bar
        return np.asarray(matched)

    def _centred_captions(self, query: Floats, calibration: Calibration) -> VectorSignal:
        return VectorSignal(self._snapshot.captions, query, offset=-float(query @ calibration.centre))

    def _at_least(self, scores: _Scores, bar_of: Callable[[Floats], float]) -> Mask:
        """Mark the keys that reach the bar, which `bar_of` takes from the live keys' scores."""
        if not scores.live.any():
            return scores.live
        if self._snapshot.is_small:
            keys = np.flatnonzero(scores.live)
            values = scores.exact(keys)
            matched = np.zeros_like(scores.live)
            matched[keys] = values >= bar_of(values)
            return matched
        return _approximately_at_least(scores, bar_of)


def _approximately_at_least(scores: _Scores, bar_of: Callable[[Floats], float]) -> Mask:
    """Take the bar and the number of matches from a sample of exact scores, and the matches from the rough order.

    The sample has all of the first ranks in that order, then ever fewer, until the matches have ended. Each stands for
    the ranks up to the next. Last, the keys around the edge of the match set are scored exactly too.
    """
    rough, count = scores.rough(), int(np.count_nonzero(scores.live))
    values = np.full(count, np.median(scores.exact(spread_keys(scores.live, _TYPICAL))), np.float32)
    start, depth = 0, min(_FIRST_RANKS, count)
    while True:
        order = best_allowed(rough, depth, scores.live)
        ranks = np.unique(np.geomspace(start, depth - 1, _SAMPLE).astype(np.int64)) if start else np.arange(depth)
        values[ranks[0] : depth] = np.repeat(scores.exact(order[ranks]), np.diff(ranks, append=depth))
        bar = bar_of(values)
        if depth == count or values[depth // 2 : depth].max() < bar:
            break
        start, depth = depth, min(_GROWTH * depth, count)
    matched = np.zeros_like(scores.live)
    if not start:
        matched[order] = values[:depth] >= bar
    elif total := int(np.count_nonzero(values[:depth] >= bar)):
        sure = max(total - _EDGE, 0)
        edge = order[sure : total + _EDGE]
        matched[order[:sure]] = True
        matched[edge[best(scores.exact(edge), total - sure)]] = True
    return matched
