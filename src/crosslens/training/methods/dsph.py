"""DSPH: Huo et al., Deep Semantic-Aware Proxy Hashing for Multi-Label Cross-Modal Retrieval, IEEE TCSVT 2024.

Each label has a learned proxy. For each side's outputs x, with cosines throughout:

    proxies  mean of 1 − cos(x, p) over x's labels, plus mean of [cos(x, p) − ζ]₊ over the others
    pairs    α × mean of [cos(x, x′) − ζ]₊ over pairs that have several labels each and share none,
             for images with images, texts with texts, and images with texts

The formulas follow the authors' code. That looks ζ up in a table of code distances; here validation data chooses it.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses
from crosslens.training.methods.hashing import Hashing
from crosslens.training.nn.layers import similar, unit


def _mean_where(values: Tensor, flags: Tensor) -> Tensor:
    return (values * flags).sum() / flags.sum().clamp(min=1)


def dsph_losses(f: Tensor, g: Tensor, proxies: Tensor, labels: Tensor, *, threshold: float, alpha: float) -> Losses:
    """Return the two terms, for a batch's image outputs f and text outputs g."""
    f, g = unit(f), unit(g)
    cosines = [(side @ unit(proxies).T).float() for side in (f, g)]
    to_proxies = [_mean_where(1 - one, labels) + _mean_where((one - threshold).relu(), 1 - labels) for one in cosines]
    has_several = (labels.sum(dim=1) > 1).float()
    unrelated = (1 - similar(labels, labels)) * has_several * has_several[:, None]
    to_pairs = [_mean_where(((a @ b.T).float() - threshold).relu(), unrelated) for a, b in ((f, f), (g, g), (f, g))]
    return {"proxies": torch.stack(to_proxies).sum(), "pairs": alpha * torch.stack(to_pairs).sum()}


class Dsph(Hashing):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Hashing.Settings):
        """`threshold` is ζ."""

        threshold: float = 0.0
        alpha: float = 0.8

    choices: ClassVar = {"threshold": (0.0, 0.2)}

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.proxies = nn.Parameter(nn.init.kaiming_normal_(torch.empty(data.labels.shape[1], settings.bits)))

    def losses(self, rows: Tensor) -> Losses:
        """Return the two terms."""
        f, g = self.image(self.data.images[rows]).float(), self.text(self.data.texts[rows]).float()
        threshold, alpha = self.settings.threshold, self.settings.alpha
        return dsph_losses(f, g, self.proxies, self.data.labels[rows], threshold=threshold, alpha=alpha)
