"""Where a hit matched: which of its pictures or moments, and a box and a heat map over that one's patches."""

from typing import NamedTuple

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.search.encoded_query import EncodedQuery
from crosslens.search.visual import RegionSignal, VisualEvidence

_INSIDE = 0.6  # the least heat of a patch that the box takes in


class Location(NamedTuple):
    """`heat` is (row, column), from 0 at the median patch to 1 at the best."""

    box: list[float]
    heat: Floats


def best_extras(snapshot: Snapshot, encoded: EncodedQuery, keys: Integers) -> dict[int, int]:
    """Return, for the items whose first picture is not their best for a query, the key of the further one that is."""
    keys = np.unique(keys[snapshot.images.live[keys]])
    if not snapshot.has_extra_images or not len((found := snapshot.extra_images_of(keys))[0]):
        return {}
    extras, owners = found
    scores = np.zeros(len(keys) + len(extras), np.float32)
    for evidence in encoded.evidence:
        scores += evidence.part.weight * evidence.of_each_picture(keys, extras)
    for one in encoded.feedback.concepts:
        scores += one.weight * one.concept.of_each_picture(keys, extras)
    for part in encoded.parts:
        if part.kind == "vector" or (part.kind == "image" and not encoded.evidence):
            scores[: len(keys)] += snapshot.images.scores(part.vector, keys)
            scores[len(keys) :] += snapshot.extra_images.scores(part.vector, extras)
    best, chosen = scores[: len(keys)], {}
    for extra, owner, score in zip(extras.tolist(), owners.tolist(), scores[len(keys) :], strict=True):
        if score > best[owner]:
            best[owner], chosen[int(keys[owner])] = score, extra
    return chosen


def locate(evidence: list[VisualEvidence], keys: Integers, extras: dict[int, int]) -> dict[int, Location]:
    """Locate the part of the query that scores best, in each item's first picture or in its one of `extras`."""
    firsts = np.setdiff1d(keys, list(extras))
    owners, further = (np.array(list(column), np.int64) for column in (extras.keys(), extras.values()))
    best: dict[int, tuple[float, Floats]] = {}
    for one in evidence:
        for signal, pictures, items in ((one.first, firsts, firsts), (one.extra, further, owners)):
            if not isinstance(signal, RegionSignal):
                continue
            coded = signal.regions.live[pictures]
            scores = signal.scores(pictures[coded])
            patches = signal.regions.patch_scores(signal.query, pictures[coded])
            for item, score, own in zip(items[coded].tolist(), scores, patches, strict=True):
                if item not in best or score > best[item][0]:
                    best[item] = (score, own)
    if not best:
        return {}
    heats = _heat(np.stack([patches for _, patches in best.values()]))
    return {item: Location(box, heat) for item, box, heat in zip(best, _boxes(heats), heats, strict=True)}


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
