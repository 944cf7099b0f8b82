"""`Collection.duplicates`: copies by perceptual hash, or look-alikes by cosine."""

import os
from collections import defaultdict

from crosslens.errors import QueryError
from crosslens.index.duplicates import copy_pairs, linked_groups, similar_pairs
from crosslens.index.snapshot import Snapshot
from crosslens.media import SUFFIXES, is_video, suffix_in
from crosslens.progress import Progress
from crosslens.records import Item


def duplicate_groups(snapshot: Snapshot, threshold: float | None, progress: Progress) -> list[list[Item]]:
    """Group the items by their first pictures, largest group first."""
    if threshold is None:
        pairs = copy_pairs(snapshot, snapshot.images.live, progress)
    elif 0.5 <= threshold <= 1:
        # Stored vectors have 16 bits, so an image's cosine with its own copy can fall just short of 1.
        pairs = similar_pairs(snapshot.images, snapshot.images.live, min(threshold, 0.999), progress)
    else:
        raise QueryError("The threshold must be between 0.5 and 1.")
    groups = linked_groups(snapshot.images.live, pairs)
    items = snapshot.store.items.read(key for group in groups for key in group)
    present = ([items[key] for key in group if key in items] for group in groups)
    alike = [own for group in present for own in _of_equal_length(group)]
    # A product's variants may share one file, and a stack's members show one photo. Neither is a copy.
    return [group for group in alike if len({_stack_of(item) or item.path or item.id for item in group}) > 1]


def _of_equal_length(group: list[Item]) -> list[list[Item]]:
    """Videos that merely begin alike are no copies, and nor is a video one of a photo."""
    by_length = defaultdict(list)
    for item in group:
        by_length[str(item.fields.get("duration")) if is_video(item.path or "") else None].append(item)
    return list(by_length.values())


def _stack_of(item: Item) -> tuple[str, str] | None:
    if item.group and item.path and "group" not in item.fields and suffix_in(item.group) in SUFFIXES:
        return os.path.dirname(item.path), item.group
    return None
