"""SCM-Seq: Zhang and Li, Large-Scale Supervised Multimodal Hashing with Semantic Correlation Maximization, AAAI 2014.

    min ‖sign(X W_x) sign(Y W_y)ᵀ − k S‖²,   S = 2 L Lᵀ − 1, for label rows L of length one

The k bits are found in turn. Each is the leading canonical direction of what the earlier ones left of k XᵀSY.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import PipelineConfig
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Method, Schedule
from crosslens.training.methods.cca import whitener
from crosslens.training.methods.hashing import sign
from crosslens.training.nn.layers import Standardise, unit

_RANK = 24  # of the sketch in which the leading direction is found


def sequential_projections(x: Tensor, y: Tensor, labels: Tensor, *, bits: int, ridge: float) -> tuple[Tensor, Tensor]:
    """Return W_x and W_y for centred features, with a column for each bit."""
    first, second = (whitener(side.double() / len(side) ** 0.5, ridge).float() for side in (x, y))
    x, y, labels = x @ first, y @ second, unit(labels)
    left_over = 2 * bits * (x.T @ labels) @ (labels.T @ y)  # centred features cancel S's constant
    directions = []
    for _ in range(bits):
        left, _, right = torch.svd_lowrank(left_over, min(_RANK, *left_over.shape), niter=4)
        directions.append((left[:, 0], right[:, 0]))
        left_over -= torch.outer(x.T @ sign(x @ left[:, 0]), y.T @ sign(y @ right[:, 0]))
    of_x, of_y = (torch.stack(side, dim=1) for side in zip(*directions, strict=True))
    return first @ of_x, second @ of_y


class ScmHashing(Method):
    """Needs labelled pairs. It has a closed form, so there are no epochs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """The ridge is added to the covariances of the standardised features."""

        epochs: int = 0
        bits: int = 64
        ridge: float = 1e-2

    choices: ClassVar = {"ridge": (1e-4, 1e-2, 1.0)}

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.image_scale, self.text_scale = Standardise(data.images), Standardise(data.texts)
        x, y = self.image_scale(data.images[:]), self.text_scale(data.texts[:])
        projections = sequential_projections(x, y, data.labels, bits=settings.bits, ridge=settings.ridge)
        self.image_projection, self.text_projection = map(nn.Buffer, projections)

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return torch.as_tensor(self.image_scale(x) @ self.image_projection)

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return torch.as_tensor(self.text_scale(x) @ self.text_projection)

    def config(self) -> PipelineConfig:
        """Say that the outputs are codes."""
        return PipelineConfig(bits=self.settings.bits)
