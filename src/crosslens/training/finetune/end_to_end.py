"""Lets an unchanged method train an encoder: the vectors that it reads are computed at each step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from crosslens.encoders.base import Side
from crosslens.models.pipeline import Pipeline
from crosslens.training.data.pairs import Pairs
from crosslens.training.finetune.activations import LastBlocks
from crosslens.training.method import Losses, Method
from crosslens.training.settings import Finetuning

_UNTRAINED_RATE = 1e-3
_UNTRAINED_EPOCHS = 40
_PATIENCE = 10


@dataclass
class LiveVectors:
    """Encodes training rows as they are asked for. `to_rows` maps them to the rows of `blocks` and `frozen`."""

    blocks: LastBlocks
    to_rows: Callable[[Tensor], Tensor]
    frozen: Tensor
    patch_share: float
    pretrained: bool
    drifts: list[Tensor] = field(default_factory=list)
    """How far the vectors given out since the last step are from the frozen ones."""

    def __getitem__(self, rows: Tensor) -> Tensor:
        rows = self.to_rows(rows.cpu())
        vectors = self.blocks.run(rows, self.patch_share)
        if self.pretrained:
            self.drifts.append((vectors - self.frozen[rows]).square().sum(dim=1).mean())
        return vectors


class _LivePairs:
    """Stands in for `Pairs`."""

    def __init__(self, frozen: Pairs, live: dict[Side, LiveVectors]) -> None:
        self.labels = frozen.labels
        self.carried = frozen.carried
        self.images = live.get("image", frozen.images)
        self.texts = live.get("text", frozen.texts)
        self.one_caption = live["text"].__getitem__ if "text" in live else frozen.one_caption

    def __len__(self) -> int:
        return len(self.labels)


class EndToEnd(Method):
    """A fitted method with the blocks below it.

    Pretrained blocks take a few epochs at a falling rate, since a small validation set cannot tell such epochs
    apart. A sentence CNN alone trains until validation stops improving.
    """

    def __init__(self, method: Method, live: dict[Side, LiveVectors], finetuning: Finetuning) -> None:
        epochs = finetuning.encoder_epochs if finetuning.finetune else _UNTRAINED_EPOCHS
        super().__init__(method.data, replace(method.settings, epochs=epochs, patience=_PATIENCE, half_precision=True))
        method.data = _LivePairs(method.data, live)
        method.settings = replace(method.settings, batch_size=finetuning.encoder_batch, epochs=epochs)
        self.method = method
        self.chooses_epoch = not finetuning.finetune
        self._finetuning = finetuning
        self._live = list(live.values())
        self.tuned = nn.ParameterList(weight for vectors in self._live for weight in vectors.blocks.parameters.values())

    def optimiser(self) -> torch.optim.Optimizer:
        """Return the method's own optimiser, with a group for each side."""
        self._optimiser = self.method.optimiser()
        for vectors in self._live:
            rate = self._finetuning.encoder_rate if vectors.pretrained else _UNTRAINED_RATE
            self._optimiser.add_param_group(
                {"params": list(vectors.blocks.parameters.values()), "lr": rate, "weight_decay": 0.0}
            )
        return self._optimiser

    def epoch(self) -> Iterator[Losses]:
        """Add the drift to each of the method's losses, then lower the rate."""
        for losses in self.method.epoch():
            drifts = [drift for vectors in self._live for drift in vectors.drifts]
            for vectors in self._live:
                vectors.drifts.clear()
            if drifts:
                losses = losses | {"drift": self._finetuning.drift * torch.stack(drifts).sum()}
            yield losses
        for vectors, group in zip(self._live, self._optimiser.param_groups[-len(self._live) :], strict=True):
            if vectors.pretrained:
                group["lr"] -= self._finetuning.encoder_rate / self.settings.epochs

    def pipeline(self) -> Pipeline:
        """Return the method's pipeline, which takes the tuned vectors."""
        return self.method.pipeline()
