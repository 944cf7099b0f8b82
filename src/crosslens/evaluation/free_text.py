"""A quick look for regressions in free-text search, which guides the choice of settings.

It scores matrices, so it can run on a model in training. `regressions.py` has the last word, through the real search.
"""

from functools import cache, cached_property

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.evaluation.dataset import Dataset
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Integers, Mask
from crosslens.search.gallery import score_gallery
from crosslens.search.match_rule import TEXT_AND_PICTURE
from crosslens.search.protection import kept_hits, with_ranks_kept
from crosslens.search.scorer_inputs import Batch
from crosslens.search.searcher import Searcher
from crosslens.search.visual import REGION_BONUS

ALLOWED_DROP = 0.02
FOUND_WITHIN = 5
_MAX_CAPTIONS = 500
_GALLERY = 2000
_ALLOWED_MISSES = 0.15
_ENOUGH_CAPTIONS = 30
_CHANCE_FLIPS = 3.5  # among a few dozen captions, any change at all moves this many


class FreeTextCheck:
    """Asks whether validation captions still find their own images or, lacking those, everyday words their subjects."""

    def __init__(self, data: Dataset, searcher: Searcher | None, baseline: FreeTextCheck | None = None) -> None:
        """For a tuned encoder's data, `baseline` is the same check on the untuned encoder's."""
        self._data = data
        self._searcher = searcher
        self.baseline = baseline or self
        self._region_scores = cache(self._read_region_scores)
        self._captions = np.flatnonzero(data.splits[data.owners] == "val")
        self._captions = self._captions[:: 1 + len(self._captions) // _MAX_CAPTIONS]

    def __call__(self, pipeline: Pipeline) -> str | None:
        """Describe the pipeline's regression, if it has one."""
        if not self._data.aligned:
            return None
        if len(self._captions) >= _ENOUGH_CAPTIONS:
            return self._caption_regression(pipeline)
        return self._everyday_regression(pipeline) if self._searcher else None

    def _caption_regression(self, pipeline: Pipeline) -> str | None:
        data, baseline = self._data, self.baseline
        own_keys = data.keys[data.owners[self._captions]]
        untrained = baseline._zero_shot_hits
        hits = self._first_hits(pipeline)
        if data.caption_texts is not None and len(hits) == len(untrained):
            for row, text in enumerate(data.caption_texts[self._captions]):
                kept = np.arange(untrained.shape[1]) < kept_hits(text, pipeline.config)
                hits[row] = with_ranks_kept(hits[row], untrained[row], kept)
        before = (untrained == baseline._data.keys[baseline._data.owners[baseline._captions], None]).any(axis=1).mean()
        after = (hits == own_keys[:, None]).any(axis=1).mean()
        if after < before - max(ALLOWED_DROP, _CHANCE_FLIPS / len(own_keys)):
            return (
                f"captions find their image in the first {FOUND_WITHIN} {after:.0%} of the time, down from {before:.0%}"
            )
        return None

    @cached_property
    def _gallery(self) -> Dataset:
        """The training images are in it too. Among the validation images alone, a class would be nearly enough."""
        data = self._data
        others = np.random.default_rng(0).permutation(len(data)) < _GALLERY
        return data.where(
            (others & (data.splits == "train")) | np.isin(data.keys, data.keys[data.owners[self._captions]])
        )

    def _first_hits(self, pipeline: Pipeline) -> Integers:
        """Return (caption, rank): the keys of the first hits."""
        gallery = self._gallery
        features = gallery.item_features(gallery.keys[gallery.splits == "train"]) if gallery.item_features else None
        images = Batch(gallery.images, gallery.keys, features, region_scores=gallery.scores_for(pipeline))
        scores = score_gallery(pipeline, images, self._data.captions[self._captions], queries="text", aligned=True)
        return gallery.keys[scores.first_hits(FOUND_WITHIN)]

    @cached_property
    def _zero_shot_hits(self) -> Integers:
        return self._first_hits(Pipeline())

    def _everyday_regression(self, pipeline: Pipeline) -> str | None:
        answered, acceptable = self.baseline._zero_shot_answers
        if not answered.any():
            return None
        queries, images = self._everyday
        batch = Batch(images, region_scores=self._region_scores(pipeline.config.region_words))
        scores = score_gallery(pipeline.first_stage(), batch, queries[answered], queries="text", aligned=True)
        first_hits = scores.first_hits(1)[:, 0]
        misses = 1 - acceptable[np.arange(len(first_hits)), first_hits].mean()
        if misses > _ALLOWED_MISSES:
            return f"{misses:.0%} of everyday words no longer find their subject first"
        return None

    def _read_region_scores(self, words: tuple[str, ...]) -> Floats | None:
        assert self._searcher
        if not words:
            return None
        images = self._searcher.snapshot.images
        return self._searcher.view.features.region_scorer(words).of_stored("items", images.sample_keys, images.sample)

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
