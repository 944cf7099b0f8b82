"""Puts any aligned encoder's scores on one scale, from everyday words and painted pictures that none of them names."""

import hashlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.files import cached_arrays
from crosslens.records import Floats

if TYPE_CHECKING:
    from crosslens.encoders.base import Encoder

_VERSION = 2  # part of the cache key: raise it when the words or the pictures change
_WORDS_AT_ONCE = 32


class Calibration(NamedTuple):
    """`(text − centre) · image / spread` has a mean of 0 and a standard deviation of 1 for an unrelated pair."""

    centre: Floats
    """The mean vector of the words: what any text has in common with any other."""
    spread: float
    text_spread: float
    """As `spread`, for two texts that both have the centre subtracted."""
    words: Floats
    """The words' vectors, less the centre."""


def calibration_of(encoder: Encoder) -> Calibration:
    """Measure an encoder, unless that has been done on this machine."""
    key = hashlib.sha256(ascii((encoder.spec, _VERSION)).encode()).hexdigest()[:16]
    arrays = cached_arrays(f"{key}-calibration", lambda: measure(encoder)._asdict())
    return Calibration(arrays["centre"], float(arrays["spread"]), float(arrays["text_spread"]), arrays["words"])


def measure(encoder: Encoder) -> Calibration:
    """Encode the words and the pictures."""
    from crosslens.encoders import probes

    batches = [EVERYDAY[start : start + _WORDS_AT_ONCE] for start in range(0, len(EVERYDAY), _WORDS_AT_ONCE)]
    words = np.concatenate([encoder.encode_texts(batch) for batch in batches])
    images = encoder.encode_pixels([encoder.preprocess(image) for image in probes.images()])
    centre = words.mean(axis=0)
    centred = words - centre
    distinct_pairs = np.triu_indices(len(words), 1)
    spread = (centred @ images.T).std()
    text_spread = (centred @ centred.T)[distinct_pairs].std()
    return Calibration(centre, max(float(spread), 1e-6), max(float(text_spread), 1e-6), centred)
