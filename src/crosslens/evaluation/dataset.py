"""Cached features with their labels and splits, from a collection or from a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crosslens.encoders.base import sums_by_owner, unit
from crosslens.encoders.framing import Pixels
from crosslens.errors import ModelError
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Integers, Mask
from crosslens.search.item_features import ItemFeatures


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """One row for each image. Caption c belongs to row `owners[c]`, and `owners` is in ascending order."""

    keys: Integers
    images: Floats
    labels: Mask
    splits: NDArray[np.str_]
    captions: Floats
    owners: Integers
    label_names: Sequence[str]
    label_texts: Floats | None = None
    """The vectors of the label names."""
    region_scores: Floats | None = None
    """How well each image's regions show each of the `region_words`."""
    region_words: tuple[str, ...] = ()
    copies: Integers | None = None
    """A number that is the same for the copies of a picture, and for a product's variants."""
    database: Mask | None = None
    """The rows that test queries rank, where feature files say so."""
    aligned: bool = False
    """Whether images and texts share a space before any training."""
    bags: bool = False
    """Whether a text's vector flags its words."""
    caption_texts: NDArray[np.object_] | None = None
    pixels: Callable[[int], Pixels] | None = None
    """Reads a key's image again, as the encoder takes it."""
    item_features: Callable[[Integers], ItemFeatures] | None = None
    """For a collection: its regions and keywords, given the keys that may vote on keywords."""

    def __len__(self) -> int:
        return len(self.keys)

    def where(self, chosen: Mask) -> Dataset:
        """Keep some rows."""
        kept_captions = chosen[self.owners]
        return replace(
            self,
            keys=self.keys[chosen],
            images=self.images[chosen],
            region_scores=None if self.region_scores is None else self.region_scores[chosen],
            copies=None if self.copies is None else self.copies[chosen],
            database=None if self.database is None else self.database[chosen],
            labels=self.labels[chosen],
            splits=self.splits[chosen],
            captions=self.captions[kept_captions],
            caption_texts=None if self.caption_texts is None else self.caption_texts[kept_captions],
            owners=(np.cumsum(chosen) - 1)[self.owners[kept_captions]],
        )

    def part(self, *splits: str) -> Dataset:
        """Keep some splits."""
        return self.where(np.isin(self.splits, splits))

    def sample(self, size: int) -> Dataset:
        """Keep at most `size` rows, the same ones every time."""
        return self.where(np.random.default_rng(0).permutation(len(self)) < size)

    @cached_property
    def captioned(self) -> Mask:
        """Which rows have a caption."""
        return np.bincount(self.owners, minlength=len(self)) > 0

    @cached_property
    def labelled(self) -> Mask:
        """Which rows have a label."""
        return np.asarray(self.labels.any(axis=1))

    @cached_property
    def texts(self) -> Floats:
        """Each row's text: the mean of its captions. For training, a row with none has its labels' names."""
        texts = np.zeros((len(self), self.captions.shape[1]), np.float32)
        if self.label_texts is not None:
            texts[:] = unit(self.labels @ self.label_texts)
        if len(self.owners):
            captioned, sums = sums_by_owner(self.captions, self.owners)
            # Single captions keep their length, since a feature file's need not be one.
            texts[captioned] = unit(sums) if len(sums) < len(self.owners) else sums
        return texts

    def scores_for(self, pipeline: Pipeline) -> Floats | None:
        """Return the region scores that a pipeline takes, if any. A saved one may know other labels than these."""
        words = pipeline.config.region_words
        if not words or words == self.region_words:
            return self.region_scores if words else None
        assert self.item_features
        return self.item_features(self.keys).region_scorer(words).of_stored("items", self.keys, self.images)

    def with_labels(self) -> Dataset:
        """Keep the labelled rows, having checked that there are at least two labels."""
        used = [name for name, count in zip(self.label_names, self.labels.sum(axis=0), strict=True) if count]
        if not used:
            raise ModelError(
                "No item has a label. Add a label column, index with --folder-labels, or label in the page."
            )
        if len(used) == 1:
            raise ModelError(f"Every label is {used[0]!r}, which tells no images apart. Use at least two labels.")
        return self.where(self.labelled)

    def with_captions(self) -> Dataset:
        """Keep the rows that have captions."""
        if not len(self.owners):
            raise ModelError("No item has a caption. Index a table with a caption column, or add sidecars.")
        return self.where(self.captioned)


def label_prompts(names: Sequence[str]) -> list[str]:
    """Spell the labels as a user types them, and then as an encoder's training captions say them."""
    return [form.format(name.replace("_", " ")) for form in ("{}", "a photo of {}.") for name in names]


def label_vectors(prompts: Floats) -> Floats:
    """Join the vectors of `label_prompts` into one for each label."""
    return unit(np.sum(np.split(prompts, 2), axis=0))


def multi_hot(labels: Sequence[Sequence[str]]) -> tuple[Mask, list[str]]:
    """Return a row of flags for each list of labels, and the labels in the order of the columns."""
    names = sorted({label for own in labels for label in own})
    columns = {name: column for column, name in enumerate(names)}
    flags = np.zeros((len(labels), len(names)), bool)
    for row, own in enumerate(labels):
        flags[row, [columns[label] for label in own]] = True
    return flags, names
