"""CLIP4CMR's prototype loss: Zeng and Mao, A Comprehensive Empirical Study of Vision-Language Pre-trained Model
for Supervised Cross-Modal Retrieval, 2022.

Two MLPs give unit vectors, and each class has a unit prototype c_k.

    L = mean over images and texts of −log softmax_k(−λ ‖x − c_k‖²) at x's class

As in the authors' code, the prototypes are random and fixed. An item with several labels is shared among them.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import tower, unit


def prototype_loss(x: Tensor, prototypes: Tensor, labels: Tensor, *, scale: float) -> Tensor:
    """Return L for one side's unit vectors. Between those, −‖x − c‖² is 2 x·c less a constant."""
    return functional.cross_entropy(2 * scale * x @ prototypes.T, labels / labels.sum(dim=1, keepdim=True))


class Clip4Cmr(Method):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`scale` is λ, which is 1 in the authors' code."""

        hidden: int = 256
        width: int = 1024
        dropout: float = 0.1
        scale: float = 1.0

    choices: ClassVar = {"scale": (1.0, 4.0)}
    end_to_end = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.image_tower, self.text_tower = (
            tower(side, settings.hidden, settings.width, dropout=settings.dropout) for side in (data.images, data.texts)
        )
        self.prototypes = nn.Buffer(unit(torch.randn(data.labels.shape[1], settings.width)))

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return unit(self.image_tower(x))

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return unit(self.text_tower(x))

    def losses(self, rows: Tensor) -> Losses:
        """Return each side's loss."""
        sides = {"images": self.image(self.data.images[rows]), "texts": self.text(self.data.texts[rows])}
        labels, scale = self.data.labels[rows], self.settings.scale
        return {name: prototype_loss(x, self.prototypes, labels, scale=scale) for name, x in sides.items()}
