"""Images with their texts and labels, as tensors."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from crosslens.evaluation.dataset import Dataset
from crosslens.models.pipeline import PipelineConfig
from crosslens.records import Floats, Integers
from crosslens.training.loop import device


def tensor(array: Floats | Integers) -> Tensor:
    """Copy an array to the training device."""
    return torch.tensor(array, device=device())


class CaptionSampler:
    """Draws one caption of each row."""

    def __init__(self, dataset: Dataset) -> None:
        self._counts = torch.bincount(torch.tensor(dataset.owners), minlength=len(dataset))
        self._starts = self._counts.cumsum(0) - self._counts

    def __call__(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the captions' numbers, and which rows have no caption."""
        counts = self._counts[rows]
        return self._starts[rows] + (torch.rand(len(rows)) * counts).long(), counts == 0


class Pairs:
    """Row i is an image, its text and its labels."""

    def __init__(self, dataset: Dataset, *, from_labels: bool = False) -> None:
        self._from_labels = from_labels
        self.dataset = dataset
        self.aligned = dataset.aligned
        self.keys = dataset.keys
        # Only training rows may suggest keywords.
        self.features = dataset.item_features(dataset.keys) if dataset.item_features else None
        self.images, self.texts, self.labels, self.captions = (
            torch.tensor(array, dtype=torch.float32, device=device())
            for array in (dataset.images, dataset.texts, dataset.labels, dataset.captions)
        )
        self.region_words: tuple[str, ...] = ()
        self._sample_captions = CaptionSampler(dataset)

    def __len__(self) -> int:
        return len(self.images)

    def with_regions(self) -> Pairs:
        """Return these pairs with each image's region scores, if there are any, after its vector."""
        if self.dataset.region_scores is None:
            return self
        extended = copy.copy(self)
        extended.images = torch.cat([self.images, tensor(self.dataset.region_scores)], dim=1)
        extended.region_words = self.dataset.region_words
        return extended

    @property
    def names(self) -> tuple[Tensor, Tensor]:
        """The labels' names, less their mean, for scoring images and texts. They are zero for a side that cannot be."""
        dataset = self.dataset
        for_images = self.labels.new_zeros(self.labels.shape[1], dataset.images.shape[1])
        if dataset.label_texts is None:
            return for_images, self.labels.new_zeros(self.labels.shape[1], self.texts.shape[1])
        names = self.labels.new_tensor(dataset.label_texts)
        names = names - names.mean(dim=0)
        return names if dataset.aligned else for_images, names

    def carried(self, config: PipelineConfig) -> PipelineConfig:
        """Add to a method's config what follows from this data."""
        return replace(config, region_words=self.region_words, keeps_first_hits=self._from_labels and not config.bits)

    def one_caption(self, rows: Tensor) -> Tensor:
        """Draw one caption of each row. A row with none gives its text."""
        texts = self.texts[rows]
        drawn, uncaptioned = self._sample_captions(rows)
        texts[~uncaptioned] = self.captions[drawn[~uncaptioned]]
        return texts
