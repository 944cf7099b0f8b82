"""Deletes what nothing refers to any more, so that a collection which keeps changing does not keep growing."""

import shutil
import time

from crosslens.index.fits import Fits
from crosslens.index.snapshot import cache_of
from crosslens.ingest.uploads import empty_trash
from crosslens.store import Store

_DOWNLOADS_KEPT = 7 * 86_400  # seconds, for a run that was stopped or a product that returns


def prune(store: Store) -> None:
    """Call this once the caches in use have caught up, since it shortens the log that they replay."""
    empty_trash(store)
    store.assets.prune()
    store.downloads.prune(time.time() - _DOWNLOADS_KEPT)
    store.changes.prune()
    prune_spaces(store)


def prune_spaces(store: Store) -> None:
    """Delete the vectors, fits and caches of retired spaces."""
    store.spaces.prune()
    in_use = {cache_of(store, space).name for space in store.spaces.all()}
    Fits(store).forget(lambda folders: folders[0] not in in_use)
    prune_caches(store)


def prune_caches(store: Store) -> None:
    """Delete this machine's caches of spaces that are gone."""
    in_use = {cache_of(store, space) for space in store.spaces.all()}
    for folder in set(store.cache.glob("space-*")) - in_use:
        shutil.rmtree(folder, ignore_errors=True)
