"""Training rows as tensors, and the small layers that methods share."""

import itertools

import torch
from torch import Tensor, nn

from crosslens.encoders.base import GRID
from crosslens.errors import ModelError
from crosslens.models.item_inputs import ItemInputs
from crosslens.models.pipeline import Wiring
from crosslens.protocols.dataset import Dataset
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
        self._places, self._keywords = tensor(places), tensor(keywords)

    def __getitem__(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images = self.images[rows]
        regions = images[:, None].expand(-1, GRID**2, -1) if self._regions is None else self._regions[rows].float()
        return images, regions, self._keywords[self._places[rows]]


class Pairs:
    """Row i is an image, its text and its labels."""

    def __init__(self, source: Dataset) -> None:
        self.source = source
        self.images, self.texts, self.labels, self.captions = (
            torch.tensor(array, dtype=torch.float32, device=device())
            for array in (source.images, source.texts, source.labels, source.captions)
        )
        self._counts = torch.bincount(torch.tensor(source.owners), minlength=len(source))
        self._starts = self._counts.cumsum(0) - self._counts

    def __len__(self) -> int:
        return len(self.images)

    def items(self, wiring: Wiring) -> ItemTensors:
        """Return the rows' regions and keywords, which only these rows may suggest."""
        if not self.source.item_inputs:
            raise ModelError("This method reads regions and keywords, which feature files lack. Give it images.")
        return ItemTensors(self.source.item_inputs(wiring, self.source.keys), self.source.keys)

    def one_caption(self, rows: Tensor) -> Tensor:
        """Draw one caption of each row. A row with none gives its text."""
        texts, counts = self.texts[rows], self._counts[rows]
        drawn = self._starts[rows] + (torch.rand(len(rows)) * counts).long()
        texts[counts > 0] = self.captions[drawn[counts > 0]]
        return texts


class Standardise(nn.Module):
    """Zero mean and unit variance on the training rows. It is part of each graph, so it is saved with it."""

    mean: Tensor
    scale: Tensor

    def __init__(self, training: Tensor) -> None:
        super().__init__()
        spread = training.std(dim=0, correction=0)
        self.register_buffer("mean", training.mean(dim=0))
        # The floor keeps a feature that hardly varies in training from exploding when it later does.
        self.register_buffer("scale", 1 / spread.clamp(min=0.1 * spread.mean().item() + 1e-8))

    def forward(self, x: Tensor) -> Tensor:
        """Apply the training statistics."""
        return (x - self.mean) * self.scale


def tower(training: Tensor, *widths: int, last: nn.Module | None = None, dropout: float = 0.0) -> nn.Sequential:
    """Standardise, then apply affine layers with ReLU between them, and `last` after the final one."""
    layers: list[nn.Module] = [Standardise(training)]
    for before, after in itertools.pairwise((training.shape[1], *widths)):
        layers += [nn.Dropout(dropout), nn.Linear(before, after), nn.ReLU()]
    quieten(layers[2])
    return nn.Sequential(*layers[:-1], last or nn.Identity())


def quieten(layer: nn.Module) -> nn.Module:
    """Shrink a layer's random start. On standardised features, training otherwise spends most epochs undoing it."""
    for parameter in layer.parameters():
        parameter.data *= 0.2
    return layer


def unit(x: Tensor) -> Tensor:
    """Scale the last axis to length one, with a gradient that is defined at zero."""
    return x * (x.square().sum(dim=-1, keepdim=True) + 1e-12).rsqrt()


def similar(first: Tensor, second: Tensor) -> Tensor:
    """Return S: 1 where two rows share a label, however many they share."""
    return (first @ second.T > 0).float()


def distance(difference: Tensor, *, frobenius: bool) -> Tensor:
    """Return ‖D‖_F / n as the papers write it, or the mean of the rows' norms as DSCMR's code has it."""
    squares = difference.float().square().sum(dim=1)
    return (squares.sum() + 1e-12).sqrt() / len(squares) if frobenius else (squares + 1e-12).sqrt().mean()
