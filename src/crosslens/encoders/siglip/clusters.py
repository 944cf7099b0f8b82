"""Which patches make up a region. The same code runs on NumPy's arrays and on PyTorch's."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from crosslens.records import Floats

REGIONS = 64
_SMOOTHING = 0.3  # the share of a token that comes from the mean of its 3×3 neighbourhood


def region_count(patches_per_row: int) -> int:
    """Return how many regions a picture has."""
    return min(REGIONS, patches_per_row**2)


def smoothing(patches_per_row: int) -> Floats:
    """Return the matrix that mixes each token with its neighbours."""
    rows, columns = np.divmod(np.arange(patches_per_row**2), patches_per_row)
    adjacent = (abs(rows[:, None] - rows) <= 1) & (abs(columns[:, None] - columns) <= 1)
    around = adjacent / adjacent.sum(axis=1, keepdims=True)
    return np.asarray((1 - _SMOOTHING) * np.eye(len(rows)) + _SMOOTHING * around, np.float32)


def farthest_point_clusters(distances: Any, count: int, xp: ModuleType = np) -> Any:
    """Return each point's cluster, given `distances` shaped (batch, point, point). No cluster is empty.

    Each seed is the point farthest from those before it (Gonzalez 1985). So a small thing that is unlike the rest gets
    a cluster of its own, and the first clusters are the most distinct ones. `xp` is the arrays' library.
    """
    rows, points = (xp.arange(size, device=distances.device) for size in distances.shape[:2])
    nearest = xp.full_like(distances[:, 0], math.inf)
    clusters = xp.zeros_like(nearest, dtype=xp.uint8)
    seeds = distances.sum(axis=2).argmin(axis=1)
    for cluster in range(count):
        # A seed is not chosen or moved again, even among equal points.
        to_seed = xp.where(points == seeds[:, None], -math.inf, distances[rows, seeds])
        clusters = xp.where(to_seed < nearest, cluster, clusters)
        nearest = xp.minimum(nearest, to_seed)
        seeds = nearest.argmax(axis=1)
    return clusters


def shares_of(clusters: Any, count: int, xp: ModuleType = np) -> Any:
    """Return (batch, cluster, point): the weights that average each cluster's points."""
    members = clusters[:, None, :] == xp.arange(count, device=clusters.device)[:, None]
    return xp.asarray(members / members.sum(axis=2, keepdims=True), dtype=xp.float32)
