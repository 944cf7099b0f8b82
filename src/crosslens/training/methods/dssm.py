"""DSSM: Huang et al., Learning Deep Structured Semantic Models for Web Search using Clickthrough Data, CIKM 2013.

Two towers of 300, 300 and 128 tanh units, with no attention, are compared by cosine.

    L = −log softmax(γ cos(q, x)) at a clicked item, among that and four unclicked ones

As in AMC's table, an item is its image alone or its keywords alone. The towers read the encoder's vectors, and for
keywords their mean, in place of letter trigrams.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.models.pipeline import Graph, PipelineConfig
from crosslens.search.scorer_inputs import Batch
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.items import ItemTensors
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import Standardise, unit

_NEGATIVES = 4


def dssm_loss(cosines: Tensor, *, gamma: float) -> Tensor:
    """Return L, for cosines shaped (query, item) whose first column is the clicked items'."""
    return -functional.log_softmax(gamma * cosines, dim=1)[:, 0].mean()


def _tower(training: Tensor) -> nn.Sequential:
    first, second, third = nn.Linear(training.shape[1], 300), nn.Linear(300, 300), nn.Linear(300, 128)
    return nn.Sequential(Standardise(training), first, nn.Tanh(), second, nn.Tanh(), third, nn.Tanh())


class Dssm(Method):
    """Learns from clicks, and reorders a shortlist."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`reads` is what an item is known by."""

        epochs: int = 60
        patience: int = 10
        batch_size: int = 64
        learning_rate: float = 1e-3
        gamma: float = 10.0
        reads: Literal["image", "own_keywords"] = "image"

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(data, settings)
        self._first_stage = data.base_pipeline.first_stage()
        self.items = ItemTensors([settings.reads], Batch(data.images.cpu().numpy(), data.keys, data.features))
        self.query_tower = _tower(data.texts)
        self.item_tower = _tower(self._as_vectors(*self.items[torch.randperm(len(data.keys))[:2048]]))

    def config(self) -> PipelineConfig:
        """Keep the first stage's weights, and declare the scorer's input."""
        return replace(self._first_stage.config, item_inputs=(self.settings.reads,), pair_outputs=())

    def inherited(self) -> dict[str, Graph]:
        """Return the first stage."""
        return dict(self._first_stage.graphs)

    def examples(self, graph: str, rows: Tensor) -> tuple[Tensor, ...]:
        """Return real inputs of a graph."""
        return self.items[rows % len(self.data.keys)] if graph == "item_state" else super().examples(graph, rows)

    def _as_vectors(self, inputs: Tensor) -> Tensor:
        return inputs if self.settings.reads == "image" else unit(inputs.sum(dim=1))

    def item_state(self, inputs: Tensor) -> Tensor:
        """Project an item."""
        return unit(self.item_tower(self._as_vectors(inputs)))

    def query_state(self, texts: Tensor) -> Tensor:
        """Project a query."""
        return unit(self.query_tower(texts))

    def pair(self, queries: Tensor, items: Tensor) -> Tensor:
        """Return the cosines."""
        return queries @ items.T

    def losses(self, rows: Tensor) -> Losses:
        """Return L."""
        items, clicks, _, _ = self.data.batch(rows, random_negatives=_NEGATIVES * len(rows))
        unclicked = torch.multinomial((clicks == 0) + 1e-9, _NEGATIVES, replacement=True)
        needed, columns = torch.cat([torch.multinomial(clicks, 1), unclicked], dim=1).unique(return_inverse=True)
        cosines = self.pair(self.query_state(self.data.texts[rows]), self.item_state(*self.items[items[needed]]))
        return {"likelihood": dssm_loss(cosines.gather(1, columns), gamma=self.settings.gamma)}
