"""MRL: Hu, Peng, Zhu, Zhen and Lin, Learning Cross-Modal Retrieval with Noisy Labels, CVPR 2021.

Two MLPs give unit vectors z, and each class has a learned unit centre. p = softmax(z · centres / τ).

    L_r = mean of log(1 − p at z's labels), for each side             robust clustering
    L_c = 2 × mean of −log softmax(z · others / τ) at z's own pair    over a batch's images and texts together
    L   = β L_r + (1 − β) L_c

L_r pulls hardest on the items that already agree with their labels, so wrong labels count for little. The formulas
follow the authors' code. The MLPs are smaller, and the rate does not fall.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import tower, unit


def robust_clustering_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return L_r for one side."""
    return (logits.softmax(dim=1) * (1 - labels)).sum(dim=1).clamp(min=1e-7).log().mean()


def multimodal_contrastive_loss(images: Tensor, texts: Tensor, *, temperature: float) -> Tensor:
    """Return L_c."""
    both = torch.cat([images, texts])
    logits = (both @ both.T / temperature).fill_diagonal_(-torch.inf)
    return 2 * functional.cross_entropy(logits, torch.arange(len(both), device=both.device).roll(len(images)))


class Mrl(Method):
    """Needs labelled pairs, of which many may be wrong."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """The authors take β = 0.7 for a fifth of wrong labels, and 0.4 for three fifths."""

        momentum: float = 0.5
        hidden: int = 1024
        width: int = 512
        beta: float = 0.7
        temperature: float = 1.0

    choices: ClassVar = {"beta": (0.7, 0.4)}
    end_to_end = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.image_tower, self.text_tower = (
            tower(side, settings.hidden, settings.width) for side in (data.images, data.texts)
        )
        self.centres = nn.Parameter(nn.init.orthogonal_(torch.empty(data.labels.shape[1], settings.width)))

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return unit(self.image_tower(x))

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return unit(self.text_tower(x))

    def losses(self, rows: Tensor) -> Losses:
        """Return β L_r and (1 − β) L_c."""
        beta, temperature, labels = self.settings.beta, self.settings.temperature, self.data.labels[rows]
        images, texts = self.image(self.data.images[rows]), self.text(self.data.texts[rows])
        of_images, of_texts = (
            robust_clustering_loss(side @ unit(self.centres).T / temperature, labels) for side in (images, texts)
        )
        return {
            "L_r": beta * (of_images + of_texts),
            "L_c": (1 - beta) * multimodal_contrastive_loss(images, texts, temperature=temperature),
        }
