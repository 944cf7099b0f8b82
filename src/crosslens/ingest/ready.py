"""Reads vectors that were encoded elsewhere."""

import itertools
from collections.abc import Sequence

import numpy as np

from crosslens.description import Description
from crosslens.encoders.base import unit
from crosslens.ingest.reading import Reading
from crosslens.locators import VectorRow
from crosslens.records import Asset, Floats, Mask, Skipped, content_hash
from crosslens.sources.vectors import VectorSet
from crosslens.store.captions import text_hash
from crosslens.store.staging import Change
from crosslens.store.vectors import EncodedImage


class VectorReader:
    """Stands in for `FileReader` when a source holds vectors instead of images."""

    batch_size = 512

    def __init__(self, vectors: VectorSet) -> None:
        self._parts = vectors.parts

    def __call__(self, changes: Sequence[Change]) -> list[Reading]:
        """Fetch each change's row."""
        readings = [Reading(change) for change in changes]
        for array, group in itertools.groupby(readings, lambda reading: _row_of(reading).array):
            batch, part = list(group), self._parts[array]
            rows = [_row_of(reading).row for reading in batch]
            for reading, vector, is_sound in zip(batch, *_units(part.images[rows]), strict=True):
                if is_sound:
                    digest = content_hash(vector.tobytes())
                    reading.asset, reading.encoded = Asset(digest, digest), EncodedImage(vector[None])
                else:
                    reading.problems.append(Skipped(reading.change.listing.name, "its vector is zero or not finite"))
            if part.texts:
                _add_caption_vectors(batch, part.texts[rows])
        return readings


def _row_of(reading: Reading) -> VectorRow:
    locator = reading.change.listing.locator
    assert isinstance(locator, VectorRow)
    return locator


def _units(vectors: Floats) -> tuple[Floats, Mask]:
    """Return vectors at length one, and which of them are finite and not zero."""
    sound = np.asarray(np.isfinite(vectors).all(axis=1) & vectors.any(axis=1))
    return unit(vectors if sound.all() else np.where(sound[:, None], vectors, 0)), sound


def _add_caption_vectors(readings: list[Reading], vectors: Floats) -> None:
    for reading, vector, is_sound in zip(readings, *_units(vectors), strict=True):
        listing = reading.change.listing
        captions = Description.loads(listing.words).captions
        if len(captions) == 1 and is_sound:
            reading.caption_vector = (text_hash(captions[0]), vector)
        elif captions and not is_sound:
            reading.problems.append(Skipped(listing.name, "its text vector is zero or not finite, so it is not used"))
