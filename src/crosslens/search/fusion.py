"""The ranker's formulas. Each takes NumPy arrays or tensors, so training differentiates what search computes.

    first stage = z(pixels) + w_c z(best caption) + w_k BM25  [+ a bonus for an exact match]

A query is one vector (d,), with scores (n,), or a batch (q, d), with scores (q, n).
"""

from typing import Any

import numpy as np

from crosslens.models.pipeline import Weights
from crosslens.records import Integers

Array = Any
"""A NumPy array or a PyTorch tensor. This package cannot import PyTorch to say so."""

EXACT_BONUS = 100.0  # keeps scores falling from the exact matches to the rest, for tools that sort by score
_TYPICAL_SPREAD = 0.03
_PRIOR_COUNT = 4
_FEW_CAPTIONS = 20


def inner_products(queries: Array, vectors: Array) -> Array:
    """Return each query's inner product with each row of `vectors`."""
    if isinstance(queries, np.ndarray) and queries.ndim == 1:
        # `vecdot` stays on one thread. A matrix product would leave BLAS threads spinning against the encoder.
        return np.vecdot(vectors, queries)
    return queries @ vectors.T


class Standardiser:
    """Turns inner products into z-scores over a fixed sample, so that they depend on neither filter nor page.

    A z-score is linear in the query: divide the query by its `spread`, take inner products, and `centre` them.
    """

    def __init__(self, sample: Array) -> None:
        self.sample = sample
        self.mean = sample.sum(0) / max(len(sample), 1)

    def spread(self, queries: Array) -> Array:
        """Return the standard deviation of each query's scores, with a last axis of length one."""
        count = len(self.sample)
        # The prior keeps a collection of one or two items from having no spread.
        squares = _PRIOR_COUNT * _TYPICAL_SPREAD**2 * (queries**2).sum(-1) + 1e-12
        if count:
            deviations = self.centre(inner_products(queries, self.sample), queries)
            squares = squares + (deviations**2).sum(-1)
        return (squares[..., None] / (count + _PRIOR_COUNT)) ** 0.5

    def centre(self, scores: Array, queries: Array) -> Array:
        """Subtract each query's mean score from its `scores`."""
        return scores - inner_products(queries, self.mean[None]) if len(self.sample) else scores


def best_per_item(scores: Array, owners: Integers, count: int) -> Array:
    """Return the highest score of each of `count` items, or 0 for an item that has none.

    Column j of `scores` belongs to item `owners[j]`, and `owners` is in ascending order.
    """
    shape = (*scores.shape[:-1], count)
    if not isinstance(scores, np.ndarray):
        columns = scores.new_zeros(()).long().new_tensor(owners).expand_as(scores)
        return scores.new_zeros(shape).scatter_reduce(-1, columns, scores, "amax", include_self=False)
    highest = np.zeros(shape, np.float32)
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    highest[..., owners[starts]] = np.maximum.reduceat(scores, starts, axis=-1)
    return highest


def caption_confidence(captions: Standardiser, owners: Integers, count: int) -> Array:
    """Return how far each of `count` items' caption z-score is relied on. `owners` are those that have a caption.

    It is 0 for an item with no caption, and low while there are too few captions to know their spread.
    """
    confidence = np.zeros(count, np.float32)
    confidence[owners] = len(captions.sample) / (len(captions.sample) + _FEW_CAPTIONS)
    return confidence


def fuse(weights: Weights, pixels: Array, captions: Array, keywords: Array, confidence: Array) -> dict[str, Array]:
    """Return the weighted terms of the first stage's score.

    Where `confidence` is low, the pixels get extra weight, so that items without captions are not ranked last.
    """
    return {
        "pixels": pixels * (1 + (1 - confidence) * weights.wordless),
        "captions": confidence * weights.captions * captions,
        "keywords": weights.keywords * keywords,
    }


def total(terms: dict[str, Array]) -> Array:
    """Add up the terms of a score."""
    first, *others = terms.values()
    return sum(others, first)


def combine(first_stage: Array, reranked: Array, *, adds: bool) -> Array:
    """Return final scores: the reranker's, plus the first stage's if it `adds`, or else just its bonuses."""
    if adds:
        return first_stage + reranked
    return EXACT_BONUS * (first_stage / EXACT_BONUS).round().clip(0) + reranked
