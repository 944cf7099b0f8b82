"""Ours, for captions alone: each tower adds a small correction to the zero-shot vector, starting from none.

The loss is the two-way softmax over a batch's images and one caption of each.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.errors import ModelError
from crosslens.training.layers import tower, unit
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.pairs import Pairs


class Residual(Method):
    """Needs captions, and an encoder whose two sides already share a space."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`temperature` divides the cosines."""

        epochs: int = 60
        patience: int = 8
        batch_size: int = 512
        learning_rate: float = 3e-4
        temperature: float = 0.015
        dropout: float = 0.2

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        if not data.source.aligned:
            raise ModelError("These images and texts share no space to correct. Use --method cca or dcca.")
        self.image_change, self.text_change = (
            tower(side, 512, side.shape[1], dropout=settings.dropout) for side in (data.images, data.captions)
        )
        for parameter in (*self.image_change[-2].parameters(), *self.text_change[-2].parameters()):
            nn.init.zeros_(parameter)

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return unit(x + 0.05 * self.image_change(x))

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return unit(x + 0.05 * self.text_change(x))

    def losses(self, rows: Tensor) -> Losses:
        """Return each direction's loss."""
        logits = (
            self.image(self.data.images[rows]) @ self.text(self.data.one_caption(rows)).T / self.settings.temperature
        )
        own = torch.arange(len(rows), device=logits.device)
        return {"captions": functional.cross_entropy(logits, own), "images": functional.cross_entropy(logits.T, own)}
