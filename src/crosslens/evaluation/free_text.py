"""Checks that a model has not forgotten everything finer than its labels."""

from functools import cached_property

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.retrieval import task
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Mask
from crosslens.search.searcher import Searcher

ALLOWED_DROP = 0.02
_ALLOWED_MISSES = 0.15
_ENOUGH_CAPTIONS = 30
_CHANCE_FLIPS = 3.5  # among a few dozen captions, any change at all moves this many


class FreeTextCheck:
    """Asks whether validation captions still find their own images or, lacking those, everyday words their subjects."""

    def __init__(self, data: Dataset, searcher: Searcher | None, untuned: "FreeTextCheck | None" = None) -> None:
        """For a tuned encoder's data, `untuned` is the same check on the original's, which sets the standard."""
        self._data, self._searcher, self._standard = data, searcher, untuned or self
        has_captions = len(data.part("val").owners) >= _ENOUGH_CAPTIONS
        self._task = task(data, "val", "pair", at_most=1000) if has_captions and data.aligned else None

    def _recall(self, pipeline: Pipeline) -> float:
        assert self._task
        return self._task.run(pipeline, ["hit@1"], ["text_to_image"])["text_to_image"].mean("hit@1") or 0.0

    @cached_property
    def _untrained_recall(self) -> float:
        return self._recall(Pipeline())

    @cached_property
    def _everyday(self) -> tuple[Floats, Floats]:
        """Everyday queries, and some images."""
        assert self._searcher
        snapshot, encoder = self._searcher.snapshot, self._searcher.encoder.load()
        return snapshot.vectors.of_words(EVERYDAY, encoder.encode_texts), snapshot.images.sample

    @cached_property
    def _accepted(self) -> tuple[Mask, Mask]:
        """Which of those queries have a match, and which images zero-shot search would accept for them."""
        assert self._searcher
        cosines = self._everyday[0] @ self._everyday[1].T
        best = cosines.max(axis=1)
        asked = best >= self._searcher.encoder.load().match_threshold
        return asked, (cosines >= (best - cosines.std(axis=1))[:, None])[asked]

    def __call__(self, pipeline: Pipeline) -> str | None:
        """Say how the pipeline spoils free-text search, if it does."""
        if self._task:
            before, after = self._standard._untrained_recall, self._recall(pipeline)
            if after < before - max(ALLOWED_DROP, _CHANCE_FLIPS / len(self._task.queries.owners)):
                return f"captions find their own image {after:.0%} of the time, down from {before:.0%}"
        elif self._data.aligned and self._searcher and self._standard._accepted[0].any():
            (queries, images), (asked, acceptable) = self._everyday, self._standard._accepted
            first = (pipeline.queries(queries[asked]) @ pipeline.project("image", images).T).argmax(axis=1)
            if (misses := 1 - acceptable[np.arange(len(first)), first].mean()) > _ALLOWED_MISSES:
                return f"{misses:.0%} of everyday words no longer find their subject first"
        return None
