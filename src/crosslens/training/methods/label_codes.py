"""Ours, for hashing: estimate the labels in closed form, then learn the codes that rank best by Hamming distance.

An estimate joins kernel ridge regression with the score of each label's name, from an image's regions.
One small network turns either side's label estimate into a code. Its loss is mAP itself, made differentiable by
sharing each distance between its two neighbouring radii (after He et al. 2018). Training queries use estimates
made without their own fold, so the codes learn to cope with the errors that new items will have.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import PipelineConfig
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.label_estimator import CalibratedLabels
from crosslens.training.nn.layers import similar

_FOLDS = 5
_GALLERY = 4096
_GAIN = 4.0


def soft_average_precision(queries: Tensor, gallery: Tensor, relevant: Tensor) -> Tensor:
    """Return each query's AP, with each radius's items taken to lie at its middle rank."""
    bits = queries.shape[1]
    distances = (bits - queries @ gallery.T) / 2
    below = distances.detach().floor().clamp(0, bits - 1)
    beyond = distances - below

    def by_radius(weights: Tensor | float) -> Tensor:
        counts = queries.new_zeros(len(queries), bits + 1)
        counts = counts.scatter_add(1, below.long(), weights * (1 - beyond))
        return counts.scatter_add(1, below.long() + 1, weights * beyond)

    hits = by_radius(relevant)
    items = by_radius(1.0)
    precision = (hits.cumsum(dim=1) - hits / 2 + 0.5) / (items.cumsum(dim=1) - items / 2 + 0.5)
    return (hits * precision).sum(dim=1) / relevant.sum(dim=1).clamp(min=1)


class LabelCodes(Method):
    """Needs labelled pairs. Codes come from an item's features alone, as with every method."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`quantisation` pushes the outputs towards ±1."""

        bits: int = 64
        patience: int = 30
        batch_size: int = 128
        learning_rate: float = 4e-3
        hidden: int = 1024
        dropout: float = 0.07
        ridge: float = 0.6
        quantisation: float = 0.05

    reads_regions = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        folds = torch.randperm(len(data), device=data.labels.device) % _FOLDS
        self.estimators = nn.ModuleList()
        self._held_out, self._fitted = [], []
        for x, names in zip((data.images[:], data.texts[:]), data.names, strict=True):
            estimator = CalibratedLabels(x, data.labels, names, ridge=settings.ridge, folds=folds)
            self.estimators.append(estimator)
            self._held_out.append(estimator.held_out)
            self._fitted.append(estimator(x))
        self.coder = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(data.labels.shape[1], settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, settings.bits),
            nn.Tanh(),
        )

    def _code(self, estimates: Tensor) -> Tensor:
        return self.coder(_GAIN * estimates)  # type: ignore[no-any-return]

    def image(self, x: Tensor) -> Tensor:
        """Code images."""
        return self._code(self.estimators[0](x))

    def text(self, x: Tensor) -> Tensor:
        """Code texts."""
        return self._code(self.estimators[1](x))

    def config(self) -> PipelineConfig:
        """Say that the outputs are codes."""
        return PipelineConfig(bits=self.settings.bits)

    def losses(self, rows: Tensor) -> Losses:
        """Return 1 − mAP in each direction, and the quantisation term."""
        others = torch.randperm(len(self.data))[:_GALLERY]
        queries = [self._code(estimates[rows]) for estimates in self._held_out]
        gallery = [self._code(estimates[others]) for estimates in self._fitted]
        # The queries' labels are drawn from their estimates. With the true ones, the coder learns each query by heart.
        relevant = [similar(one[rows].bernoulli(), self.data.labels[others]) for one in self._held_out]
        quantisation_error = torch.stack([(1 - codes.abs()).square().mean() for codes in (*queries, *gallery)]).sum()
        return {
            "image_to_text": 1 - soft_average_precision(queries[0], gallery[1], relevant[0]).mean(),
            "text_to_image": 1 - soft_average_precision(queries[1], gallery[0], relevant[1]).mean(),
            "quantisation": self.settings.quantisation * quantisation_error,
        }
