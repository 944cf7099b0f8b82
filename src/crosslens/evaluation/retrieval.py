"""Images rank texts and texts rank images, by the networks alone: no item's words are searched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.metrics import STANDARD, Scores, measure, shared_labels
from crosslens.index.hamming import all_distances
from crosslens.index.tiles import pack, to_tiles
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Integers, Mask

Relevance = Literal["label", "pair"]
DIRECTIONS = ("image_to_text", "text_to_image")


@dataclass(frozen=True)
class Side:
    """Images or texts, as queries or as a gallery. `keys` are their items', or negative for a label's name."""

    vectors: Floats
    keys: Integers
    labels: Mask


def text_side(data: Dataset, relevance: Relevance) -> Side:
    """Return single captions for pairing. For labels, return each item's mean caption.

    An item with no caption must not be given its own labels as a text. The label names join the texts
    instead, once each, as a user would type them.
    """
    if relevance == "pair":
        return Side(data.captions, data.keys[data.owners], data.labels[data.owners])
    rows = data.captioned
    if rows.all() or data.label_texts is None:
        return Side(data.texts[rows], data.keys[rows], data.labels[rows])
    names = np.flatnonzero(data.labels[~rows].any(axis=0))
    return Side(
        np.concatenate([data.texts[rows], data.label_texts[names]]),
        np.concatenate([data.keys[rows], -1 - names]),
        np.concatenate([data.labels[rows], names[:, None] == np.arange(data.labels.shape[1])]),
    )


@dataclass(frozen=True)
class Task:
    """Queries and the gallery that they rank. Only the items in `voters` may lend their keywords to others."""

    queries: Dataset
    gallery: Dataset
    relevance: Relevance
    voters: Integers

    def __post_init__(self) -> None:
        if not len(self.queries) or not len(self.gallery):
            raise ModelError(
                f"Too few items have a {'label' if self.relevance == 'label' else 'caption'} to hold any out. Add more."
            )

    def run(
        self, pipeline: Pipeline, names: Sequence[str] = STANDARD, directions: Sequence[str] = DIRECTIONS
    ) -> dict[str, Scores]:
        """Measure each direction. With neither a shared space nor a model everything ties, which is chance."""
        results = {}
        for direction in directions:
            from_image = direction == "image_to_text"
            pictures, words = (self.queries, self.gallery) if from_image else (self.gallery, self.queries)
            images, texts = Side(pictures.images, pictures.keys, pictures.labels), text_side(words, self.relevance)
            asked, held = (images, texts) if from_image else (texts, images)
            results[direction] = measure(
                (len(asked.keys), len(held.keys)),
                self._scores(pipeline, pictures, texts.vectors, from_image),
                self._grades(asked, held),
                names,
                bits=pipeline.wiring.bits,
            )
        return results

    def per_item(self, pipeline: Pipeline, name: str = "map") -> Doubles:
        """Return one value for each query item: the mean of both directions, which are not independent."""
        forward, backward = (scores.per_query[name] for scores in self.run(pipeline, [name]).values())
        asked = text_side(self.queries, self.relevance).keys
        if not np.array_equal(np.unique(asked), np.sort(self.queries.keys)):
            return np.concatenate([forward, backward])
        rows = self.queries.owners if self.relevance == "pair" else np.arange(len(asked))
        return np.asarray((forward + np.bincount(rows, backward) / np.bincount(rows)) / 2)

    def _grades(self, asked: Side, held: Side) -> Callable[[slice], Mask]:
        if self.relevance == "label":
            return shared_labels(asked.labels, held.labels)
        return lambda rows: np.equal(asked.keys[rows, None], held.keys)

    def _scores(self, pipeline: Pipeline, pictures: Dataset, texts: Floats, from_image: bool) -> Callable[[slice], Any]:
        if not pipeline.graphs and not pictures.aligned:
            ties = np.broadcast_to(np.float32(0), (len(pictures), len(texts)))
            return lambda rows: np.array((ties if from_image else ties.T)[rows])
        images, queries = pipeline.project("image", pictures.images), pipeline.queries(texts)
        asked, held = (images, queries) if from_image else (queries, images)
        if pipeline.wiring.bits:
            codes, tiles = pack(asked > 0)[:, None], to_tiles(pack(held > 0))
            return lambda rows: all_distances(tiles, codes[rows], len(held))
        if not pipeline.scores_pairs or pipeline.wiring.keywords == "own":  # whose words would give the answer away
            return lambda rows: asked[rows] @ held.T
        item_state = partial(pipeline.run, "item_state")
        inputs = pictures.item_inputs and pictures.item_inputs(pipeline.wiring, self.voters)
        item_states = inputs.states(item_state, pictures.keys) if inputs else item_state(pictures.images)
        query_states = pipeline.run("query_state", texts)
        if from_image:
            return lambda rows: pipeline.score_pairs(query_states, item_states[rows]).T
        return lambda rows: pipeline.score_pairs(query_states[rows], item_states)


def task(
    data: Dataset, split: str, relevance: Relevance, *, gallery: str = "split", at_most: int | None = None
) -> Task:
    """Hold a split out. Its queries rank that split, or with `gallery="rest"` the other two."""
    usable = data.with_labels() if relevance == "label" else data.with_captions()
    if gallery == "rest" and relevance == "pair":
        raise ModelError("With pair relevance a query's answer is in its own split. Use --gallery split.")
    queries = usable if split == "all" else usable.part(split)
    # Validation never sees test items, even as a gallery.
    others = usable.part("train") if split == "val" else usable.where(usable.splits != split)
    if at_most:
        queries, others = queries.sample(at_most), others.sample(4 * at_most)
    return Task(queries, others if gallery == "rest" else queries, relevance, data.keys[data.splits == "train"])
