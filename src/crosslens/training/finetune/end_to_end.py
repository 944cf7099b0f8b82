"""Lets an unchanged method train an encoder: the tables of vectors that it reads are swapped for live ones."""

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

_UNTRAINED_RATE, _UNTRAINED_EPOCHS, _PATIENCE = 1e-3, 40, 10


@dataclass
class LiveTable:
    """Encodes training rows as they are asked for. `places` finds them among the rows of `blocks` and `frozen`."""

    blocks: LastBlocks
    places: Callable[[Tensor], Tensor]
    frozen: Tensor
    patch_share: float
    pretrained: bool
    drifts: list[Tensor] = field(default_factory=list)
    """How far the vectors given out since the last step are from the frozen ones."""

    def __getitem__(self, rows: Tensor) -> Tensor:
        vectors = self.blocks.run(places := self.places(rows.cpu()), self.patch_share)
        if self.pretrained:
            self.drifts.append((vectors - self.frozen[places]).square().sum(dim=1).mean())
        return vectors


class _LivePairs:
    """Stands in for `Pairs`."""

    def __init__(self, frozen: Pairs, live: dict[Side, LiveTable]) -> None:
        self.labels, self.images, self.texts = (
            frozen.labels,
            live.get("image", frozen.images),
            live.get("text", frozen.texts),
        )
        self.one_caption = live["text"].__getitem__ if "text" in live else frozen.one_caption

    def __len__(self) -> int:
        return len(self.labels)


class EndToEnd(Method):
    """A fitted method with the blocks below it.

    Pretrained blocks take a few epochs at a falling rate, since a small validation set cannot tell such epochs
    apart. A sentence CNN alone trains until validation stops improving.
    """

    def __init__(self, method: Method, live: dict[Side, LiveTable], plan: Finetuning) -> None:
        epochs = plan.encoder_epochs if plan.finetune else _UNTRAINED_EPOCHS
        super().__init__(method.data, replace(method.settings, epochs=epochs, patience=_PATIENCE, half_precision=True))
        method.data = _LivePairs(method.data, live)
        method.settings = replace(method.settings, batch_size=plan.encoder_batch, epochs=epochs)
        self.method, self._plan, self._live, self.chooses_epoch = method, plan, list(live.values()), not plan.finetune
        self.tuned = nn.ParameterList(one for table in self._live for one in table.blocks.parameters.values())

    def optimiser(self) -> torch.optim.Optimizer:
        """Return the method's own optimiser, with a group for each side."""
        self._optimiser = self.method.optimiser()
        for table in self._live:
            rate = self._plan.encoder_rate if table.pretrained else _UNTRAINED_RATE
            self._optimiser.add_param_group(
                {"params": list(table.blocks.parameters.values()), "lr": rate, "weight_decay": 0.0}
            )
        return self._optimiser

    def epoch(self) -> Iterator[Losses]:
        """Add the drift to each of the method's losses, then lower the rate."""
        for losses in self.method.epoch():
            drifts = [drift for table in self._live for drift in table.drifts]
            for table in self._live:
                table.drifts.clear()
            yield losses | ({"drift": self._plan.drift * torch.stack(drifts).sum()} if drifts else {})
        for table, group in zip(self._live, self._optimiser.param_groups[-len(self._live) :], strict=True):
            group["lr"] -= table.pretrained * self._plan.encoder_rate / self.settings.epochs

    def pipeline(self) -> Pipeline:
        """Return the method's pipeline, which takes the tuned vectors."""
        return self.method.pipeline()
