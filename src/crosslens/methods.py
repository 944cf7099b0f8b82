"""What a method of one's own is written with. It needs the `train` extra."""

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.methods.dcmh import dcmh_losses
from crosslens.training.methods.dscmr import dscmr_losses
from crosslens.training.methods.hashing import Hashing
from crosslens.training.methods.qdcmh import quadruplet_loss
from crosslens.training.nn.layers import similar, tower, unit

__all__ = [
    "Hashing",
    "Losses",
    "Method",
    "Pairs",
    "Schedule",
    "dcmh_losses",
    "dscmr_losses",
    "quadruplet_loss",
    "similar",
    "tower",
    "unit",
]
