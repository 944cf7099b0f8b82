"""The ranker for many queries at once, over vectors that need not be in a collection.

The scores are those of a search in visual mode, except that a scorer sees the whole gallery and not just a shortlist.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import pack
from crosslens.encoders.base import Side
from crosslens.index.hamming import all_distances
from crosslens.index.tiles import to_tiles
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Integers, Mask
from crosslens.search.fusion import combine, inner_products
from crosslens.search.scorer import Scorer
from crosslens.search.scorer_inputs import Batch


@dataclass(frozen=True)
class GalleryScores:
    """A (queries, gallery) matrix, of which `rows` computes any slice. With `bits`, it holds Hamming distances."""

    rows: Callable[[slice], NDArray[Any]]
    bits: int | None = None

    def first_hits(self, count: int) -> Integers:
        """Return the positions in the gallery of each query's best results."""
        matrix = self.rows(slice(None))
        return np.argsort(matrix if self.bits else -matrix, axis=1, kind="stable")[:, :count]


def hamming_scores(queries: Mask, gallery: Mask) -> GalleryScores:
    """Return the distances between codes, which are shaped (item, bit)."""
    codes, tiles = pack(queries)[:, None], to_tiles(pack(gallery))
    return GalleryScores(lambda rows: all_distances(tiles, codes[rows], len(gallery)), queries.shape[1])


def score_gallery(pipeline: Pipeline, images: Batch, texts: Floats, *, queries: Side, aligned: bool) -> GalleryScores:
    """Score every text against every image.

    `queries` names the side that ranks the other. `aligned` says whether the encoder's two sides share a space.
    """
    scorer = Scorer(pipeline)
    if not scorer.applies(stored_images=images.stored is not None, own_words=False, query_text=False):
        return _first_stage(pipeline, images, texts, queries, aligned)
    item_states = scorer.item_states(images)
    query_states = scorer.query_states(Batch(texts))

    def reranked(rows: slice) -> Floats:
        if queries == "image":
            return pipeline.score_pairs(query_states, item_states[rows]).T
        return pipeline.score_pairs(query_states[rows], item_states)

    if not pipeline.config.adds_to_first_stage:
        return GalleryScores(reranked)
    first_stage = _first_stage(pipeline, images, texts, queries, aligned)
    return GalleryScores(lambda rows: combine(first_stage.rows(rows), reranked(rows), adds=True))


def _first_stage(pipeline: Pipeline, images: Batch, texts: Floats, queries: Side, aligned: bool) -> GalleryScores:
    if not (aligned or pipeline.projects):  # everything ties, which measures as chance
        shape = (len(images.vectors), len(texts)) if queries == "image" else (len(texts), len(images.vectors))
        ties = np.broadcast_to(np.float32(0), shape)
        return GalleryScores(lambda rows: np.array(ties[rows]))
    if queries == "image":
        query_vectors = pipeline.project("image", images.vectors, images.region_scores)
        gallery = pipeline.project("text", texts)
    else:
        query_vectors = pipeline.text_queries(texts).for_pixels
        gallery = pipeline.project("image", images.vectors, images.region_scores)
    if pipeline.config.bits:
        return hamming_scores(query_vectors > 0, gallery > 0)
    return GalleryScores(lambda rows: inner_products(query_vectors[rows], gallery))
