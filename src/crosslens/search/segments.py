"""Where in its picture a hit matched: a box, and a heat map over the patches."""

from typing import NamedTuple

import numpy as np

from crosslens.records import Floats, Integers, Mask
from crosslens.search.visual import RegionSignal, VisualEvidence

_INSIDE = 0.6  # the least heat of a patch that the box takes in


class Location(NamedTuple):
    """`heat` is (row, column), from 0 at the median patch to 1 at the best. `extra` is a further picture's key."""

    box: list[float]
    heat: Floats
    extra: int | None


def locate(evidence: list[VisualEvidence], keys: Integers) -> dict[int, Location]:
    """Locate each of the items that has regions, by whichever part of the query and picture scores best."""
    keys = np.unique(keys)
    best: dict[int, tuple[float, Floats, int | None]] = {}
    for one in evidence:
        extras, owners = one.snapshot.extra_images_of(keys)
        for signal, pictures, items in ((one.first, keys, keys), (one.extra, extras, keys[owners])):
            if not isinstance(signal, RegionSignal):
                continue
            coded = signal.regions.live[pictures]
            pictures, items = pictures[coded], items[coded]
            scores = signal.scores(pictures)
            patches = signal.regions.patch_scores(signal.query, pictures)
            for item, picture, score, own in zip(items.tolist(), pictures.tolist(), scores, patches, strict=True):
                if item not in best or score > best[item][0]:
                    best[item] = (score, own, picture if signal is one.extra else None)
    if not best:
        return {}
    heats = _heat(np.stack([patches for _, patches, _ in best.values()]))
    located = zip(best.items(), _boxes(heats), heats, strict=True)
    return {item: Location(box, heat, extra) for (item, (_, _, extra)), box, heat in located}


def _heat(patches: Floats) -> Floats:
    above = patches - np.median(patches, axis=(1, 2), keepdims=True)
    peaks = above.max(axis=(1, 2), keepdims=True)
    # Where the best region is over half of the picture, it is the median.
    return np.asarray(np.where(peaks > 0, above / peaks.clip(1e-12), above == 0).clip(0), np.float32)


def _boxes(heats: Floats) -> list[list[float]]:
    """Return (x0, y0, x1, y1), in fractions, around the hot patches that touch the hottest spot."""
    count, side, _ = heats.shape
    # A region's patches all have one heat, so the spot is the one with the hottest surroundings.
    spots = (heats + _neighbourhood_sums(heats) / 100).reshape(count, -1).argmax(axis=1)
    inside: Mask = (np.arange(side * side) == spots[:, None]).reshape(heats.shape)
    while not np.array_equal(grown := (_neighbourhood_sums(inside * np.float32(1)) > 0) & (heats >= _INSIDE), inside):
        inside = grown
    columns, rows = inside.max(axis=1), inside.max(axis=2)
    starts = [lines.argmax(axis=1) for lines in (columns, rows)]
    ends = [side - lines[:, ::-1].argmax(axis=1) for lines in (columns, rows)]
    boxes: list[list[float]] = (np.stack([*starts, *ends], axis=1) / side).round(4).tolist()
    return boxes


def _neighbourhood_sums(values: Floats) -> Floats:
    padded = np.pad(values, ((0, 0), (1, 1), (1, 1)))
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return np.asarray(rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:])
