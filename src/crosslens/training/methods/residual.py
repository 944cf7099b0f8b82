"""Ours, for captions alone: each tower adds a small correction to the zero-shot vector, starting from none.

The loss is the two-way softmax over a batch's images and one caption of each.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import tower, unit

_SHARED_WIDTH = 256
_UNALIGNED_TEMPERATURE_FACTOR = 6


class Residual(Method):
    """Needs captions. Where two encoders share no space to correct, the towers make one."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`temperature` divides the cosines."""

        epochs: int = 60
        patience: int = 8
        batch_size: int = 512
        learning_rate: float = 3e-4
        temperature: float = 0.015
        dropout: float = 0.2

    end_to_end = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self._aligned = data.aligned
        self.image_change, self.text_change = (
            tower(side, 512, side.shape[1] if data.aligned else _SHARED_WIDTH, dropout=settings.dropout)
            for side in (data.images, data.captions)
        )
        if data.aligned:
            for change in (self.image_change, self.text_change):
                for parameter in change[-2].parameters():
                    nn.init.zeros_(parameter)

    def _project(self, x: Tensor, change: nn.Module) -> Tensor:
        return unit(x + 0.05 * change(x) if self._aligned else change(x))

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return self._project(x, self.image_change)

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return self._project(x, self.text_change)

    def losses(self, rows: Tensor) -> Losses:
        """Return each direction's loss."""
        images = self.image(self.data.images[rows])
        captions = self.text(self.data.one_caption(rows))
        logits = images @ captions.T / self.settings.temperature
        if not self._aligned:
            logits = logits / _UNALIGNED_TEMPERATURE_FACTOR
        targets = torch.arange(len(rows), device=logits.device)
        return {
            "captions": functional.cross_entropy(logits, targets),
            "images": functional.cross_entropy(logits.T, targets),
        }
