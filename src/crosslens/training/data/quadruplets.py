"""Draws quadruplets from multi-hot labels by rejection, so that no n×n matrix is ever built."""

import torch
from torch import Tensor

_TRIES = 16
_ROUNDS = 8


def draw_quadruplets(labels: Tensor) -> Tensor:
    """Return (q, p, n1, n2) for every anchor q, with −1 in all four places where none was found.

    p is uniform over the other items that share a label with q. n1 shares none with q, and n2 none with either.
    """
    labels = labels.cpu() > 0
    sizes = labels.sum(dim=0)
    members = labels.T.nonzero()[:, 1]  # the items of each class, one class after another
    starts = sizes.cumsum(0) - sizes
    found = torch.full((len(labels), 4), -1)
    for _ in range(_ROUNDS):
        pending = (found[:, 0] < 0) & labels.any(dim=1)
        for anchors in pending.nonzero()[:, 0].split(4096):
            own = labels[anchors, None]
            # A member of a class drawn by size is met once for each shared label, so keep it that rarely.
            classes = torch.multinomial(own[:, 0] * sizes.float(), _TRIES, replacement=True)
            positives = members[starts[classes] + (torch.rand(classes.shape) * sizes[classes]).long()]
            kept = torch.rand(positives.shape) * (labels[positives] & own).sum(dim=2) < 1
            positive = _first(positives, kept & (positives != anchors[:, None]))
            first = _negative(labels, own)
            second = _negative(labels, own | labels[first, None])
            drawn = torch.stack([anchors, positive, first, second], dim=1)
            found[anchors] = torch.where((drawn >= 0).all(dim=1, keepdim=True), drawn, -1)
    return found


def _negative(labels: Tensor, avoided: Tensor) -> Tensor:
    candidates = torch.randint(len(labels), (len(avoided), _TRIES))
    return _first(candidates, ~(labels[candidates] & avoided).any(dim=2))


def _first(candidates: Tensor, fits: Tensor) -> Tensor:
    """Return the first candidate of each row that fits, or −1."""
    first = candidates.gather(1, fits.byte().argmax(dim=1, keepdim=True))[:, 0]
    return torch.where(fits.any(dim=1), first, -1)
