"""The images that the collection itself keeps: those added through the API, and for a while those deleted."""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crosslens.files import write_durably
from crosslens.locators import Upload
from crosslens.records import content_hash
from crosslens.store import Store

TRASH_DAYS = 30


@contextmanager
def kept(store: Store, content: bytes, public_id: str) -> Iterator[Upload]:
    """Write an image under a name that no other upload has. If the block fails, it is deleted."""
    from crosslens.media.opening import suffix_of

    stem, suffix = content_hash(content + ascii(public_id or None).encode()).hex(), suffix_of(content)
    store.uploads.mkdir(0o700, exist_ok=True)
    for name in itertools.chain([stem + suffix], (f"{stem}-{number}{suffix}" for number in itertools.count(2))):
        if not (store.trash / name).exists():
            with suppress(FileExistsError):
                (store.uploads / name).touch(0o600, exist_ok=False)  # claims the name against other threads
                break
    try:
        write_durably(store.uploads / name, content)
        yield Upload(name)
    except BaseException:
        (store.uploads / name).unlink(missing_ok=True)
        raise


def files_of(store: Store, item: int) -> list[str]:
    """Return the names of an item's uploads."""
    return [listing.path for listing in store.listings.of_item(item) if isinstance(listing.locator, Upload)]


def move_to_trash(store: Store, item: int) -> None:
    """Set a deleted item's uploads aside, with the time at which that was."""
    for name in files_of(store, item):
        store.trash.mkdir(0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            (store.uploads / name).replace(store.trash / name)
            os.utime(store.trash / name)


def restore_from_trash(store: Store, item: int) -> None:
    """Undo `move_to_trash`."""
    for name in files_of(store, item):
        store.uploads.mkdir(0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            (store.trash / name).replace(store.uploads / name)


def empty_trash(store: Store) -> None:
    """Erase the uploads that were deleted long enough ago, and the items that were nothing else."""
    oldest = time.time() - TRASH_DAYS * 86_400
    for path in store.trash.glob("*"):
        if path.stat().st_mtime < oldest:
            with store.transaction():
                for listing in store.listings.files_at(path.name) + store.listings.rows_at(path.name):
                    store.listings.delete([listing.key])
                    if not store.listings.of_item(listing.item):
                        store.erase([listing.item])
            path.unlink(missing_ok=True)
