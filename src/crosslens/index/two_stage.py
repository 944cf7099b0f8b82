"""Large collections: scan one bit for each dimension, then rescore the best from the mapped vectors.

As in RaBitQ (Gao and Long 2024), a code is the signs of the centred, randomly rotated vector, with one scale.
Queries pass through a least-squares decoder in place of the inverse rotation. It drops the directions in
which the collection hardly varies, where a text query has most of its length.
"""

import hashlib
import math
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock

from crosslens.bits import PackedBits, pack
from crosslens.index.codes import QuantisedQuery, inner_products
from crosslens.index.flat import FlatIndex, best, best_allowed, spread_keys
from crosslens.index.mirror import Arrays, Mirror
from crosslens.index.rows import Rows
from crosslens.index.tiles import LANES
from crosslens.records import Floats, Integers, Mask

TWO_STAGES_FROM = 30_000
_FIT_ON = 16_384
_REFIT_GROWTH = 4
_QUERY_BITS = 2
_FIRST_FEW = 10
_WIDENING = 6
_TYPICAL_SCALE = 1024


def vector_index(place: Mirror, vectors: Rows, live: Mask) -> FlatIndex:
    """Return the kind of index that suits the collection's size. `place` is the vectors' own mirror."""
    large = np.count_nonzero(live) >= TWO_STAGES_FROM
    return TwoStageIndex(place.child("signs"), vectors, live) if large else FlatIndex(vectors, live)


class TwoStageIndex(FlatIndex):
    """Scores come from the rows. Only the choice of candidates comes from the codes."""

    is_exact = False

    def __init__(self, place: Mirror, vectors: Rows, live: Mask) -> None:
        super().__init__(vectors, live)
        place.folder.mkdir(exist_ok=True)
        with FileLock(place.folder / "lock"):
            size = _fitted_size(int(np.count_nonzero(live)))
            self._fit = place.fits.get(place.folder, f"first-{size}", partial(self._new_fit, size))
            codes = place.child(hashlib.sha256(self._fit["centre"].tobytes()).hexdigest()[:12])
            for old in set(filter(Path.is_dir, place.folder.iterdir())) - {codes.folder}:
                shutil.rmtree(old, ignore_errors=True)
            columns, _ = codes.open(self._encode)
        self._tiles, self._scales = columns["codes"], columns["scales"].ravel()

    def _new_fit(self, size: int) -> Arrays:
        """It is of the first `size` rows alone, so that it does not depend on when it is made."""
        sample = self.rows(spread_keys(self.live & (np.cumsum(self.live) <= size), _FIT_ON))
        centre, bits = sample.mean(axis=0), -(-sample.shape[1] // 64) * 64
        rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((bits, len(centre))))[0].T.astype(np.float32)
        signs, scales = _signs_and_scales((sample - centre) @ rotation)
        coded = np.where(signs, scales[:, None], -scales[:, None]) / scales.mean().clip(1e-12)
        decoder = np.linalg.solve(coded.T @ coded + 0.05 * len(coded) * np.eye(bits), coded.T @ (sample - centre))
        scale = scales.mean().clip(1e-12)
        return {"centre": centre, "rotation": rotation, "decoder": decoder.astype(np.float32), "scale": scale}

    def _encode(self, keys: Integers) -> Arrays:
        signs, scales = _signs_and_scales((self.vectors[keys] - self._fit["centre"]) @ self._fit["rotation"])
        return {
            "codes": pack(signs),
            "scales": (_TYPICAL_SCALE * scales / self._fit["scale"]).clip(0, 65535).astype(np.uint16),
        }

    def codes_and_radii(self, keys: Integers) -> tuple[PackedBits, Floats]:
        """Return some keys' codes, shaped (key, word), and about how far their vectors are from the centre."""
        codes = self._tiles[keys // LANES, :, keys % LANES]
        # A scale is a squared length over a sum of sizes, and rotated coordinates are normal.
        per_scale = math.sqrt(2 / math.pi * 64 * codes.shape[1]) * self._fit["scale"] / _TYPICAL_SCALE
        return np.ascontiguousarray(codes), (self._scales[keys] * per_scale).astype(np.float32)

    def _scan(self, query: Floats) -> Floats:
        decoded = QuantisedQuery.of(np.vecdot(self._fit["decoder"], query) / _TYPICAL_SCALE, _QUERY_BITS)
        estimates = inner_products(self._tiles, decoded, self._scales)[: len(self.live)]
        estimates += self._fit["centre"] @ query
        return estimates

    def shortlist(self, query: Floats, count: int, allowed: Mask) -> Integers:
        """Return the best allowed keys."""
        coarseness = max(1, 12 / self._tiles.shape[1]) ** 0.5  # short codes err more
        return rescored(partial(self.estimates, query), partial(self.scores, query), count, allowed, coarseness)


def _fitted_size(count: int) -> int:
    size = TWO_STAGES_FROM
    while size * _REFIT_GROWTH <= count:
        size *= _REFIT_GROWTH
    return size


def rescored(
    estimate: Callable[[], Floats],
    score: Callable[[Integers], Floats],
    count: int,
    allowed: Mask,
    coarseness: float = 1,
) -> Integers:
    """Return the best allowed keys by `score`, among those that `estimate` puts first.

    A narrow filter is simply scored in full. Where many estimates lie within their error of the first few scores, as
    those of near-duplicates do, more keys are scored.
    """
    size = int(np.count_nonzero(allowed))
    depth = round(max(3 * count, 1.5 * math.sqrt(size)) * coarseness)
    if size <= 4 * depth:
        keys = np.flatnonzero(allowed)
        return keys[best(score(keys), count)]
    estimates = estimate()
    candidates = best_allowed(estimates, _WIDENING * depth, allowed)
    keys = np.sort(candidates[:depth])
    scores = score(keys)
    errors = scores - estimates[keys]
    bar = scores[best(scores, _FIRST_FEW)[-1]] - errors.mean() - 3.5 * errors.std()
    doubtful = np.sort(candidates[depth:][estimates[candidates[depth:]] >= bar])
    keys, scores = np.concatenate([keys, doubtful]), np.concatenate([scores, score(doubtful)])
    return keys[best(scores, count)]


def _signs_and_scales(rotated: Floats) -> tuple[Mask, Floats]:
    return rotated > 0, np.vecdot(rotated, rotated) / np.abs(rotated).sum(axis=1).clip(1e-12)
