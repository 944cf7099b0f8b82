"""An encoder's last blocks, running on activations that were computed once and kept on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crosslens.encoders.pytorch.tower import Cut, Tower
from crosslens.errors import ModelError
from crosslens.files import replacing
from crosslens.ingest.streaming import ahead
from crosslens.progress import Progress
from crosslens.records import Floats
from crosslens.training.loop import device, half_precision
from crosslens.training.nn.layers import unit

_BATCH = 16
_LARGEST = float(np.finfo(np.float16).max)
Inputs = Callable[[list[int]], NDArray[Any]]
"""Gives the tower's inputs for some rows, all of one shape."""


class LastBlocks:
    """Row i is the i-th image or text. Each is 300 kB on disk for the default encoder's images."""

    def __init__(self, tower: Tower, blocks: int, inputs: Inputs, count: int, file: Path, progress: Progress) -> None:
        self._cut = Cut(tower.to(device()), blocks)
        self._inputs = inputs
        self._count = count
        self._example = torch.tensor(inputs([0]), device=device())
        with torch.no_grad(), half_precision():
            first = self._below(self._example)
            error = self._above(first, self._example) - unit(tower(self._example)[:, 0].float())
            if error.norm() > 0.15:
                raise ModelError("This encoder cannot be cut between its blocks. Use --finetune all.")
        if not file.exists() or file.stat().st_size != count * first.nbytes:
            self._store(file, progress)
        self._activations = np.memmap(file, first.cpu().numpy().dtype, "r", shape=(count, *first.shape[1:]))
        self.parameters = {name: one.requires_grad_() for name, one in tower.last_parameters(blocks).items()}

    def _below(self, inputs: Tensor) -> Tensor:
        activations = self._cut.below(inputs)
        return activations.clamp(-_LARGEST, _LARGEST).half() if activations.is_floating_point() else activations

    def _above(self, activations: Tensor, inputs: Tensor) -> Tensor:
        if activations.is_floating_point():
            activations = activations.float()
        return unit(self._cut.above(activations, inputs).float())

    def _store(self, file: Path, progress: Progress) -> None:
        with (
            progress("Encoding up to the trained blocks", self._count) as advance,
            replacing(file) as draft,
            draft.open("wb") as out,
        ):
            for inputs in ahead(self._inputs, range(self._count), _BATCH):
                batch = torch.tensor(inputs, device=device())
                with half_precision():
                    out.write(self._below(batch).cpu().numpy().tobytes())
                advance(len(batch))

    def run(self, rows: Tensor, patch_share: float = 1.0) -> Tensor:
        """Return unit vectors, with gradients."""
        chosen = rows.tolist()
        inputs = self._example.expand(len(rows), *self._example.shape[1:])
        if inputs.ndim == 2:  # tokens, whose padding matters
            inputs = torch.tensor(self._inputs(chosen), device=device())
        activations = torch.tensor(self._activations[chosen], device=device())
        if patch_share < 1 and self._cut.lower and self._cut.tower.takes_any_patches:
            count = activations.shape[1]
            activations = activations[:, torch.randperm(count)[: 1 + int(count * patch_share)]]
        return self._above(activations, inputs)

    @torch.no_grad()
    def vectors(self, rows: NDArray[np.integer[Any]]) -> Floats:
        """Return unit vectors for any number of rows."""
        with half_precision():
            return torch.cat([self.run(batch) for batch in torch.tensor(rows).split(2 * _BATCH)]).cpu().numpy()
