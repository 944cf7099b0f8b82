"""How well pictures' regions show some words, which a projector can take beside the whole picture's vector."""

from collections.abc import Sequence

import numpy as np

from crosslens.encoders.base import Encoder
from crosslens.errors import ModelError
from crosslens.index.regions import POOLED_REGIONS, region_rows
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers
from crosslens.regions import Regions, decoded
from crosslens.search.visual import REGION_BONUS
from crosslens.store.vectors import Pictures

_PICTURES_AT_ONCE = 128


class RegionScorer:
    """Scores are in spreads, shaped (picture, word). With `keep`, the words' vectors are stored."""

    def __init__(self, snapshot: Snapshot, encoder: Encoder, words: Sequence[str], *, keep: bool = False) -> None:
        if encoder.region_basis is None:
            raise ModelError("This model reads regions, which the encoder does not give. Train it again.")
        self._vectors = snapshot.vectors
        self._basis = encoder.region_basis
        calibration = encoder.calibration
        vectors = snapshot.vectors.of_words(words, encoder.encode_texts, keep=keep)
        self._words = (vectors - calibration.centre).T / np.float32(calibration.spread)
        self._coordinates = self._basis.T @ self._words

    def of_stored(self, table: Pictures, keys: Integers, wholes: Floats) -> Floats:
        """Score some of a table's pictures, given their vectors."""
        scores = np.empty((len(keys), self._words.shape[1]), np.float32)
        for start in range(0, len(keys), _PICTURES_AT_ONCE):
            block = slice(start, start + _PICTURES_AT_ONCE)
            scores[block] = self.of(self._vectors.regions_of(table, keys[block]), wholes[block])
        return scores

    def of(self, regions: Regions | None, wholes: Floats) -> Floats:
        """Score any pictures. One that has no regions scores by its whole vector."""
        scores: Floats = wholes @ self._words + np.float32(REGION_BONUS)
        if regions is None:
            return scores
        rows = region_rows(regions, wholes)
        deviations = decoded(rows["deviations"], rows["steps"], self._basis.shape[1])
        by_region = (deviations.reshape(-1, deviations.shape[2]) @ self._coordinates).reshape(*deviations.shape[:2], -1)
        best = np.partition(by_region, -POOLED_REGIONS, axis=1)[:, -POOLED_REGIONS:].mean(axis=1)
        return np.where(regions.means.any(axis=1, keepdims=True), rows["context"] @ self._words + best, scores)
