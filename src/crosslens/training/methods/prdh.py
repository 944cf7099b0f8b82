"""PRDH: Yang et al., Pairwise Relationship Guided Deep Hashing for Cross-Modal Retrieval, AAAI 2017.

DCMH's loss, as `dcmh.py` scales it, with two more terms:

    intra-modal    the same pairwise likelihood among images, and among texts
    decorrelation  λ × the mean square of the covariances between different bits, for each side

They are reconstructed from the method's description.
"""

from dataclasses import dataclass

from torch import Tensor

from crosslens.training.method import Losses
from crosslens.training.methods.dcmh import Dcmh, dcmh_losses, pairwise_likelihood


def decorrelation_loss(outputs: Tensor) -> Tensor:
    """Return that mean square, for outputs shaped (n, bits)."""
    centred = outputs - outputs.mean(dim=0)
    covariances = (centred.T @ centred).float() / len(outputs)
    return (covariances - covariances.diag().diag()).square().mean()


class Prdh(Dcmh):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Dcmh.Settings):
        """`decorrelation` is λ."""

        decorrelation: float = 0.1

    def losses(self, rows: Tensor) -> Losses:
        """Return DCMH's three terms, and these two."""
        settings, labels = self.settings, self.data.labels[rows]
        f, g = self.image(self.data.images[rows]).float(), self.text(self.data.texts[rows]).float()
        return dcmh_losses(f, g, labels, gamma=settings.gamma, eta=settings.eta) | {
            "intra-modal": pairwise_likelihood(f, f, labels) + pairwise_likelihood(g, g, labels),
            "decorrelation": settings.decorrelation * (decorrelation_loss(f) + decorrelation_loss(g)),
        }
