"""Forgets a source."""

import math
import shutil

from crosslens.errors import NeedsForceError
from crosslens.ingest.retiring import Retirer
from crosslens.ingest.streaming import batched
from crosslens.ingest.tally import Tally
from crosslens.media.thumbnails import forget_thumbnails
from crosslens.store import Store
from crosslens.store.sources import UPLOADS, Source

_LARGE_SHARE = 0.1


def remove_source(store: Store, source: Source, *, force: bool) -> int:
    """Delete a source and the items that no other source knows, and return how many items that takes out of searches.

    A photo's item, with the owner's work, passes to a copy of it in another source, if there is one.
    """
    with store.transaction():
        tally = Tally(store)
        _hand_work_over(store, source, tally)
        own = store.listings.only_in(source.key)
        if not force:
            _refuse_loss(store, source, own)
        items = set(store.listings.items_of(source.key, gone_too=True).tolist())
        kinds = store.listings.kinds(source.key)
        present = len(store.items.ids_of(list(items)))
        for keys in batched(own, 2048):
            store.erase(keys)
        store.listings.delete_source(source.key)
        store.sources.delete(source)
        shared = items.difference(own)
        store.publish(shared)
        if len(own) >= _LARGE_SHARE * store.items.last_key():  # it reads the whole log, whose readers skip such rows
            store.clicks.drop_unknown_items()
        if not store.items.last_key():  # any encoder may come next
            for space in store.spaces.all():
                store.spaces.retire(space)
        tally.publish()
        count = present - len(store.items.ids_of(list(shared)))
    if "url" in kinds:
        store.downloads.prune(math.inf)
    if "tar" in kinds:
        shutil.rmtree(store.cache / "shards", ignore_errors=True)
    if source.location == UPLOADS:
        store.files.delete(store.files.names("uploads") | store.files.names("trash"))
    forget_thumbnails(store.cache, items)
    return count


def _hand_work_over(store: Store, source: Source, tally: Tally) -> None:
    retirer = Retirer(store, tally)
    others = [other.key for other in store.sources.all() if other.key != source.key]
    if not others:
        return
    for items in batched(sorted(store.listings.only_in(source.key)), 2048):
        for listings in store.listings.of_items(items).values():
            retirer.hand_over(listings[0], others)


def _refuse_loss(store: Store, source: Source, own: list[int]) -> None:
    if source.location == UPLOADS and own:
        lost = f"its {len(own):,} images, of which the collection may have the only copies"
    elif count := len(store.edits.with_work(own)):
        lost = f"the labels, marks, edits or clicks of {count:,} {'item' if count == 1 else 'items'}"
    else:
        return
    raise NeedsForceError(
        f"Removing {source.name} would erase {lost}. If the source has moved, index its new place first. "
        "To erase them, pass --force."
    )
