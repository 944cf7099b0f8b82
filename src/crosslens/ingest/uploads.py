"""The images that the collection itself keeps: those added through the API, and for a while those deleted."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from crosslens.locators import Upload
from crosslens.records import content_hash
from crosslens.store import Store

TRASH_DAYS = 30


@contextmanager
def kept(store: Store, content: bytes, public_id: str) -> Iterator[Upload]:
    """Write an image under a name that no other upload has. It is deleted if the block fails to list it."""
    from crosslens.media.opening import suffix_of

    stem, suffix = content_hash(content + ascii(public_id or None).encode()).hex(), suffix_of(content)
    names = itertools.chain([stem + suffix], (f"{stem}-{number}{suffix}" for number in itertools.count(2)))
    files = store.files
    name = next(one for one in names if files.time_of(f"trash/{one}") is None and files.claim(f"uploads/{one}"))
    try:
        files.write({f"uploads/{name}": content})
        yield Upload(name)
    except BaseException:
        if not store.listings.known_paths([name]):  # a commit can succeed, and its answer be lost
            files.delete([f"uploads/{name}"])
        raise


def files_of(store: Store, item: int) -> list[str]:
    """Return the names of an item's uploads."""
    return [listing.path for listing in store.listings.of_item(item) if isinstance(listing.locator, Upload)]


def move_to_trash(store: Store, item: int) -> None:
    """Set a deleted item's uploads aside, with the time at which that was."""
    for name in files_of(store, item):
        store.files.move(f"uploads/{name}", f"trash/{name}")


def restore_from_trash(store: Store, item: int) -> None:
    """Undo `move_to_trash`."""
    for name in files_of(store, item):
        store.files.move(f"trash/{name}", f"uploads/{name}")


def empty_trash(store: Store) -> None:
    """Erase the uploads that were deleted long enough ago, and the items that were nothing else."""
    oldest = time.time() - TRASH_DAYS * 86_400
    for path in store.files.names("trash"):
        if (store.files.time_of(path) or math.inf) < oldest:
            name = path.removeprefix("trash/")
            with store.transaction():
                for listing in store.listings.files_at(name) + store.listings.rows_at(name):
                    store.listings.delete([listing.key])
                    if not store.listings.of_item(listing.item):
                        store.erase([listing.item])
            store.files.delete([path])
