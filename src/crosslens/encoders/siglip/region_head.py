"""Turns the vision tower's last tokens into regions that can be compared with texts.

The model's own pooling head, run on a single token, gives a vector in the texts' space. Tokens are clustered first, so
that the head runs on a third as many and a region fits its code.
"""

import math

import numpy as np

from crosslens.encoders.runtime import ov, settings_for
from crosslens.encoders.siglip import towers
from crosslens.encoders.siglip.checkpoint import Checkpoint
from crosslens.encoders.siglip.clusters import farthest_point_clusters, region_count, shares_of
from crosslens.records import Floats
from crosslens.regions import Regions

_COORDINATES = 384


class RegionHead:
    """Matrix products run in OpenVINO, since NumPy's would leave BLAS threads spinning against the tower."""

    def __init__(self, checkpoint: Checkpoint, basis: Floats, patches_per_row: int) -> None:
        self._side = patches_per_row
        self._count = region_count(patches_per_row)
        graphs = (
            towers.token_distances(checkpoint, patches_per_row),
            towers.region_head(checkpoint, basis, self._count, patches_per_row),
        )
        self._distances, self._head = (ov.Core().compile_model(one, "CPU", settings_for(bulk=True)) for one in graphs)

    def __call__(self, tokens: Floats) -> Regions:
        """Take tokens shaped (batch, patch, width)."""
        # Inputs are always shared. OpenVINO corrupts memory if a model gets copied inputs after shared ones.
        smoothed, distances = self._distances.create_infer_request().infer(tokens, share_inputs=True).values()
        layouts = farthest_point_clusters(distances, self._count)
        shares = shares_of(layouts, self._count)
        means, deviations = self._head.create_infer_request().infer([smoothed, shares], share_inputs=True).values()
        return Regions.quantised(means, deviations, layouts.reshape(-1, self._side, self._side))


def region_basis(checkpoint: Checkpoint) -> Floats:
    """Return (width, coordinate): orthonormal directions that span where the head's output varies most.

    Stored codes depend on it, so it comes from the weights alone. Of all bases of that span it is the nearest to a
    fixed random matrix, which evens out the coordinates' variances and does not depend on an SVD's choice of signs.
    """
    weight = towers.single_token_attention(checkpoint).weight.astype(np.float64)
    width = len(weight)
    coordinates = min(_COORDINATES, math.ceil(width / 2))
    span = np.linalg.svd(weight)[0][:, :coordinates]
    fixed = np.random.RandomState(0).standard_normal((width, coordinates))  # NumPy never changes this stream
    left, _, right = np.linalg.svd(span.T @ fixed)
    return np.asarray(span @ left @ right, np.float32)
