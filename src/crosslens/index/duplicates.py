"""Pairs up near-identical vectors, a block at a time, and joins pairs into groups."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from crosslens.index.copies import Pairs, copies
from crosslens.index.flat import FlatIndex
from crosslens.index.snapshot import Snapshot
from crosslens.index.two_stage import TwoStageIndex
from crosslens.media import perceptual
from crosslens.progress import Progress, silent
from crosslens.records import Floats, Integers, Mask

NEAR_IDENTICAL = 0.96
"""The cosine that stands in for the perceptual hash of a picture that has none, such as a ready vector."""
_BLOCK = 2048
EXACT_UP_TO = 30_000
_PAIRS_AT_ONCE = 128


def similar_pairs(index: FlatIndex, among: Mask, threshold: float, progress: Progress = silent) -> Iterator[Pairs]:
    """Yield the pairs of some live keys that have a cosine of at least `threshold`, some more than once."""
    keys = np.flatnonzero(among)
    if isinstance(index, TwoStageIndex) and len(keys) > EXACT_UP_TO:
        yield from _similar_by_codes(index, keys, threshold, progress)
        return
    with progress("Comparing images", None):
        yield from _similar_among(index, keys, threshold)


def _similar_by_codes(index: TwoStageIndex, keys: Integers, threshold: float, progress: Progress) -> Iterator[Pairs]:
    from crosslens.compiled import CORES, pool
    from crosslens.index.near_pairs import NearPairs

    near = NearPairs(*index.codes_and_radii(keys), threshold)

    def similar_in(number: int, run: tuple[Integers, Integers]) -> Pairs:
        first, second = (keys[rows] for rows in near.candidates(number, *run))
        is_similar = _cosines(index, first, second) >= threshold
        return first[is_similar], second[is_similar]

    with progress("Comparing images", near.round_count) as advance:
        for number, runs, crowded in near.rounds():
            yield from pool().map(partial(similar_in, number), runs, buffersize=2 * CORES)
            for bucket in crowded:
                yield from _similar_among(index, keys[bucket], threshold)
            advance(1)


def _cosines(index: FlatIndex, first: Integers, second: Integers) -> Floats:
    distinct, places = np.unique(np.c_[first, second], return_inverse=True)
    vectors = index.rows(distinct)
    blocks = np.split(places, range(_PAIRS_AT_ONCE, len(places), _PAIRS_AT_ONCE))
    return np.concatenate([np.vecdot(vectors[block[:, 0]], vectors[block[:, 1]]) for block in blocks])


def copy_pairs(snapshot: Snapshot, among: Mask, progress: Progress = silent) -> Iterator[Pairs]:
    """Yield the pairs of some items whose first pictures are copies."""
    stored = snapshot.vectors.blobs_of("items", "perceptual_hash", np.flatnonzero(among))
    keys = np.fromiter(stored, np.int64)
    hashes = np.frombuffer(b"".join(stored.values()), perceptual.RECORD)
    del stored

    def areas_of(positions: Integers) -> Integers:
        areas = snapshot.store.items.areas(np.unique(keys[positions]).tolist())
        return np.array([areas.get(key, 0) for key in keys[positions].tolist()], np.int64)

    for first, second in copies(hashes, areas_of):
        yield keys[first], keys[second]
    unhashed = among & ~snapshot.mask(keys)
    if unhashed.any():
        for first, second in similar_pairs(snapshot.images, among, NEAR_IDENTICAL, progress):
            unchecked = unhashed[first] | unhashed[second]
            yield first[unchecked], second[unchecked]


def linked_groups(live: Mask, pairs: Iterable[Pairs]) -> list[list[int]]:
    """Return the groups of live keys that pairs link, directly or not, largest first."""
    keys = np.flatnonzero(live)
    leaders = np.arange(len(live))
    for first, second in pairs:
        _link(leaders, first, second)
    groups = [group.tolist() for group in _grouped(keys, _roots(leaders, keys))]
    return sorted(groups, key=len, reverse=True)


def _similar_among(index: FlatIndex, keys: Integers, threshold: float) -> Iterator[Pairs]:
    blocks = np.split(keys, range(_BLOCK, len(keys), _BLOCK))
    for number, rows in enumerate(blocks):
        vectors = index.vectors[rows]
        for columns in blocks[number:]:
            others = vectors if columns is rows else index.vectors[columns]
            first, second = np.nonzero(vectors @ others.T >= threshold)
            yield rows[first], columns[second]


def _grouped(keys: Integers, names: Integers) -> Iterator[Integers]:
    """Yield the keys that share a name with another."""
    order = np.argsort(names, kind="stable")
    _, starts, sizes = np.unique(names[order], return_index=True, return_counts=True)
    for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
        yield keys[order[start : start + size]]


def _roots(leaders: Integers, keys: Integers) -> Integers:
    roots = leaders[keys]
    while not np.array_equal(above := leaders[roots], roots):
        roots = above
    leaders[keys] = roots
    return roots


def _link(leaders: Integers, first: Integers, second: Integers) -> None:
    while len(first):
        first, second = _roots(leaders, first), _roots(leaders, second)
        first, second = first[first != second], second[first != second]
        np.minimum.at(leaders, np.maximum(first, second), np.minimum(first, second))
