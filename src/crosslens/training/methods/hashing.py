"""What the supervised hashing methods share: two networks ending in tanh, and the alternating updates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.encoders.base import SIDES, Side
from crosslens.models.pipeline import PipelineConfig
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import tower

_WINDOWS = (5, 10, 15, 30, 50)


def sign(x: Tensor) -> Tensor:
    """Return ±1. Zero counts as positive, so that it is not a third value."""
    return torch.where(x >= 0, 1.0, -1.0)


class TxtNet(nn.Module):
    """SSAH's network for a bag of tags: the bag at six scales, then three layers with response normalisation."""

    def __init__(self, tags: int, bits: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.ones(len(_WINDOWS)))  # one that started negative would never recover
        self.layers = nn.ModuleList([nn.Linear(6 * tags, 4096), nn.Linear(4096, 512), nn.Linear(512, bits)])
        for parameter in self.layers.parameters():
            nn.init.normal_(parameter, std=0.01)

    def forward(self, bag: Tensor) -> Tensor:
        """Return (n, bits)."""
        bag = (bag > 0).to(bag.dtype)
        pooled = (
            self.gains[scale] * functional.avg_pool1d(bag[:, None], window) for scale, window in enumerate(_WINDOWS)
        )
        scales = [functional.interpolate(scale.relu(), bag.shape[1], mode="linear")[:, 0] for scale in pooled]
        x = torch.cat([bag, *scales], dim=1)
        for layer in self.layers[:-1]:
            x = layer(x).relu()
            neighbours = 5 * functional.avg_pool1d(x.square()[:, None], 5, stride=1, padding=2)[:, 0]
            x = x / (2 + 1e-4 * neighbours) ** 0.75
        return torch.tanh(self.layers[-1](x))


class Hashing(Method):
    """The signs of `image` and `text` are the codes. Bags of words go through `TxtNet`."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`sgd` gives the papers' optimiser, whose rate falls geometrically to 1e-6 over `epochs`."""

        bits: int = 64
        batch_size: int = 128
        learning_rate: float = 1e-3
        half_precision: bool = True
        hidden: int = 512
        dropout: float = 0.3
        sgd: bool = False

    end_to_end = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        texts = data.texts
        is_bag = texts.shape[1] >= _WINDOWS[-1] and bool(((texts == 0) | (texts == 1)).all())
        is_bag |= data.dataset.bags

        def dense(features: Tensor) -> nn.Module:
            return tower(features, settings.hidden, settings.bits, last=nn.Tanh(), dropout=settings.dropout)

        self.image = dense(data.images)
        self.text = TxtNet(texts.shape[1], settings.bits) if is_bag else dense(texts)

    def config(self) -> PipelineConfig:
        """Say that the outputs are codes."""
        return PipelineConfig(bits=self.settings.bits)

    def optimiser(self) -> torch.optim.Optimizer:
        """Return Adam, or the papers' SGD."""
        self._sgd = torch.optim.SGD(self.parameters(), self.settings.learning_rate) if self.settings.sgd else None
        return self._sgd or super().optimiser()

    def epoch(self) -> Iterator[Losses]:
        """Take the steps, then lower SGD's rate."""
        yield from self.steps()
        if self._sgd:
            for group in self._sgd.param_groups:
                group["lr"] *= (1e-6 / self.settings.learning_rate) ** (1 / self.settings.epochs)

    def steps(self) -> Iterator[Losses]:
        """Yield a loss for each step."""
        return super().epoch()


class Alternating(Hashing):
    """Trains the image network, then the text network, then the shared codes B, holding the other two fixed.

    The fixed side's outputs are read from a memory bank, into which each step writes the rows that it computed.
    """

    def __init__(self, data: Pairs, settings: Any) -> None:
        super().__init__(data, settings)
        with torch.no_grad():
            blocks = torch.arange(len(data)).split(1024)
            outputs = [torch.cat([self._forward(side, rows) for rows in blocks]) for side in SIDES]
        self._memory = nn.Buffer(torch.stack(outputs))
        self.codes: Tensor = nn.Buffer(sign(self._memory.sum(dim=0)))
        self.training_side: Side = "image"

    @property
    def memory(self) -> dict[Side, Tensor]:
        """F and G."""
        return dict(zip(SIDES, self._memory, strict=True))

    def _forward(self, side: Side, rows: Tensor) -> Tensor:
        inputs = (self.data.images if side == "image" else self.data.texts)[rows]
        return getattr(self, side).to(inputs.device)(inputs).float()  # type: ignore[no-any-return]

    def outputs(self, side: Side, rows: Tensor) -> Tensor:
        """Return F or G for some rows, of any shape. Only the side in training carries a gradient."""
        if side != self.training_side:
            return self.memory[side][rows]
        distinct, positions = rows.unique(return_inverse=True)
        fresh = self._forward(side, distinct)
        self.memory[side][distinct] = fresh.detach()
        return fresh[positions]

    def steps(self) -> Iterator[Losses]:
        """Yield the image steps, then the text steps, then update B."""
        for side in self.memory:
            self.training_side = side
            yield from map(self.losses, self.batches())
        self.codes = sign(self.memory["image"] + self.memory["text"])
