"""The small layers and formulas that methods share."""

import itertools

import torch
from torch import Tensor, nn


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


class Principal(nn.Module):
    """Coordinates along the training rows' leading directions, partly whitened, and of length one on average."""

    centre: Tensor
    basis: Tensor
    inverse: Tensor
    spreads: Tensor

    def __init__(self, training: Tensor, size: int = 160) -> None:
        super().__init__()
        self.register_buffer("centre", training.mean(dim=0))
        centred = training[:: 1 + len(training) // 20_000] - self.centre
        _, singular_values, directions = torch.svd_lowrank(centred, min(2 * size, *centred.shape))
        scales = (singular_values[:size] + 1e-3 * singular_values[0] + 1e-9) ** -0.3
        scales /= (centred @ directions[:, :size] * scales).norm(dim=1).mean().clamp(min=1e-3 * scales.max().item())
        directions = directions[:, :size] * (
            singular_values[:size] > 1e-4 * singular_values[0] + 1e-6
        )  # the rest is rounding
        self.register_buffer("basis", directions * scales)
        self.register_buffer("inverse", directions / scales)
        self.register_buffer("spreads", (centred @ self.basis).std(dim=0, correction=0))
        self.size = self.basis.shape[1]

    def forward(self, x: Tensor) -> Tensor:
        """Return the coordinates."""
        return (x - self.centre) @ self.basis

    def z_direction(self, queries: Tensor) -> Tensor:
        """Return what a row's coordinates are multiplied by to give the z-score of its product with each query."""
        along = queries @ self.inverse
        return along * ((along * self.spreads).square().sum(dim=-1, keepdim=True) + 1e-8).rsqrt()


def tower(training: Tensor, *widths: int, last: nn.Module | None = None, dropout: float = 0.0) -> nn.Sequential:
    """Standardise, then apply affine layers with ReLU between them, and `last` after the final one."""
    layers: list[nn.Module] = [Standardise(training)]
    for before, after in itertools.pairwise((training.shape[1], *widths)):
        layers += [nn.Dropout(dropout), nn.Linear(before, after), nn.ReLU()]
    scale_init(layers[2])
    return nn.Sequential(*layers[:-1], last or nn.Identity())


def scale_init(layer: nn.Module) -> nn.Module:
    """Shrink a layer's initial weights. On standardised features, training otherwise spends most epochs undoing it."""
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
    if frobenius:
        return (squares.sum() + 1e-12).sqrt() / len(squares)
    return (squares + 1e-12).sqrt().mean()
