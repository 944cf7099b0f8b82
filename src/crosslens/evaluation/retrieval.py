"""The label and pair protocols: images rank texts and texts rank images. No item's words are searched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from crosslens.encoders.base import Side
from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.metrics import STANDARD, Scores, measure, shared_labels
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Integers, Mask
from crosslens.search.gallery import hamming_scores, score_gallery
from crosslens.search.scorer_inputs import Batch

Relevance = Literal["label", "pair"]
GALLERIES = ("split", "rest", "fused")
_QUERY_SIDES: dict[str, Side] = {"image_to_text": "image", "text_to_image": "text"}
DIRECTIONS = tuple(_QUERY_SIDES)
_GALLERY_PER_QUERY = 4


@dataclass(frozen=True)
class LabelledVectors:
    """Images or texts, as queries or as a gallery. `keys` are their items', or negative for a label's name."""

    vectors: Floats
    keys: Integers
    labels: Mask


def texts_of(data: Dataset, relevance: Relevance) -> LabelledVectors:
    """Return single captions for pair relevance, and each item's mean caption for label relevance.

    An item with no caption must not be given its own labels as a text. The label names join the texts
    instead, once each, as a user would type them.
    """
    if relevance == "pair":
        return LabelledVectors(data.captions, data.keys[data.owners], data.labels[data.owners])
    rows = data.captioned
    if rows.all() or data.label_texts is None:
        return LabelledVectors(data.texts[rows], data.keys[rows], data.labels[rows])
    names = np.flatnonzero(data.labels[~rows].any(axis=0))
    return LabelledVectors(
        np.concatenate([data.texts[rows], data.label_texts[names]]),
        np.concatenate([data.keys[rows], -1 - names]),
        np.concatenate([data.labels[rows], names[:, None] == np.arange(data.labels.shape[1])]),
    )


@dataclass(frozen=True)
class RetrievalTask:
    """Queries and the gallery that they rank. Only the keywords of `voter_keys` may be suggested for others.

    If it is `fused`, a gallery item has one code for both directions, from the sum of its image's and text's outputs.
    """

    queries: Dataset
    gallery: Dataset
    relevance: Relevance
    voter_keys: Integers
    fused: bool = False

    def __post_init__(self) -> None:
        if not len(self.queries) or not len(self.gallery):
            missing = "label" if self.relevance == "label" else "caption"
            raise ModelError(f"Too few items have a {missing} to hold any out. Add more.")

    def run(
        self, pipeline: Pipeline, names: Sequence[str] = STANDARD, directions: Sequence[str] = DIRECTIONS
    ) -> dict[str, Scores]:
        """Return the measures called `names` for each of the `directions`."""
        return {direction: self._measure(pipeline, names, _QUERY_SIDES[direction]) for direction in directions}

    def per_item(self, pipeline: Pipeline, name: str = "map") -> Doubles:
        """Return one value for each query item: the mean of both directions, which are not independent."""
        results = self.run(pipeline, [name])
        by_image = results["image_to_text"].per_query[name]
        by_text = results["text_to_image"].per_query[name]
        text_keys = texts_of(self.queries, self.relevance).keys
        if not np.array_equal(np.unique(text_keys), np.sort(self.queries.keys)):  # texts and images do not pair up
            return np.concatenate([by_image, by_text])
        rows = self.queries.owners if self.relevance == "pair" else np.arange(len(text_keys))
        return np.asarray((by_image + np.bincount(rows, by_text) / np.bincount(rows)) / 2)

    def _measure(self, pipeline: Pipeline, names: Sequence[str], query_side: Side) -> Scores:
        if self.fused:
            return self._measure_fused(pipeline, names, query_side)
        from_image = query_side == "image"
        image_data = self.queries if from_image else self.gallery
        images = LabelledVectors(image_data.images, image_data.keys, image_data.labels)
        texts = texts_of(self.gallery if from_image else self.queries, self.relevance)
        features = image_data.item_features(self.voter_keys) if image_data.item_features else None
        scores = score_gallery(
            pipeline,
            Batch(images.vectors, images.keys, features, region_scores=image_data.scores_for(pipeline)),
            texts.vectors,
            queries=query_side,
            aligned=image_data.aligned,
        )
        queries, gallery = (images, texts) if from_image else (texts, images)
        shape = (len(queries.keys), len(gallery.keys))
        return measure(shape, scores.rows, self._grades(queries, gallery), names, bits=scores.bits)

    def _measure_fused(self, pipeline: Pipeline, names: Sequence[str], query_side: Side) -> Scores:
        if not (pipeline.config.bits and self.gallery.captioned.all() and self.queries.captioned.all()):
            raise ModelError("A fused gallery needs hashing methods, and a text for every item. Use --gallery rest.")
        queries, gallery = self.queries, self.gallery
        asked = _raw_outputs(pipeline, queries, query_side)
        scores = hamming_scores(asked >= 0, fused_outputs(pipeline, gallery) >= 0)
        grades = shared_labels(queries.labels, gallery.labels)
        return measure((len(queries), len(gallery)), scores.rows, grades, names, bits=scores.bits)

    def _grades(self, queries: LabelledVectors, gallery: LabelledVectors) -> Callable[[slice], Mask]:
        if self.relevance == "label":
            return shared_labels(queries.labels, gallery.labels)
        return lambda rows: np.equal(queries.keys[rows, None], gallery.keys)


def fused_outputs(pipeline: Pipeline, data: Dataset) -> Floats:
    """Return what each row's one code is the signs of."""
    return _raw_outputs(pipeline, data, "image") + _raw_outputs(pipeline, data, "text")


def _raw_outputs(pipeline: Pipeline, data: Dataset, side: Side) -> Floats:
    """Return a hashing model's outputs for each row, before their signs are taken."""
    unsigned = replace(pipeline, config=replace(pipeline.config, bits=None))
    if side == "text":
        return unsigned.project("text", data.texts)
    return unsigned.project("image", data.images, data.scores_for(pipeline))


def retrieval_task(
    data: Dataset, split: str, relevance: Relevance, *, gallery: str = "split", at_most: int | None = None
) -> RetrievalTask:
    """Hold a split out. `at_most` of its items rank that split, or with another `gallery` the other items."""
    usable = data.with_labels() if relevance == "label" else data.with_captions()
    if gallery != "split" and relevance == "pair":
        raise ModelError("With pair relevance a query's answer is in its own split. Use --gallery split.")
    queries = usable if split == "all" else usable.part(split)
    # Validation never sees test items, even as a gallery.
    others = usable.part("train") if split == "val" else usable.where(usable.splits != split)
    if split == "test" and usable.database is not None:
        others = usable.where(usable.database)
    if at_most:
        queries = queries.sample(at_most)
        others = others.sample(_GALLERY_PER_QUERY * at_most)
    training_keys = data.keys[data.splits == "train"]
    return RetrievalTask(
        queries, queries if gallery == "split" else others, relevance, training_keys, gallery == "fused"
    )
