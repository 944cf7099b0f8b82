"""DCMH's pairwise loss: Jiang and Li, Deep Cross-Modal Hashing, CVPR 2017.

    J = Σ_ij [softplus(θ_ij) − S_ij θ_ij] + γ ‖B − F‖² + η ‖Fᵀ1‖²,   θ_ij = ½ F_i · G_j

with the same terms for G. Each batch is compared with the other side's whole table, and J is divided by
the number of those pairs.
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from crosslens.training.hashing import Alternating, Hashing
from crosslens.training.method import Losses
from crosslens.training.pairs import similar


class Dcmh(Alternating):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Hashing.Settings):
        """The weights of the quantisation and bit-balance terms."""

        gamma: float = 1.0
        eta: float = 1.0

    def losses(self, rows: Tensor) -> Losses:
        """Return the three terms for the side in training."""
        side = self.training_side
        own = self.outputs(side, rows)
        theta = own @ self.tables["text" if side == "image" else "image"].T / 2
        likelihood = functional.softplus(theta) - similar(self.data.labels[rows], self.data.labels) * theta
        column_sums = self.tables[side].sum(dim=0) + (own - own.detach()).sum(dim=0)
        return {
            "pairs": likelihood.mean(),
            "quantisation": self.settings.gamma * (self.codes[rows] - own).square().sum() / theta.numel(),
            "balance": self.settings.eta * column_sums.square().sum() / theta.numel(),
        }
