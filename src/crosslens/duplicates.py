"""`Collection.duplicates`: copies by perceptual hash, or look-alikes by cosine."""

from collections.abc import Iterator

import numpy as np

from crosslens.errors import QueryError
from crosslens.index.copies import Pairs, copies
from crosslens.index.duplicates import linked_groups, similar_pairs
from crosslens.index.snapshot import Snapshot
from crosslens.media import perceptual
from crosslens.progress import Progress
from crosslens.records import Integers, Item

NEAR_IDENTICAL = 0.96
"""The cosine that stands in for the perceptual hash of a picture that has none, such as a ready vector."""


def duplicate_groups(snapshot: Snapshot, threshold: float | None, progress: Progress) -> list[list[Item]]:
    """Group the items by their first pictures, largest group first."""
    if threshold is None:
        pairs = _copies(snapshot, progress)
    elif 0.5 <= threshold <= 1:
        # Stored vectors have 16 bits, so an image's cosine with its own copy can fall just short of 1.
        pairs = similar_pairs(snapshot.images, min(threshold, 0.999), progress)
    else:
        raise QueryError("The threshold must be between 0.5 and 1.")
    groups = linked_groups(snapshot.images.live, pairs)
    items = snapshot.store.items.read(key for group in groups for key in group)
    present = ([items[key] for key in group if key in items] for group in groups)
    # A product's variants may share one file, which is no copy.
    return [group for group in present if len({item.path or item.id for item in group}) > 1]


def _copies(snapshot: Snapshot, progress: Progress) -> Iterator[Pairs]:
    stored = snapshot.vectors.blobs_of("items", "perceptual_hash", np.flatnonzero(snapshot.images.live))
    keys = np.fromiter(stored, np.int64)
    hashes = np.frombuffer(b"".join(stored.values()), perceptual.RECORD)
    del stored

    def areas_of(positions: Integers) -> Integers:
        areas = snapshot.store.items.areas(np.unique(keys[positions]).tolist())
        return np.array([areas.get(key, 0) for key in keys[positions].tolist()], np.int64)

    for first, second in copies(hashes, areas_of):
        yield keys[first], keys[second]
    unhashed = snapshot.images.live & ~snapshot.mask(keys)
    if unhashed.any():
        for first, second in similar_pairs(snapshot.images, NEAR_IDENTICAL, progress):
            unchecked = unhashed[first] | unhashed[second]
            yield first[unchecked], second[unchecked]
