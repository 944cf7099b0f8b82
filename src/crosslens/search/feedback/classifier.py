"""Fits a linear classifier to a few examples and counter-examples, in closed form.

    w = P Xᵀ (X P Xᵀ + λ I)⁻¹ y

X holds the examples less the collection's mean, P is the collection's regularised precision, and y is 1 or 0. So the
whole collection serves as the negative class, as in exemplar LDA. One w is fitted to whole pictures. Another is fitted
to each example's best regions, which are found again under each new w, as in multiple-instance learning. An example has
no say in the choice of its own regions, or it would keep whichever it started with.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from crosslens.index.regions import POOLED_REGIONS
from crosslens.index.whitening import Whitener, Whitening
from crosslens.records import Floats, Mask

NOISE = 1.5
"""λ, relative to the mean of the diagonal of X P Xᵀ. Chosen by `benchmarks/concepts.py`."""
_ROUNDS = 3


class ExampleRegions(NamedTuple):
    """Region r of example n is `contexts[n] + basis @ deviations[n, r]`."""

    contexts: Floats
    deviations: Floats
    basis: Floats

    def best(self, directions: Floats) -> Floats:
        """Return the mean of each example's best regions, under one direction or under one for each."""
        scores = np.vecdot(self.deviations, (directions @ self.basis)[..., None, :])
        chosen = np.argsort(scores, axis=1)[:, -POOLED_REGIONS:]
        deviations = np.take_along_axis(self.deviations, chosen[..., None], axis=1).mean(axis=1)
        return np.asarray(self.contexts + deviations @ self.basis.T)


@dataclass(frozen=True)
class Examples:
    """One row for each picture. Those that are not `positive` are counter-examples."""

    positive: Mask
    wholes: Floats
    regions: ExampleRegions | None

    def where(self, chosen: Mask) -> Examples:
        """Keep some rows."""
        regions = self.regions
        if regions:
            regions = ExampleRegions(regions.contexts[chosen], regions.deviations[chosen], regions.basis)
        return Examples(self.positive[chosen], self.wholes[chosen], regions)


class Classifier(NamedTuple):
    """The direction for whole pictures, and that for regions."""

    whole: Floats
    region: Floats | None


def fit(examples: Examples, whitening: Whitening, hint: Floats | None) -> Classifier:
    """`hint` is a text's vector, which finds the regions. Without one, the examples find each other's."""
    shares = _ridge_regression(examples.wholes, examples.positive, whitening.wholes)
    whole = shares.sum(axis=0)
    if not (examples.regions and whitening.regions):
        return Classifier(whole, None)
    if hint is not None or np.count_nonzero(examples.positive) == 1:
        regions = examples.regions.best(whole if hint is None else hint)
        return Classifier(whole, _ridge_regression(regions, examples.positive, whitening.regions).sum(axis=0))
    for _ in range(_ROUNDS):
        of_the_others = shares.sum(axis=0) - shares
        shares = _ridge_regression(examples.regions.best(of_the_others), examples.positive, whitening.regions)
    return Classifier(whole, shares.sum(axis=0))


def _ridge_regression(vectors: Floats, positive: Mask, whitener: Whitener) -> Floats:
    """Return each example's share of w."""
    centred = vectors - whitener.mean
    whitened = centred @ whitener.precision
    gram = whitened @ centred.T
    noise = NOISE * float(np.diag(gram).mean()) + 1e-9
    # With counter-examples alone, all that is known is what to move away from.
    targets = positive.astype(np.float32) if positive.any() else np.full(len(positive), -1, np.float32)
    weights = np.linalg.solve(gram + noise * np.eye(len(gram)), targets)
    return np.asarray(weights[:, None] * whitened, np.float32)
