"""How a collection's pictures and regions vary, so that a few examples can be told from what is usual."""

import math
from typing import NamedTuple

import numpy as np

from crosslens.encoders.base import Encoder
from crosslens.index.fits import Fits
from crosslens.index.flat import spread_keys
from crosslens.index.snapshot import Snapshot, cache_of
from crosslens.records import Floats

# Chosen by benchmarks/concepts.py. A ridge is in mean eigenvalues.
WHOLE_RIDGE = 8.0
REGION_RIDGE = 1.5
WORD_SHARE = 0.45

_SAMPLE = 2048
_PICTURES_WITH_REGIONS = 128
_REFIT_GROWTH = 1.25
_LEAST_VARIANCE = 1e-5


class Whitener(NamedTuple):
    """`precision` is (C + λ P⁻¹)⁻¹, for the covariance C, and a prior P over the directions that concepts have."""

    mean: Floats
    precision: Floats


class Whitening(NamedTuple):
    """For whole pictures and, if the space has them, for regions."""

    wholes: Whitener
    regions: Whitener | None


def whitening_of(snapshot: Snapshot, encoder: Encoder) -> Whitening:
    """Measure a collection, unless that was done since it last grew, or was renewed, by a quarter."""
    counts = [int(np.count_nonzero(snapshot.images.live)), len(snapshot.present)]
    if snapshot.regions:
        counts.append(int(np.count_nonzero(snapshot.regions.live)))
    name = "-".join(str(int(math.log(count + 1, _REFIT_GROWTH))) for count in counts)
    folder = cache_of(snapshot.store, snapshot.space) / "whitening"
    arrays = Fits(snapshot.store).get(folder, name, lambda: _measure(snapshot, encoder))
    regions = Whitener(arrays["region_mean"], arrays["region_precision"]) if "region_mean" in arrays else None
    return Whitening(Whitener(arrays["mean"], arrays["precision"]), regions)


def _measure(snapshot: Snapshot, encoder: Encoder) -> dict[str, Floats]:
    wholes = snapshot.images.rows(snapshot.images.spread_keys(_SAMPLE))
    penalty = _penalty(encoder, wholes.shape[1])
    arrays = {"mean": wholes.mean(axis=0), "precision": _precision(_covariance(wholes), WHOLE_RIDGE, penalty)}
    regions, basis = snapshot.regions, encoder.region_basis
    if regions and regions.live.any() and basis is not None:
        contexts = regions.contexts(spread_keys(regions.live, _SAMPLE))
        deviations = regions.deviations(spread_keys(regions.live, _PICTURES_WITH_REGIONS), basis.shape[1])
        covariance = _covariance(contexts) + basis @ _covariance(deviations.reshape(-1, basis.shape[1])) @ basis.T
        arrays["region_mean"] = contexts.mean(axis=0)
        arrays["region_precision"] = _precision(covariance, REGION_RIDGE, penalty)
    return arrays


def _covariance(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=0)
    return np.asarray(centred.T @ centred / len(rows))


def _penalty(encoder: Encoder, width: int) -> Floats:
    """Return P⁻¹. What people label is more likely to lie in the directions that everyday words differ in."""
    identity = np.eye(width, dtype=np.float32)
    if not encoder.spec.aligned:
        return identity
    words = encoder.calibration.words
    of_words = words.T @ words * (width / np.square(words).sum())
    return np.linalg.inv((1 - WORD_SHARE) * identity + WORD_SHARE * of_words).astype(np.float32)


def _precision(covariance: Floats, ridge: float, penalty: Floats) -> Floats:
    mean_eigenvalue = max(float(np.trace(covariance)) / len(covariance), _LEAST_VARIANCE)
    return np.linalg.inv(covariance + ridge * mean_eigenvalue * penalty).astype(np.float32)
