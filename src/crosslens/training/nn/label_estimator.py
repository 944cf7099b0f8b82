"""Estimates an image's or a text's labels from its vector, and from how well it fits each label's name."""

import torch
from torch import Tensor, nn

from crosslens.training.nn.kernel_ridge import KernelRidge
from crosslens.training.nn.layers import unit

_NAME_SHARE = 0.4


class NamedFeatures(nn.Module):
    """Takes rows of a vector and, if the side has them, region scores for the `names`, which are (labels, width)."""

    names: Tensor
    vector_centre: Tensor
    score_centre: Tensor

    def __init__(self, x: Tensor, names: Tensor) -> None:
        super().__init__()
        self.register_buffer("names", names)
        self.register_buffer("vector_centre", self.vectors(x).mean(dim=0))
        self.register_buffer("score_centre", self.name_scores(x).mean(dim=0))

    def vectors(self, x: Tensor) -> Tensor:
        """Return the rows without their region scores."""
        return x[:, : self.names.shape[1]]

    def name_scores(self, x: Tensor) -> Tensor:
        """Return how well each row fits each name: by its regions, or else by its vector."""
        width = self.names.shape[1]
        return x[:, width:] if x.shape[1] > width else x @ self.names.T

    def forward(self, x: Tensor) -> Tensor:
        """Join the two, each centred and at a fixed length."""
        vectors, scores = unit(self.vectors(x) - self.vector_centre), unit(self.name_scores(x) - self.score_centre)
        return torch.cat([(1 - _NAME_SHARE) ** 0.5 * vectors, _NAME_SHARE**0.5 * scores], dim=1)


class CalibratedLabels(nn.Module):
    """Each label's probability, from a kernel ridge estimate and the name's score.

    One logistic model joins the two for all labels, so a label with few examples still gets the worth of its name. It
    is fitted to `held_out`: estimates that were each made without their own fold.
    """

    base_rates: Tensor
    spreads: Tensor
    weights: Tensor

    def __init__(self, x: Tensor, labels: Tensor, names: Tensor, *, ridge: float, folds: Tensor) -> None:
        super().__init__()
        self.features = NamedFeatures(x, names)
        self.register_buffer("base_rates", labels.mean(dim=0))
        self.register_buffer("spreads", self.features.name_scores(x).std(dim=0, correction=0) + 1e-6)
        features, targets = self.features(x), labels - self.base_rates

        def estimator(rows: Tensor | slice) -> KernelRidge:
            return KernelRidge(features[rows], targets[rows], sharpness=1.5, ridge=ridge, interpolates=True)

        self.estimator = estimator(slice(None))
        estimates = torch.zeros_like(targets)
        for fold in folds.unique():
            estimates[folds == fold] = estimator(folds != fold)(features[folds == fold])
        evidence = self._evidence(x, estimates)
        self.register_buffer("weights", _logistic_regression(evidence.flatten(0, 1), labels.flatten()))
        self.held_out = (evidence @ self.weights).sigmoid()

    def _evidence(self, x: Tensor, estimates: Tensor) -> Tensor:
        """Return (row, label, feature)."""
        scores = self.features.name_scores(x)
        z = (scores - self.features.score_centre) / self.spreads
        below_best = (scores - scores.amax(dim=1, keepdim=True)) / self.spreads.mean()
        prior = (self.base_rates + 1e-3).log().expand_as(z)
        return torch.stack([estimates, z, z.relu().square() / 4, below_best, prior, torch.ones_like(z)], dim=2)

    def forward(self, x: Tensor) -> Tensor:
        """Return the probabilities."""
        return (self._evidence(x, self.estimator(self.features(x))) @ self.weights).sigmoid()


def _logistic_regression(x: Tensor, y: Tensor, steps: int = 12) -> Tensor:
    """Fit by Newton's method, with a small ridge."""
    x, y = x.double(), y.double()
    weights, ridge = x.new_zeros(x.shape[1]), 0.05
    for _ in range(steps):
        p = (x @ weights).sigmoid()
        hessian = (x.T * (p * (1 - p))) @ x + ridge * torch.eye(len(weights), device=x.device)
        weights = weights + torch.linalg.solve(hessian, x.T @ (y - p) - ridge * weights)
    return weights.float()
