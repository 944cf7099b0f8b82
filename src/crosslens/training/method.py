"""What a method is: its networks, its losses and its settings. The loop does the rest."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import ADAPTER, PROJECTOR, SCORER, Graph, Pipeline, PipelineConfig
from crosslens.training.validator import Validator

Losses = dict[str, Tensor]
"""Each term of a loss by name, already weighted. The loop minimises their sum."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings that every method has. Training stops after `patience` epochs without a better validation."""

    epochs: int = 500
    patience: int = 20
    batch_size: int = 100
    learning_rate: float = 1e-4
    momentum: float = 0.9
    weight_decay: float = 0.0
    half_precision: bool = False
    """Multiply in bfloat16 where the hardware does that natively."""


class Method(nn.Module):
    """Subclasses define the graphs that `Pipeline` names as methods of the same names.

    `choices` lists settings that are tried in turn and chosen on validation data, unless the user sets them.
    """

    Settings: ClassVar[type[Schedule]] = Schedule
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {}
    learns_from: ClassVar[tuple[str, ...]] = ("labels",)
    """For a plug-in: `labels`, `captions` or both. The table `METHODS` says it for the others."""

    end_to_end: ClassVar[bool] = False
    """Whether it learns by gradient steps on small batches of `data.images` and `data.texts`, as an encoder can."""

    reads_regions: ClassVar[bool] = False
    """Whether `data.images` has the region scores of the labels' names too, where there are any."""

    chooses_epoch = True
    """Otherwise the last epoch is kept."""

    def __init__(self, data: Any, settings: Any) -> None:
        super().__init__()
        self.data = data
        self.settings = settings
        self.notes: dict[str, Any] = {}  # saved with the settings

    @classmethod
    def choices_for(cls, data: Any, settings: Any) -> dict[str, tuple[Any, ...]]:
        """Return the `choices`, which may depend on the data and on the other settings."""
        return cls.choices

    def losses(self, rows: Tensor) -> Losses:
        """Return the loss on some training rows."""
        raise NotImplementedError

    def batches(self, count: int | None = None) -> tuple[Tensor, ...]:
        """Shuffle the training rows into batches of nearly equal size."""
        count = count or len(self.data)
        return torch.randperm(count).tensor_split(math.ceil(count / self.settings.batch_size))

    def epoch(self) -> Iterator[Losses]:
        """Yield a loss for each step. The optimiser steps between yields."""
        return map(self.losses, self.batches())

    def optimiser(self) -> torch.optim.Optimizer:
        """Return Adam."""
        return torch.optim.AdamW(
            self.parameters(),
            self.settings.learning_rate,
            betas=(self.settings.momentum, 0.999),
            weight_decay=self.settings.weight_decay,
            fused=True,
        )

    @classmethod
    def required_inputs(cls, settings: Any) -> tuple[str, ...]:
        """Name the scorer inputs that must be available before the method is built."""
        return ()

    def examples(self, graph: str, rows: Tensor) -> tuple[Tensor, ...]:
        """Return real inputs of a graph, for exporting it."""
        if graph == "adapt":
            return self.data.texts[rows], self.data.projected_texts[rows]
        vectors = self.data.texts if graph in ("text", "query_state") else self.data.images
        return (vectors[rows],)

    def refine(self, validator: Validator) -> None:
        """After training, choose on validation data any setting that needs no retraining."""

    def config(self) -> PipelineConfig:
        """Say how the graphs are to be used."""
        return PipelineConfig()

    def inherited(self) -> dict[str, Graph]:
        """Return the graphs that are taken over from an earlier model."""
        return {}

    def graphs(self) -> dict[str, Callable[..., Any]]:
        """Return the graphs that this method trains."""
        return {name: getattr(self, name) for name in (*PROJECTOR, *ADAPTER, *SCORER) if hasattr(self, name)}

    def pipeline(self) -> Pipeline:
        """Run the networks as they are now, on NumPy arrays."""
        device = next(iter(self.state_dict().values())).device

        def on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
            @torch.no_grad()
            def run(*arrays: Any) -> tuple[Any, ...]:
                outputs = function(*(torch.tensor(array, device=device) for array in arrays))
                if not isinstance(outputs, tuple):
                    outputs = (outputs,)
                return tuple(output.float().cpu().numpy() for output in outputs)

            return run

        trained = {role: on_arrays(graph) for role, graph in self.graphs().items()}
        return Pipeline(self.inherited() | trained, self.data.carried(self.config()))
