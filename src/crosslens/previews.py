"""An item's first picture, as it is or as a thumbnail."""

import os
from contextlib import suppress
from typing import NamedTuple

from crosslens.errors import ImageError, UnknownItemError
from crosslens.locators import Locator, VectorRow
from crosslens.media.content import file_hash
from crosslens.sources.places import image_at, local_file
from crosslens.store import Store


class _Picture(NamedTuple):
    locator: Locator
    hash: bytes


def original(store: Store, key: int) -> str | bytes:
    """Return the path of an item's file or, if it is no plain file, its bytes."""
    return _content(store, _picture(store, key))


def thumbnail(store: Store, key: int, size: str, source: int | None) -> bytes:
    """Return a JPEG with no metadata."""
    from crosslens.media import thumbnails

    picture = _picture(store, key, source)
    cached = store.cache / "thumbnails" / str(key % 256) / f"{key}-{picture.hash.hex().upper()}-{size}.jpg"
    try:
        return thumbnails.thumbnail(lambda: _content(store, picture), picture.locator.path, size, cached)
    except (OSError, ImageError) as error:
        raise UnknownItemError(f"The file of item {key} is no longer a readable image.") from error


def forget_thumbnails(store: Store, key: int) -> None:
    """Delete an item's thumbnails."""
    for path in (store.cache / "thumbnails" / str(key % 256)).glob(f"{key}-*"):
        path.unlink(missing_ok=True)


def _picture(store: Store, key: int, source: int | None = None) -> _Picture:
    cover = store.items.cover(key, source) or 0
    listing = store.listings.get([cover]).get(cover)
    if not (listing and listing.locator and listing.asset) or isinstance(listing.locator, VectorRow):
        raise UnknownItemError(f"Item {key} has no picture.")
    # A file that has become a link since it was indexed could lead anywhere.
    path = local_file(listing.locator)
    if path and not (os.path.realpath(path) == path and os.path.isfile(path) and os.access(path, os.R_OK)):
        raise UnknownItemError(f"The file of item {key} is not available.")
    return _Picture(listing.locator, listing.asset.hash)


def _content(store: Store, picture: _Picture) -> str | bytes:
    """A shard that was packed again has other bytes at the same place."""
    with suppress(OSError):
        image = image_at(picture.locator, store.uploads)
        if os.path.isfile(image) if isinstance(image, str) else file_hash(image) == picture.hash:
            return image
    raise UnknownItemError("The item's image has changed or cannot be reached.")
