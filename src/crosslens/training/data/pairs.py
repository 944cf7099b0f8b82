"""Training rows as tensors."""

import torch
from torch import Tensor

from crosslens.encoders.base import GRID
from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset
from crosslens.models.item_inputs import ItemInputs
from crosslens.models.pipeline import PipelineConfig
from crosslens.records import Floats, Integers
from crosslens.training.loop import device


def tensor(array: Floats | Integers) -> Tensor:
    """Copy an array to where training happens."""
    return torch.tensor(array, device=device())


class ItemTensors:
    """What a scorer reads of some items."""

    def __init__(self, inputs: ItemInputs, keys: Integers) -> None:
        self.images = tensor(inputs.snapshot.images.rows(keys))
        self._regions = tensor(inputs.regions(keys)).half() if inputs.wiring.regions else None
        places, keywords = inputs.keyword_table(keys)
        self._places, self.keywords = tensor(places), tensor(keywords)

    def __getitem__(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images = self.images[rows]
        regions = images[:, None].expand(-1, GRID**2, -1) if self._regions is None else self._regions[rows].float()
        return images, regions, self.keywords[self._places[rows]]


class CaptionDraw:
    """Picks one caption of each row."""

    def __init__(self, source: Dataset) -> None:
        self._counts = torch.bincount(torch.tensor(source.owners), minlength=len(source))
        self._starts = self._counts.cumsum(0) - self._counts

    def __call__(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the captions' places, and which rows have none."""
        return self._starts[rows] + (torch.rand(len(rows)) * self._counts[rows]).long(), self._counts[rows] == 0


class Pairs:
    """Row i is an image, its text and its labels."""

    def __init__(self, source: Dataset) -> None:
        self.source, self.aligned = source, source.aligned
        self.images, self.texts, self.labels, self.captions = (
            torch.tensor(array, dtype=torch.float32, device=device())
            for array in (source.images, source.texts, source.labels, source.captions)
        )
        self._draw = CaptionDraw(source)

    def __len__(self) -> int:
        return len(self.images)

    def items(self, wiring: PipelineConfig) -> ItemTensors:
        """Return the rows' regions and keywords, which only these rows may suggest."""
        if not self.source.item_inputs:
            raise ModelError("This method reads regions and keywords, which feature files lack. Give it images.")
        return ItemTensors(self.source.item_inputs(wiring, self.source.keys), self.source.keys)

    def one_caption(self, rows: Tensor) -> Tensor:
        """Draw one caption of each row. A row with none gives its text."""
        texts, (drawn, bare) = self.texts[rows], self._draw(rows)
        texts[~bare] = self.captions[drawn[~bare]]
        return texts
