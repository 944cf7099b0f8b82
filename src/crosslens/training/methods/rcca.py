"""RCCA (Yao, Mei and Ngo 2015), AMC's image-only baseline, as its description is recalled.

CCA on clicked pairs gives W_q and W_v. The score (q W_q) W (v W_v)ᵀ is then trained by the margin loss, with
W starting as the identity, and a penalty that keeps W_q and W_v near their CCA values.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import Graph, PipelineConfig
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.pairs import tensor
from crosslens.training.method import Losses, Method
from crosslens.training.methods.amc import Amc, click_margin_loss
from crosslens.training.methods.cca import Directions


class Rcca(Method):
    """Needs clicks. Like AMC, it reorders a shortlist."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Amc.Settings):
        """`anchor` weighs the penalty."""

        learning_rate: float = 1e-3
        weight_decay: float = 0.0
        size: int = 80
        margin: float = 0.5
        ridge: float = 1e-3
        anchor: float = 1e-2

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(data, settings)
        self._first_stage = data.base_pipeline.first_stage()
        clicked = data.log.clicks > 0
        texts = data.texts[tensor(data.log.query_numbers[clicked])]
        images = tensor(data.features.images(data.log.items[clicked]))
        self.directions = Directions(texts, images, ridge=settings.ridge, components=settings.size).requires_grad_()
        self._start = [parameter.detach().clone() for parameter in self.directions.parameters()]
        self.similarity = nn.Parameter(torch.eye(len(self._start[0])))

    def config(self) -> PipelineConfig:
        """Keep the first stage's weights."""
        return self._first_stage.config

    def inherited(self) -> dict[str, Graph]:
        """Return the first stage."""
        return dict(self._first_stage.graphs)

    def query_state(self, texts: Tensor) -> Any:
        """Return q W_q W."""
        return self.directions.sides[0](texts) @ self.similarity

    def item_state(self, images: Tensor) -> Any:
        """Return v W_v."""
        return self.directions.sides[1](images)

    def pair(self, queries: Tensor, items: Tensor) -> Tensor:
        """Return the scores."""
        return queries @ items.T

    def losses(self, rows: Tensor) -> Losses:
        """Return the margin loss and the penalty."""

        def score(texts: Tensor, items: Tensor) -> Tensor:
            return self.pair(self.query_state(texts), self.item_state(self.data.images[items]))

        drift = torch.stack(
            [(now - then).square().sum() for now, then in zip(self.directions.parameters(), self._start, strict=True)]
        )
        return {
            "margin": click_margin_loss(self.data, rows, score, self.settings),
            "anchor": self.settings.anchor * drift.sum(),
        }
