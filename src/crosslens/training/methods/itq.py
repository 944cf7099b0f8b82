"""Iterative quantisation (Gong and Lazebnik 2011), which uses no labels.

Both sides are projected onto their pairs' leading shared directions, then turned by the one rotation R that
brings the projections V nearest to their signs: min ‖sign(VR) − VR‖.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from crosslens.models.pipeline import PipelineConfig
from crosslens.training.data.pairs import Pairs
from crosslens.training.methods.cca import Cca
from crosslens.training.methods.hashing import sign

_ITERATIONS = 50


class Itq(Cca):
    """Needs pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Cca.Settings):
        """With more bits than components, R spreads the components over the bits."""

        bits: int = 64

    choices: ClassVar = {"ridge": (1.0, 100.0), "components": (16, 64)}
    rotation: Tensor

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        projected = torch.cat([super().image(data.images), super().text(data.texts)])
        rotation = torch.randn(projected.shape[1], settings.bits, device=projected.device)
        for _ in range(_ITERATIONS):
            left, _, right = torch.linalg.svd(projected.T @ sign(projected @ rotation), full_matrices=False)
            rotation = left @ right
        self.register_buffer("rotation", rotation)

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return super().image(x) @ self.rotation

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return super().text(x) @ self.rotation

    def config(self) -> PipelineConfig:
        """Say that the outputs are codes."""
        return PipelineConfig(bits=self.settings.bits)
