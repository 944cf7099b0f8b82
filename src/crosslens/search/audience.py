"""Who a search is for. What is hidden from them takes no part in it."""

from dataclasses import dataclass

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.store.postings import COLUMNS, parts_of


@dataclass(frozen=True, kw_only=True)
class Audience:
    """`Collection.search` describes the parts."""

    columns: tuple[str, ...] = COLUMNS
    fields: frozenset[str] | None = None
    source: int | None = None
    within: tuple[str, ...] = ()

    def reads(self, *parts: str) -> bool:
        """Say whether these parts of an item may all be searched."""
        return set(parts) <= set(parts_of(self.columns))

    def view_of(self, snapshot: Snapshot) -> Snapshot:
        """Return a snapshot without the captions that are hidden."""
        if not self.reads("captions"):
            return snapshot.without_captions(np.flatnonzero(snapshot.caption_items))
        if self.source is None or not len(viewed := snapshot.store.items.with_view(self.source)):
            return snapshot
        keys = np.flatnonzero(snapshot.mask(viewed)[snapshot.caption_items])
        texts = snapshot.store.captions.read(keys.tolist())
        shown = snapshot.store.items.read(viewed.tolist(), self.source)
        owners = (shown.get(item) for item in snapshot.caption_items[keys].tolist())
        pairs = zip(keys.tolist(), owners, strict=True)
        is_shown = [bool(item and texts.get(key) in item.captions) for key, item in pairs]
        return snapshot.without_captions(keys[~np.array(is_shown, bool)])


OWNER = Audience()
