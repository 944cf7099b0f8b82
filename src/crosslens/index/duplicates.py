"""Pairs up near-identical vectors, a block at a time, and joins pairs into groups."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from crosslens.index.copies import Pairs, copies
from crosslens.index.flat import FlatIndex
from crosslens.index.snapshot import Snapshot
from crosslens.media import perceptual
from crosslens.progress import Progress, silent
from crosslens.records import Floats, Integers, Mask

NEAR_IDENTICAL = 0.96
"""The cosine that stands in for the perceptual hash of a picture that has none, such as a ready vector."""
_BLOCK = 2048
EXACT_UP_TO = 30_000
_MISS_RATE = 0.01


def similar_pairs(index: FlatIndex, threshold: float, progress: Progress = silent) -> Iterator[Pairs]:
    """Yield the pairs of keys that have a cosine of at least `threshold`, some more than once."""
    keys = np.flatnonzero(index.live)
    rounds = [None] if len(keys) <= EXACT_UP_TO else _cuts(index, len(keys), threshold)
    with progress("Comparing images", len(rounds)) as advance:
        for planes in rounds:
            for bucket in [keys] if planes is None else _buckets(index, keys, planes):
                yield from _similar_among(index, bucket, threshold)
            advance(1)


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
        for first, second in similar_pairs(FlatIndex(snapshot.images.vectors, among), NEAR_IDENTICAL, progress):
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


def _cuts(index: FlatIndex, count: int, threshold: float) -> Sequence[Floats | None]:
    """Draw sets of random planes, enough of them that a pair at the threshold is rarely parted by every set."""
    centre = index.sample.mean(axis=0)
    spread = 1 - float(centre @ centre)
    same_side = 1 - math.acos(max(0, 1 - (1 - threshold) / max(spread, 1e-6))) / math.pi
    bits = round(math.log2(count / 128))
    rounds = math.ceil(math.log(_MISS_RATE) / math.log(max(1 - same_side**bits, 1e-9)))
    return list(np.random.default_rng(0).standard_normal((min(rounds, 2**bits), len(centre), bits), np.float32))


def _buckets(index: FlatIndex, keys: Integers, planes: Floats) -> Iterator[Integers]:
    sides = (index.vectors.data @ planes > index.sample.mean(axis=0) @ planes)[index.vectors.slots[keys]]
    return _grouped(keys, sides @ (1 << np.arange(planes.shape[1])))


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
