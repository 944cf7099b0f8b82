"""SePH: Lin, Ding, Hu and Wang, Semantics-Preserving Hashing for Cross-View Retrieval, CVPR 2015.

First the training items get codes H, whose Hamming distances reproduce the cosines of their labels:

    min KL(P ‖ Q) + α × mean of (|H| − 1)²,   P_ij ∝ cos(y_i, y_j),   Q_ij ∝ 1 / (1 + ‖H_i − H_j‖² / 4),   i ≠ j

Then a kernel logistic regression for each side predicts each bit. Its outputs are log odds, so `--gallery fused` is the
paper's rule for items that have both sides. It is reconstructed from the method's description, and fits at most 3,000
items, since P has a number for each pair.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.models.pipeline import PipelineConfig
from crosslens.training.data.pairs import Pairs
from crosslens.training.loop import minimise
from crosslens.training.method import Method, Schedule
from crosslens.training.nn.layers import unit

_MOST_ITEMS = 3000
_ANCHORS = 500
_CODE_ITERATIONS = 40
_REGRESSION_ITERATIONS = 100


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    return a.square().sum(dim=1, keepdim=True) + b.square().sum(dim=1) - 2 * a @ b.T


def semantics_loss(codes: Tensor, labels: Tensor) -> Tensor:
    """Return KL(P ‖ Q), less P's entropy, which is constant."""
    affinities = (unit(labels) @ unit(labels).T).fill_diagonal_(0)
    spreads = 1 + _squared_distances(codes, codes).clamp(min=0) / 4
    total = spreads.reciprocal().sum() - len(codes)  # without the diagonal, where each is 1
    return (affinities * spreads.log()).sum() / affinities.sum().clamp(min=1e-9) + total.log()


class KernelLogistic(nn.Module):
    """Log odds from Gaussian similarities to some anchors. The width is their mean squared distance."""

    def __init__(self, x: Tensor, targets: Tensor, *, penalty: float) -> None:
        super().__init__()
        self.anchors = nn.Buffer(x[torch.randperm(len(x))[:_ANCHORS]])
        self.width = nn.Buffer(_squared_distances(self.anchors, self.anchors).mean().clamp(min=1e-12))
        # In these coordinates the penalty wᵀKw is a plain sum of squares, on which L-BFGS converges far sooner.
        eigenvalues, eigenvectors = torch.linalg.eigh(self._kernel(self.anchors).double())
        self.basis = nn.Buffer((eigenvectors / eigenvalues.clamp(min=1e-3).sqrt()).float())
        self.weights = nn.Parameter(x.new_zeros(len(self.anchors), targets.shape[1]))
        features = self._kernel(x) @ self.basis

        def parts() -> list[Tensor]:
            loss = functional.binary_cross_entropy_with_logits(features @ self.weights, targets, reduction="sum")
            return [loss + penalty * self.weights.square().sum()]

        minimise(self, parts, _REGRESSION_ITERATIONS)

    def _kernel(self, x: Tensor) -> Tensor:
        return torch.exp(-_squared_distances(x, self.anchors) / self.width)

    def forward(self, x: Tensor) -> Tensor:
        """Predict."""
        return self._kernel(x) @ (self.basis @ self.weights)


class Seph(Method):
    """Needs labelled pairs. It is solved outright, so there are no epochs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`penalty` is that of the regressions."""

        epochs: int = 0
        bits: int = 64
        alpha: float = 1e-2
        penalty: float = 1e-2

    choices: ClassVar = {"penalty": (1e-2, 0.3)}

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        rows = torch.randperm(len(data))[:_MOST_ITEMS]
        labels = data.labels[rows]
        codes = nn.Parameter(0.01 * torch.randn(len(rows), settings.bits, device=labels.device))

        def parts() -> list[Tensor]:
            return [len(rows) * (semantics_loss(codes, labels) + settings.alpha * (codes.abs() - 1).square().mean())]

        minimise(nn.ParameterList([codes]), parts, _CODE_ITERATIONS)
        bits = (codes.detach() >= 0).float()
        self.image = KernelLogistic(data.images[rows], bits, penalty=settings.penalty)
        self.text = KernelLogistic(data.texts[rows], bits, penalty=settings.penalty)

    def config(self) -> PipelineConfig:
        """Say that the outputs are codes."""
        return PipelineConfig(bits=self.settings.bits)
