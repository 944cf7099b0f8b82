"""Everything that a search scans, as of one revision of the store."""

import copy
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from crosslens.index import two_stage
from crosslens.index.fits import Fits
from crosslens.index.mirror import Arrays, Mirror
from crosslens.index.regions import WHOLE_WEIGHT, RegionIndex, region_rows
from crosslens.index.two_stage import vector_index
from crosslens.records import Floats, Integers, Mask
from crosslens.regions import Regions
from crosslens.store import Store
from crosslens.store.changes import Mirrored
from crosslens.store.spaces import Space
from crosslens.store.vectors import Pictures


def cache_of(store: Store, space: Space) -> Path:
    """Return the folder of a space's arrays."""
    return store.cache / f"space-{space.key}"


class Snapshot:
    """Arrays indexed by the keys of items, of captions, or of items' extra segments.

    `images` has each item's first picture. An item that has none is `present`, but not live there.
    """

    def __init__(self, store: Store, space: Space) -> None:
        self.store, self.space, self.vectors = store.remembering(), space, store.vectors(space)
        self.revision = store.changes.latest()
        # Items go last, so that the item of each caption and segment is among them.
        captions, self.caption_mirror = self._mirror("captions").open(self._caption_rows)
        self.caption_items: Integers = np.array(captions["items"])
        extras, self.extra_mirror = self._mirror("extra_segments").open(self._extra_rows)
        self.extra_items: Integers = np.array(extras["items"])
        items, self.item_mirror = self._mirror("items").open(self._item_rows)
        self.word_counts = items["words"] - 1
        self.present: Mask = self.word_counts >= 0
        self.images = vector_index(self.item_mirror, items["vectors"], np.array(items["pictured"]))
        self.captions = vector_index(self.caption_mirror, captions["vectors"], self.present[self.caption_items])
        self.extra_images = vector_index(self.extra_mirror, extras["vectors"], self.present[self.extra_items])

    def refreshed(self) -> Snapshot:
        """Return the latest snapshot, which shares this one's arrays if only labels have changed."""
        latest = self.store.changes.latest()
        if not self.store.changes.only_labels_since(self.revision):
            return Snapshot(self.store, self.space)
        relabelled = copy.copy(self)
        relabelled.revision, relabelled.store = latest, self.store.remembering()
        return relabelled

    def without_captions(self, keys: Integers) -> Snapshot:
        """Return this snapshot as if some captions had been deleted."""
        if not len(keys):
            return self
        view = copy.copy(self)
        view.caption_items = self.caption_items.copy()
        view.caption_items[keys] = 0
        view.captions = vector_index(self.caption_mirror, self.captions.vectors, self.present[view.caption_items])
        vars(view).pop("captioned", None)
        return view

    def _mirror(self, table: Mirrored) -> Mirror:
        changes = self.store.changes
        folder = cache_of(self.store, self.space) / table
        # Keys are quicker to ask for than a count, and are never fewer.
        compact = changes.last_key(table) >= two_stage.TWO_STAGES_FROM
        return Mirror(changes, Fits(self.store), folder, table, changes.latest(), compact)

    def _item_rows(self, keys: Integers) -> Arrays:
        vectors, words = self.vectors.of_items(keys)
        return {"vectors": vectors, "words": words.astype(np.int32), "pictured": vectors.any(axis=1), "live": words > 0}

    def _caption_rows(self, keys: Integers) -> Arrays:
        return _owned_rows(*self.vectors.of_captions(keys))

    def _extra_rows(self, keys: Integers) -> Arrays:
        return _owned_rows(*self.vectors.of_extra_segments(keys))

    @cached_property
    def regions(self) -> RegionIndex | None:
        """The regions of items' first pictures, or None if the space has no regions."""
        return self._region_index("items", self.vectors.of_items, len(self.present))

    @cached_property
    def extra_regions(self) -> RegionIndex | None:
        """The regions of items' further pictures."""
        if not self.has_extra_images:
            return None
        return self._region_index("extra_segments", self.vectors.of_extra_segments, len(self.extra_items))

    def _region_index(
        self, table: Pictures, read_wholes: Callable[[Integers], tuple[Floats, Integers]], size: int
    ) -> RegionIndex | None:
        if not (sizes := self.vectors.region_sizes()):
            return None

        def derive(keys: Integers) -> Arrays:
            stored = self.vectors.blobs_of(table, "regions", keys)
            blobs = [stored.get(key) for key in keys.tolist()]
            live = np.array([blob is not None for blob in blobs])
            wholes, _ = read_wholes(np.where(live, keys, 0))
            return region_rows(Regions.loads(sizes, blobs), wholes) | {"live": live}

        return RegionIndex(self._mirror(table).child(f"regions-{WHOLE_WEIGHT}"), derive, size)

    def prepare(self) -> None:
        """Fill the caches that the first search would otherwise wait for."""
        _ = self.regions, self.extra_regions

    @cached_property
    def count(self) -> int:
        """The number of present items."""
        return int(np.count_nonzero(self.present))

    @property
    def is_small(self) -> bool:
        """Whether every item is scored for every query."""
        return self.count < two_stage.TWO_STAGES_FROM

    @cached_property
    def captioned(self) -> Mask:
        """The items that have a caption."""
        return self.mask(self.caption_items) & self.present

    @cached_property
    def mean_word_count(self) -> float:
        """The mean length of the items that have words."""
        worded = int(np.count_nonzero(self.word_counts > 0))
        return int(self.word_counts.clip(0).sum()) / worded if worded else 1.0

    @cached_property
    def pictureless(self) -> Mask | None:
        """The present items that have no picture, or None if there are none."""
        lacking = self.present & ~self.images.live
        return lacking if lacking.any() else None

    @cached_property
    def has_extra_images(self) -> bool:
        """Whether any item has more than one picture."""
        return bool(self.extra_images.live.any())

    def captions_of(self, keys: Integers) -> tuple[Integers, Integers]:
        """Return the keys of some distinct items' captions, and their items' places in `keys`, which ascend."""
        return self._members_of(keys, self.caption_items)

    def extra_images_of(self, keys: Integers) -> tuple[Integers, Integers]:
        """Do as `captions_of` does, for items' further pictures."""
        return self._members_of(keys, self.extra_items)

    def _members_of(self, keys: Integers, item_of: Integers) -> tuple[Integers, Integers]:
        members, order = np.flatnonzero(self.mask(keys)[item_of]), np.argsort(keys)
        places = order[np.searchsorted(keys, item_of[members], sorter=order)]
        by_item = np.argsort(places, kind="stable")
        return members[by_item], places[by_item]

    def mask(self, keys: Integers) -> Mask:
        """Mark the given items, ignoring any added since this snapshot."""
        marked = np.zeros_like(self.present)
        marked[keys[keys < len(marked)]] = True
        return marked


def _owned_rows(vectors: Floats, items: Integers) -> Arrays:
    return {"vectors": vectors, "items": items, "live": items > 0}
