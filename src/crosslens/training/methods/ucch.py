"""UCCH: Hu, Zhu, Lin, Peng, Zhao and Peng, Unsupervised Contrastive Cross-modal Hashing, IEEE TPAMI 2023.

The outputs h are scaled to length one. A memory has a running mean of each pair's two outputs, whose signs b are keys.

    L_c = −log softmax_j(h · b_j / τ√k) at h's own pair, for each side
    L_r = −s_ii + log Σ_j exp(s′_ij) + m, in each direction, where s′ is s less ξ for the pairs that are m below s_ii
    L   = α L_c + (1 − α) L_r

The formulas follow the authors' code. The first epoch's keys are the batch's own. Later, up to 4,096 keys are drawn for
a whole batch and not for each item.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses
from crosslens.training.methods.hashing import Hashing, sign
from crosslens.training.nn.layers import unit

_KEYS = 4096


def contrastive_hashing_loss(h: Tensor, keys: Tensor, *, temperature: float) -> Tensor:
    """Return L_c for one side. The first `keys` are those of its own rows."""
    logits = (h @ keys.T).float() / (temperature * h.shape[1] ** 0.5)
    return functional.cross_entropy(logits, torch.arange(len(h), device=h.device))


def ranking_loss(scores: Tensor, *, margin: float, shift: float) -> Tensor:
    """Return L_r in the direction in which rows are queries."""
    own = scores.diag()
    shifted = scores - shift * (scores < own[:, None] - margin)
    return (shifted.logsumexp(dim=1) - own + margin).mean()


class Ucch(Hashing):
    """Needs pairs, and reads no labels."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Hashing.Settings):
        """`shift` is ξ, and `memory_momentum` the share of the memory that a step keeps."""

        batch_size: int = 256
        alpha: float = 0.9
        temperature: float = 0.9
        margin: float = 0.2
        shift: float = 1.0
        memory_momentum: float = 0.4

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.memory = nn.Buffer(torch.zeros(len(data), settings.bits))
        self.is_filled = nn.Buffer(torch.tensor(False))

    def steps(self) -> Iterator[Losses]:
        """Take an epoch's steps, which fill the memory."""
        yield from super().steps()
        self.is_filled.fill_(True)

    def losses(self, rows: Tensor) -> Losses:
        """Return α L_c and (1 − α) L_r, and update the memory."""
        settings = self.settings
        f, g = unit(self.image(self.data.images[rows]).float()), unit(self.text(self.data.texts[rows]).float())
        fused = unit(f + g).detach()
        keys = sign(fused)
        if self.is_filled:
            drawn = torch.randperm(len(self.memory))[:_KEYS]
            keys = sign(self.memory[torch.cat([rows, drawn[~torch.isin(drawn, rows)]])])
        self.memory[rows] = unit(torch.lerp(fused, self.memory[rows], settings.memory_momentum))
        to_keys = [contrastive_hashing_loss(side, keys, temperature=settings.temperature) for side in (f, g)]
        scores = (f @ g.T).float()
        ranking = [ranking_loss(one, margin=settings.margin, shift=settings.shift) for one in (scores, scores.T)]
        return {
            "L_c": settings.alpha * torch.stack(to_keys).sum(),
            "L_r": (1 - settings.alpha) * torch.stack(ranking).sum(),
        }
