"""`Collection.duplicates`: copies by perceptual hash, or look-alikes by cosine."""

from crosslens.errors import QueryError
from crosslens.index.duplicates import copy_pairs, linked_groups, similar_pairs
from crosslens.index.snapshot import Snapshot
from crosslens.progress import Progress
from crosslens.records import Item


def duplicate_groups(snapshot: Snapshot, threshold: float | None, progress: Progress) -> list[list[Item]]:
    """Group the items by their first pictures, largest group first."""
    if threshold is None:
        pairs = copy_pairs(snapshot, snapshot.images.live, progress)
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
