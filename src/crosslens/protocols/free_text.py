"""Checks that a model has not forgotten everything finer than its labels."""

from functools import cached_property

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.models.pipeline import Pipeline
from crosslens.protocols.dataset import Dataset
from crosslens.protocols.retrieval import task
from crosslens.records import Floats, Mask
from crosslens.search.searcher import Searcher

ALLOWED_DROP = 0.02
_ALLOWED_MISSES = 0.15
_ENOUGH_CAPTIONS = 30
_CHANCE_FLIPS = 3.5  # among a few dozen captions, any change at all moves this many


class FreeTextCheck:
    """Asks whether validation captions still find their own images or, lacking those, everyday words their subjects."""

    def __init__(self, data: Dataset, searcher: Searcher | None) -> None:
        self._data, self._searcher = data, searcher
        has_captions = len(data.part("val").owners) >= _ENOUGH_CAPTIONS
        self._task = task(data, "val", "pair", at_most=1000) if has_captions and data.aligned else None

    def _recall(self, pipeline: Pipeline) -> float:
        assert self._task
        return self._task.run(pipeline, ["hit@1"], ["text_to_image"])["text_to_image"].mean("hit@1") or 0.0

    @cached_property
    def _untrained_recall(self) -> float:
        return self._recall(Pipeline())

    @cached_property
    def _everyday(self) -> tuple[Floats, Floats, Mask]:
        """Everyday queries that have a match, some images, and which of them zero-shot search would accept."""
        assert self._searcher
        snapshot, encoder = self._searcher.snapshot, self._searcher.encoder.load()
        queries, images = snapshot.vectors.of_words(EVERYDAY, encoder.encode_texts), snapshot.images.sample
        cosines = queries @ images.T
        best = cosines.max(axis=1)
        acceptable = cosines >= (best - cosines.std(axis=1))[:, None]
        asked = best >= encoder.match_threshold
        return queries[asked], images, acceptable[asked]

    def __call__(self, pipeline: Pipeline) -> str | None:
        """Say how the pipeline spoils free-text search, if it does."""
        if self._task:
            before, after = self._untrained_recall, self._recall(pipeline)
            if after < before - max(ALLOWED_DROP, _CHANCE_FLIPS / len(self._task.queries.owners)):
                return f"captions find their own image {after:.0%} of the time, down from {before:.0%}"
        elif self._data.aligned and self._searcher and len(self._everyday[0]):
            queries, images, acceptable = self._everyday
            first = (pipeline.queries(queries) @ pipeline.project("image", images).T).argmax(axis=1)
            if (misses := 1 - acceptable[np.arange(len(first)), first].mean()) > _ALLOWED_MISSES:
                return f"{misses:.0%} of everyday words no longer find their subject first"
        return None
