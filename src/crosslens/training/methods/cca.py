"""Canonical correlation analysis, linear and deep (Andrew et al. 2013). Neither uses labels.

With covariances Σ, the singular values of T = Σ_xx^(−½) Σ_xy Σ_yy^(−½) are the canonical correlations.
It is written here because deep CCA needs its gradient, and scikit-learn's has no ridge for wide features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import Standardise, tower, unit


def whitener(side: Tensor, ridge: float) -> Tensor:
    """Return Σ^(−½), up to a rotation, for centred rows that are divided by the root of their number."""
    covariance = side.T @ side + ridge * torch.eye(side.shape[1], device=side.device)
    return torch.as_tensor(torch.linalg.inv(torch.linalg.cholesky(covariance)).T)


def canonical(x: Tensor, y: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the correlations, largest first, and each side's directions as columns."""
    x, y = ((side - side.mean(dim=0)).double() / len(side) ** 0.5 for side in (x, y))
    first, second = whitener(x, ridge), whitener(y, ridge)
    left, correlations, right = torch.linalg.svd(first.T @ x.T @ y @ second, full_matrices=False)
    return correlations.float(), (first @ left).float(), (second @ right.T).float()


class Directions(nn.Module):
    """The CCA projections of two sets of features."""

    def __init__(self, x: Tensor, y: Tensor, *, ridge: float, components: int) -> None:
        super().__init__()
        _, *directions = canonical(x, y, ridge)
        self.sides = nn.ModuleList()
        for side, columns in zip((x, y), directions, strict=True):
            weight = columns[:, :components].T.contiguous()
            layer = nn.Linear(weight.shape[1], len(weight), device=x.device).requires_grad_(False)
            layer.weight.data = weight
            layer.bias.data = -weight @ side.mean(dim=0)
            self.sides.append(layer)


class Cca(Method):
    """Needs pairs. It has a closed form, so there are no epochs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """The ridge is added to the covariances of the standardised features."""

        epochs: int = 0
        ridge: float = 1.0
        components: int = 20

    choices: ClassVar = {"ridge": (0.01, 1.0, 10.0), "components": (8, 16, 32, 128)}

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.image_tower, self.text_tower = self.towers()
        self.directions = self.solve()

    def towers(self) -> tuple[nn.Module, nn.Module]:
        """Return what comes before the projections."""
        return Standardise(self.data.images), Standardise(self.data.texts)

    @torch.no_grad()
    def solve(self) -> Directions:
        """Fit the projections to the whole training set."""
        x = self.image_tower(self.data.images[:])
        y = self.text_tower(self.data.texts[:])
        return Directions(x, y, ridge=self.settings.ridge, components=self.settings.components)

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return unit(self.directions.sides[0](self.image_tower(x)))

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return unit(self.directions.sides[1](self.text_tower(x)))


class DeepCca(Cca):
    """Two MLPs maximise the sum of their outputs' correlations, on batches large enough to estimate them."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Cca.Settings):
        """`components` is the width of the towers' outputs."""

        epochs: int = 200
        batch_size: int = 800
        learning_rate: float = 1e-3
        ridge: float = 1e-2

    choices: ClassVar = {"components": (8, 16, 32)}

    def towers(self) -> tuple[nn.Module, nn.Module]:
        """Return the MLPs."""
        image, text = (
            tower(side, 1024, self.settings.components).to(side.device) for side in (self.data.images, self.data.texts)
        )
        return image, text

    def losses(self, rows: Tensor) -> Losses:
        """Return minus the total correlation."""
        x = self.image_tower(self.data.images[rows])
        y = self.text_tower(self.data.texts[rows])
        return {"correlation": -canonical(x, y, self.settings.ridge)[0].sum()}

    def epoch(self) -> Iterator[Losses]:
        """Train the towers, then fit the projections to them."""
        yield from super().epoch()
        self.directions = self.solve()
