"""DSCMR: Zhen, Hu, Wang and Peng, Deep Supervised Cross-modal Retrieval, CVPR 2019.

Two towers with a shared last layer give u (images) and v (texts), both (n, 1024), compared by cosine.

    J1 = ‖Pᵀu − y‖ + ‖Pᵀv − y‖                          one linear classifier for both
    J2 = ℓ(u, v) + ℓ(u, u) + ℓ(v, v),  ℓ = mean of softplus(θ) − S θ,  θ = ½ cos
    J3 = ‖u − v‖
    J  = J1 + λ J2 + η J3

The defaults follow the authors' code, except that batches are shuffled, S is 0 or 1, features are
standardised, and validation data picks the epoch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import distance, scale_init, similar, tower, unit


class Dscmr(Method):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """The three weights are 1, λ and η. The three switches give the paper's form instead of the code's."""

        momentum: float = 0.5
        half_precision: bool = True
        label_weight: float = 1.0
        common_weight: float = 1e-3
        invariance_weight: float = 0.1
        frobenius: bool = False
        closed_form: bool = False
        shared_relu: bool = False
        hidden: int = 2048
        width: int = 1024

    end_to_end = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.image_tower = tower(data.images, settings.hidden, last=nn.ReLU())
        self.text_tower = tower(data.texts, settings.hidden, last=nn.ReLU())
        self.shared = nn.Sequential(
            scale_init(nn.Linear(settings.hidden, settings.width)), nn.ReLU() if settings.shared_relu else nn.Identity()
        )
        self.classifier = nn.Linear(settings.width, data.labels.shape[1])

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return unit(self.shared(self.image_tower(x)))

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return unit(self.shared(self.text_tower(x)))

    def losses(self, rows: Tensor) -> Losses:
        """Return J1, λ J2 and η J3."""
        settings = self.settings
        y = self.data.labels[rows]
        hidden = torch.cat([self.image_tower(self.data.images[rows]), self.text_tower(self.data.texts[rows])])
        both = self.shared(hidden).float()
        predicted = both @ least_squares(both, y.repeat(2, 1)) if settings.closed_form else self.classifier(both)
        u, v = both.chunk(2)
        j1, j2, j3 = dscmr_losses(u, v, predicted.chunk(2), y, frobenius=settings.frobenius).values()
        return {
            "J1": settings.label_weight * j1,
            "J2": settings.common_weight * j2,
            "J3": settings.invariance_weight * j3,
        }


def dscmr_losses(u: Tensor, v: Tensor, predicted: Sequence[Tensor], y: Tensor, *, frobenius: bool = False) -> Losses:
    """Return J1, J2 and J3, unweighted. `predicted` has the classifier's outputs for u and for v."""
    same = similar(y, y)
    return {
        "J1": torch.stack([distance(side - y, frobenius=frobenius) for side in predicted]).sum(),
        "J2": _likelihood(u, v, same) + _likelihood(u, u, same) + _likelihood(v, v, same),
        "J3": distance(u - v, frobenius=frobenius),
    }


def _likelihood(a: Tensor, b: Tensor, same: Tensor) -> Tensor:
    theta = (unit(a) @ unit(b).T).float() / 2
    return (functional.softplus(theta) - same * theta).mean()


@torch.no_grad()
def least_squares(x: Tensor, y: Tensor, ridge: float = 1.0) -> Tensor:
    """Return P = (UUᵀ + VVᵀ + εI)⁻¹ (U + V) Yᵀ. The paper's own formula is singular on a batch, and predicts 2Y."""
    x = x.double()
    dual = torch.linalg.solve(x @ x.T + ridge * torch.eye(len(x), device=x.device), y.double())
    return torch.as_tensor(x.T @ dual, dtype=torch.float32)
