"""A click log and its items as tensors, with the first stage's scores for them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crosslens.evaluation.clicks import ClickLog
from crosslens.models.pipeline import PipelineConfig, Weights
from crosslens.records import Integers
from crosslens.search.fusion import Standardiser, best_per_item, caption_confidence, fuse, inner_products, total
from crosslens.search.item_features import ItemFeatures
from crosslens.search.searcher import Searcher
from crosslens.search.visual import GainSignal
from crosslens.store.stemming import stems_of
from crosslens.terms import content_words
from crosslens.training.data.pairs import tensor

RANDOM_NEGATIVES = 2048
"""How many items that no query has shown take part in training."""
LEARNED_FROM = 10
"""The clicks on a word's queries from which a model is trusted with that word."""


class ClickBatch(NamedTuple):
    """Some queries' items, and (query, item) matrices of the columns of `ClickLog`."""

    items: Tensor
    clicks: Tensor
    examinations: Tensor
    debiased_ctr: Tensor


class UntrainedSignals(NamedTuple):
    """(query, item) matrices."""

    bm25: Tensor
    region_gains: Tensor


class _TensorIndex:
    """Vectors with the `sample` that their z-scores are taken over. `unadapted` has a row for each query."""

    def __init__(self, vectors: Tensor, sample: Tensor, unadapted: Tensor) -> None:
        self.vectors = vectors
        self.standardiser = Standardiser(sample)
        self._spreads = self.standardiser.spread(unadapted)

    def z_scores(self, rows: Tensor, queries: Tensor, columns: Tensor) -> Tensor:
        """Score the adapted `queries` of some `rows` of the log against the vectors at `columns`."""
        scaled = queries / self._spreads[rows]
        z_scores: Tensor = self.standardiser.centre(inner_products(scaled, self.vectors[columns]), scaled)
        return z_scores


class ClickData:
    """Row q is a query. Items are numbered by their position in `keys`: those in the log, and some that are not.

    `base` is the search that the new model builds on.
    """

    def __init__(self, log: ClickLog, base: Searcher) -> None:
        self.log = log
        self.base = base
        self.base_pipeline = base.model.pipeline
        self.aligned = base.snapshot.vectors.spec.aligned
        self.keys = np.union1d(log.items, base.snapshot.images.spread_keys(RANDOM_NEGATIVES))
        self.texts = self.encode(log.queries)
        self.projected_texts = tensor(self.base_pipeline.project("text", self.texts.cpu().numpy()))
        self._logged_items = np.searchsorted(self.keys, log.items)
        self._caption_keys, self._caption_owners = base.snapshot.captions_of(self.keys)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def features(self) -> ItemFeatures:
        """Where scorers' inputs come from."""
        return self.base.view.features

    def carried(self, config: PipelineConfig) -> PipelineConfig:
        """Add to a method's config what follows from this data, and from the projector that it builds on."""
        clicks: Counter[str] = Counter()
        for query, count in zip(self.log.queries, np.bincount(self.log.query_numbers, self.log.clicks), strict=True):
            clicks.update(dict.fromkeys(stems_of(content_words(query)).values(), count))
        return replace(
            config,
            region_words=self.base_pipeline.config.region_words,
            keeps_first_hits=self.base_pipeline.config.keeps_first_hits,
            learned_stems=frozenset(stem for stem, count in clicks.items() if count >= LEARNED_FROM),
            last_item=len(self.base.snapshot.present) - 1,
        )

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Return the vectors of some texts, which are stored for the next training."""
        return tensor(self.base.snapshot.vectors.of_words(texts, self.base.encoder.load().encode_texts))

    def batch(self, rows: Tensor, *, random_negatives: int = 0) -> ClickBatch:
        """Return the items logged for some queries, and up to `random_negatives` others."""
        log = self.log
        spans = [np.arange(log.starts[row], log.starts[row + 1]) for row in rows.tolist()]
        log_rows = np.concatenate(spans)
        logged_items = self._logged_items[log_rows]
        items = np.union1d(logged_items, torch.randint(len(self.keys), (random_negatives,)).numpy())
        matrix_rows = np.repeat(np.arange(len(spans)), [len(span) for span in spans])
        matrices = np.zeros((3, len(spans), len(items)), np.float32)
        matrices[:, matrix_rows, np.searchsorted(items, logged_items)] = [
            column[log_rows] for column in (log.clicks, log.examinations, log.debiased_ctr)
        ]
        return ClickBatch(tensor(items), *tensor(matrices))

    def bm25(self, rows: Tensor, items: Tensor) -> Tensor:
        """Return the keyword signal for each query and item."""
        keys = self.keys[items.cpu().numpy()]
        return tensor(np.stack([self.base.words.match(self.log.queries[row]).scores[keys] for row in rows.tolist()]))

    def region_gains(self, rows: Tensor, items: Tensor) -> Tensor:
        """Return what the regions add to the pixels' z-score, for each query and item."""
        untuned, keys = self.base.untuned, self.keys[items.cpu().numpy()]
        gains = np.zeros((len(rows), len(keys)), np.float32)
        if untuned.snapshot.regions and not self.base_pipeline.config.bits:
            texts = [self.log.queries[row] for row in rows.tolist()]
            vectors = untuned.snapshot.vectors.of_words(texts, untuned.encoder.load().encode_texts)
            for own, text, vector in zip(gains, texts, vectors, strict=True):
                evidence = untuned.evidence(untuned.encoder.part("text", vector, text))
                own[:] = GainSignal(evidence, 1, self.base.words.match(text)).scores(keys)
        return tensor(gains)

    def untrained_signals(self, rows: Tensor, items: Tensor) -> UntrainedSignals:
        """Return the parts of the first stage that no adapter changes."""
        return UntrainedSignals(self.bm25(rows, items), self.region_gains(rows, items))

    def first_stage(
        self,
        rows: Tensor,
        items: Tensor,
        *,
        for_pixels: Tensor,
        for_captions: Tensor,
        weights: Weights,
        untrained: UntrainedSignals,
    ) -> Tensor:
        """Return what a hybrid search scores, with gradients for the two adapted queries and for the weights.

        `items` are in ascending order. The exact-match bonus is left out, since no weight can change what it decides.
        """
        pixels = self.pixel_index.z_scores(rows, for_pixels, items) + untrained.region_gains
        captions, owners = self._captions_of(items)
        each_caption = self.caption_index.z_scores(rows, for_captions, captions)
        best_captions = best_per_item(each_caption, owners, len(items))
        confidence = tensor(caption_confidence(self.caption_index.standardiser, owners, len(items)))
        scores: Tensor = total(fuse(weights, pixels, best_captions, untrained.bm25, confidence))
        return scores

    def base_scores(self, rows: Tensor, items: Tensor) -> Tensor:
        """Return the first stage's scores under the model that this one builds on."""
        queries = self.base_pipeline.text_queries(self.texts[rows].cpu().numpy())
        return self.first_stage(
            rows,
            items,
            for_pixels=tensor(queries.for_pixels),
            for_captions=tensor(queries.for_captions),
            weights=self.base_pipeline.config.weights,
            untrained=self.untrained_signals(rows, items),
        )

    def _captions_of(self, items: Tensor) -> tuple[Tensor, Integers]:
        """Return the rows of some items' captions in `caption_index`, and their items' positions in `items`."""
        numbers = items.cpu().numpy()
        captions = np.flatnonzero(np.isin(self._caption_owners, numbers))
        return tensor(captions), np.searchsorted(numbers, self._caption_owners[captions])

    @cached_property
    def images(self) -> Tensor:
        """The items' vectors, as the encoder gives them."""
        return tensor(self.features.images(self.keys))

    @cached_property
    def pixel_index(self) -> _TensorIndex:
        """The items' vectors, as the base model projects them."""
        index = self.base.view.images
        return _TensorIndex(tensor(index.rows(self.keys)), tensor(index.sample), self.projected_texts)

    @cached_property
    def caption_index(self) -> _TensorIndex:
        """The vectors of the items' captions."""
        index = self.base.snapshot.captions
        if not len(self._caption_keys):
            return _TensorIndex(self.texts[:0], self.texts[:0], self.texts)
        return _TensorIndex(tensor(index.rows(self._caption_keys)), tensor(index.sample), self.texts)


def with_unseen(examinations: Tensor, share: float) -> Tensor:
    """Count each item that a query never showed as skipped, with a share of that query's mean examinations."""
    mean = examinations.sum(dim=1, keepdim=True) / (examinations > 0).sum(dim=1, keepdim=True)
    return torch.where(examinations > 0, examinations, share * mean)
