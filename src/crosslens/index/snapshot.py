"""Everything that a search scans, as of one revision of the store."""

from functools import cached_property

import numpy as np

from crosslens.index.mirror import Columns, Mirror, latest_revision
from crosslens.index.two_stage import vector_index
from crosslens.records import Integers, Mask
from crosslens.store.database import Database
from crosslens.store.vectors import Vectors


class Snapshot:
    """Arrays indexed by item key or by caption key."""

    def __init__(self, database: Database, vectors: Vectors) -> None:
        self.database, self.vectors = database, vectors
        self.revision = latest_revision(database)
        folder = database.folder / "cache" / vectors.tag
        # Captions go first, so that each one's item is among the items.
        captions, self.caption_mirror = Mirror(database, folder / "captions", "captions", self.revision).open(
            self._caption_rows
        )
        self.caption_items: Integers = np.array(captions["items"])
        items, self.item_mirror = Mirror(database, folder / "items", "items", latest_revision(database)).open(
            self._item_rows
        )
        self.word_counts = items["words"] - 1
        self.present: Mask = self.word_counts >= 0
        self.images = vector_index(self.item_mirror, items["vectors"], self.present)
        self.captions = vector_index(self.caption_mirror, captions["vectors"], self.present[self.caption_items])

    def _item_rows(self, keys: Integers) -> Columns:
        vectors, words = self.vectors.of_items(keys)
        return {"vectors": vectors, "words": words.astype(np.int32)}

    def _caption_rows(self, keys: Integers) -> Columns:
        vectors, items = self.vectors.of_captions(keys)
        return {"vectors": vectors, "items": items}

    @cached_property
    def count(self) -> int:
        """The number of present items."""
        return int(np.count_nonzero(self.present))

    @cached_property
    def mean_word_count(self) -> float:
        """The mean length of the items that have words."""
        worded = int(np.count_nonzero(self.word_counts > 0))
        return int(self.word_counts.clip(0).sum()) / worded if worded else 1.0

    def captions_of(self, keys: Integers) -> tuple[Integers, Integers]:
        """Return the keys of some distinct items' captions, and their items' places in `keys`, which ascend."""
        theirs, order = np.flatnonzero(self.mask(keys)[self.caption_items]), np.argsort(keys)
        places = order[np.searchsorted(keys, self.caption_items[theirs], sorter=order)]
        by_item = np.argsort(places, kind="stable")
        return theirs[by_item], places[by_item]

    def mask(self, keys: Integers) -> Mask:
        """Mark the given items, ignoring any added since this snapshot."""
        marked = np.zeros_like(self.present)
        marked[keys[keys < len(marked)]] = True
        return marked
