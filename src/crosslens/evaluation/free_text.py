"""Detects regressions in free-text search, such as a model that keeps nothing finer than its labels."""

from functools import cached_property

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.retrieval import retrieval_task
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Mask
from crosslens.search.gallery import score_gallery
from crosslens.search.match_rule import TEXT_AND_PICTURE
from crosslens.search.scorer_inputs import Batch
from crosslens.search.searcher import Searcher
from crosslens.search.visual import REGION_BONUS

ALLOWED_DROP = 0.02
_ALLOWED_MISSES = 0.15
_ENOUGH_CAPTIONS = 30
_CHANCE_FLIPS = 3.5  # among a few dozen captions, any change at all moves this many


class FreeTextCheck:
    """Asks whether validation captions still find their own images or, lacking those, everyday words their subjects."""

    def __init__(self, data: Dataset, searcher: Searcher | None, baseline: "FreeTextCheck | None" = None) -> None:
        """For a tuned encoder's data, `baseline` is the same check on the untuned encoder's."""
        self._data = data
        self._searcher = searcher
        self._baseline = baseline or self
        has_captions = len(data.part("val").owners) >= _ENOUGH_CAPTIONS
        self._task = retrieval_task(data, "val", "pair", at_most=1000) if has_captions and data.aligned else None

    def __call__(self, pipeline: Pipeline) -> str | None:
        """Describe the pipeline's regression, if it has one."""
        if self._task:
            return self._caption_regression(pipeline, len(self._task.queries.owners))
        if self._data.aligned and self._searcher:
            return self._everyday_regression(pipeline)
        return None

    def _caption_regression(self, pipeline: Pipeline, caption_count: int) -> str | None:
        before = self._baseline._zero_shot_recall
        after = self._recall(pipeline)
        if after < before - max(ALLOWED_DROP, _CHANCE_FLIPS / caption_count):
            return f"captions find their own image {after:.0%} of the time, down from {before:.0%}"
        return None

    def _recall(self, pipeline: Pipeline) -> float:
        assert self._task
        return self._task.run(pipeline, ["hit@1"], ["text_to_image"])["text_to_image"].mean("hit@1") or 0.0

    @cached_property
    def _zero_shot_recall(self) -> float:
        return self._recall(Pipeline())

    def _everyday_regression(self, pipeline: Pipeline) -> str | None:
        answered, acceptable = self._baseline._zero_shot_answers
        if not answered.any():
            return None
        queries, images = self._everyday
        scores = score_gallery(pipeline.first_stage(), Batch(images), queries[answered], queries="text", aligned=True)
        first_hits = scores.first_hits()
        misses = 1 - acceptable[np.arange(len(first_hits)), first_hits].mean()
        if misses > _ALLOWED_MISSES:
            return f"{misses:.0%} of everyday words no longer find their subject first"
        return None

    @cached_property
    def _everyday(self) -> tuple[Floats, Floats]:
        """The vectors of everyday queries, and of a sample of the images."""
        assert self._searcher
        snapshot = self._searcher.snapshot
        return snapshot.vectors.of_words(EVERYDAY, self._searcher.encoder.load().encode_texts), snapshot.images.sample

    @cached_property
    def _zero_shot_answers(self) -> tuple[Mask, Mask]:
        """Which of those queries have a match, and for each of them the images within a deviation of the best."""
        assert self._searcher
        queries, images = self._everyday
        cosines = queries @ images.T
        best = cosines.max(axis=1)
        calibration = self._searcher.encoder.load().calibration
        spreads = (cosines - images @ calibration.centre).max(axis=1) / calibration.spread + REGION_BONUS
        answered = spreads >= TEXT_AND_PICTURE.gate(len(images))
        acceptable = cosines >= (best - cosines.std(axis=1))[:, None]
        return answered, acceptable[answered]
