"""A method that was fitted on top of another's projector, as one model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from crosslens.evaluation.dataset import Dataset
from crosslens.models.pipeline import Pipeline, PipelineConfig
from crosslens.training.method import Method

_SIDES = {"image": "image", "item_state": "image", "text": "text", "query_state": "text"}


def projected(data: Dataset, projector: Pipeline) -> Dataset:
    """Return the data as the upper method sees it."""
    assert data.label_texts is not None
    return replace(
        data,
        images=projector.project("image", data.images),
        captions=projector.project("text", data.captions),
        label_texts=projector.project("text", data.label_texts),
    )


class Stacked(Method):
    """`lower` keeps the vectors' width, and `upper` was fitted to what it gives."""

    def __init__(self, lower: Method, upper: Method) -> None:
        super().__init__(upper.data, upper.settings)
        self.lower = lower
        self.upper = upper
        self.notes = upper.notes

    def config(self) -> PipelineConfig:
        """Return the upper method's."""
        return self.upper.config()

    def graphs(self) -> dict[str, Callable[..., Any]]:
        """Put the lower projector before each graph that reads a vector."""
        return {
            role: partial(self._through, _SIDES[role], graph) if role in _SIDES else graph
            for role, graph in self.upper.graphs().items()
        }

    def _through(self, side: str, graph: Callable[..., Any], x: Tensor) -> Any:
        width = self.data.texts.shape[1]  # any further columns are region scores
        return graph(torch.cat([self.lower.graphs()[side](x[:, :width]), x[:, width:]], dim=1))
