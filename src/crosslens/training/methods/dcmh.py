"""DCMH's pairwise loss: Jiang and Li, Deep Cross-Modal Hashing, CVPR 2017.

    J = Σ_ij [softplus(θ_ij) − S_ij θ_ij] + γ (‖B − F‖² + ‖B − G‖²) + η (‖Fᵀ1‖² + ‖Gᵀ1‖²),   θ_ij = 8 F_i · G_j / k

with B = sign(F + G), divided by the number of pairs. Unlike the paper, both networks train together, on the
pairs within a batch, and γ and η are small: at 1 they overwhelm the likelihood of a batch's few pairs.
θ is the paper's ½ F · G at 16 bits; left unscaled, longer codes saturate it and collapse.
"""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from crosslens.training.method import Losses
from crosslens.training.methods.hashing import Hashing, sign
from crosslens.training.nn.layers import similar


class Dcmh(Hashing):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Hashing.Settings):
        """The weights of the quantisation and bit-balance terms."""

        gamma: float = 0.02
        eta: float = 1e-3

    def losses(self, rows: Tensor) -> Losses:
        """Return the three terms."""
        f = self.image(self.data.images[rows]).float()
        g = self.text(self.data.texts[rows]).float()
        return dcmh_losses(f, g, self.data.labels[rows], gamma=self.settings.gamma, eta=self.settings.eta)


def pairwise_likelihood(a: Tensor, b: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of softplus(θ) − S θ, for outputs shaped (n, bits)."""
    theta = (a @ b.T).float() * 8 / a.shape[1]
    return (functional.softplus(theta) - similar(labels, labels) * theta).mean()


def dcmh_losses(f: Tensor, g: Tensor, labels: Tensor, *, gamma: float, eta: float) -> Losses:
    """Return the three terms, for a batch's image outputs f and text outputs g."""
    codes, pair_count = sign(f + g), len(f) ** 2
    return {
        "pairs": pairwise_likelihood(f, g, labels),
        "quantisation": gamma * ((codes - f).square() + (codes - g).square()).sum() / pair_count,
        "balance": eta * (f.sum(dim=0).square() + g.sum(dim=0).square()).sum() / pair_count,
    }
