"""Images with their texts and labels, as tensors."""

import torch
from torch import Tensor

from crosslens.evaluation.dataset import Dataset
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

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.aligned = dataset.aligned
        self.keys = dataset.keys
        # Only training rows may suggest keywords.
        self.features = dataset.item_features(dataset.keys) if dataset.item_features else None
        self.images, self.texts, self.labels, self.captions = (
            torch.tensor(array, dtype=torch.float32, device=device())
            for array in (dataset.images, dataset.texts, dataset.labels, dataset.captions)
        )
        self._sample_captions = CaptionSampler(dataset)

    def __len__(self) -> int:
        return len(self.images)

    def one_caption(self, rows: Tensor) -> Tensor:
        """Draw one caption of each row. A row with none gives its text."""
        texts = self.texts[rows]
        drawn, uncaptioned = self._sample_captions(rows)
        texts[~uncaptioned] = self.captions[drawn[~uncaptioned]]
        return texts
