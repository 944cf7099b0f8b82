"""Says how far a label's name means something to the encoder, apart from what its examples teach."""

from typing import NamedTuple

import numpy as np

from crosslens.encoders.base import Encoder
from crosslens.index.flat import spread_keys
from crosslens.records import Floats, Integers, Mask
from crosslens.search import match_rule
from crosslens.search.visual import VisualEvidence

# Set by judgement, from the scores of made-up and of true names on training splits. They are in spreads.
_UNSHOWN, _SHOWN = 3.0, match_rule.SHOWN
_NAME_MARGIN = 0.8
_USUAL_MEDIAN = 0.8
_LOOKED_AT = 128


class Meaning(NamedTuple):
    """What the encoder makes of a name."""

    shown: float
    """From 0 to 1: how plainly the examples show it."""
    ordinary: bool
    """Whether the collection shows it, so that there is a search for it to keep."""

    @property
    def weight(self) -> float:
        """The weight of the name's own vector, from 0 to 1."""
        return 1.0 if self.ordinary else self.shown


NO_MEANING = Meaning(0.0, ordinary=False)


def meaning_of(name: VisualEvidence, examples: Mask, encoder: Encoder) -> Meaning:
    """Compare a name with its examples, and with the pictures that are nearest to it."""
    assert name.part.calibration
    spread, pictured = name.part.calibration.spread, name.snapshot.images.live
    gate = match_rule.TEXT_AND_PICTURE.gate(int(np.count_nonzero(pictured)))

    def scores(keys: Integers) -> Floats:
        return name.pictures.scores(keys) / np.float32(spread)

    offset = 0.0
    # Every picture is a little like a word that the encoder does not know, so a name must stand out from that.
    if any(encoder.usual_case(word) in ("capital", "rare") for word in name.part.text.split()):
        offset = max(float(np.median(scores(spread_keys(pictured, _LOOKED_AT)))) - _USUAL_MEDIAN, 0)
        gate += _NAME_MARGIN
    of_examples = np.median(scores(spread_keys(examples, _LOOKED_AT))) - offset
    of_nearest = scores(np.unique(name.cosines.shortlist(_LOOKED_AT, pictured))).max() - offset
    return Meaning(float(np.interp(of_examples, (_UNSHOWN, _SHOWN), (0, 1))), ordinary=bool(of_nearest >= gate))
