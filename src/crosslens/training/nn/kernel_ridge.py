"""Kernel ridge regression, which learns label scores from few examples in closed form."""

import torch
from torch import Tensor, nn

from crosslens.training.nn.layers import unit

_LANDMARKS = 2048
_BLOCK = 4096
_SPIKE_SHARPNESS = 40.0
_LEAST_RIDGE = 1e-3


class KernelRidge(nn.Module):
    """Predicts targets from Gaussian similarities to at most 2,048 training rows (the Nyström method).

    If it `interpolates`, the ridge is part of the kernel, as a spike at each training row. Other rows are predicted as
    before, while a training row, or a copy of one, gets its own target back.
    """

    centre: Tensor
    landmarks: Tensor
    weights: Tensor

    def __init__(
        self, x: Tensor, targets: Tensor, *, sharpness: float, ridge: float, interpolates: bool = False
    ) -> None:
        super().__init__()
        self._sharpness = sharpness
        self._spike = ridge if interpolates and len(x) <= _LANDMARKS else 0.0
        ridge = _LEAST_RIDGE if self._spike else ridge
        self.register_buffer("centre", x.mean(dim=0))
        self.register_buffer("landmarks", unit(x[torch.randperm(len(x))[:_LANDMARKS]] - self.centre))
        gram = ridge * self._kernel(self.landmarks).double() + 1e-5 * torch.eye(len(self.landmarks), device=x.device)
        moments = gram.new_zeros(len(gram), targets.shape[1])
        for rows, row_targets in zip(x.split(_BLOCK), targets.split(_BLOCK), strict=True):
            features = self._kernel(unit(rows - self.centre)).double()
            gram = gram + features.T @ features
            moments = moments + features.T @ row_targets.double()
        self.register_buffer("weights", torch.linalg.solve(gram, moments).float())

    def _kernel(self, directions: Tensor) -> Tensor:
        distances = directions @ self.landmarks.T - 1
        kernel = torch.exp(self._sharpness * distances)
        return kernel + self._spike * torch.exp(_SPIKE_SHARPNESS * distances) if self._spike else kernel

    def forward(self, x: Tensor) -> Tensor:
        """Predict."""
        return self._kernel(unit(x - self.centre)) @ self.weights
