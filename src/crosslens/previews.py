"""An item's pictures, as they are or as thumbnails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crosslens.errors import ImageError, QueryError, UnknownItemError
from crosslens.locators import Locator, VectorRow
from crosslens.media.content import file_hash
from crosslens.records import Asset
from crosslens.sources.places import content_at, image_at, local_file
from crosslens.store import Store

_UNREACHABLE = "The item's file has changed or cannot be reached."


class Picture(NamedTuple):
    """A file of an item. `name` is its path under its `source`."""

    locator: Locator
    asset: Asset
    name: str
    source: int
    sidecars: str

    @classmethod
    def of(cls, store: Store, key: int, number: int = 0, source: int | None = None) -> Picture:
        """Return the one at a place in an item's `paths`, as any source or the given one has those."""
        cover = store.items.cover(key, source) or 0
        listing = store.listings.get([cover]).get(cover)
        if number and listing:
            paths = store.items.read([key], source)[key].paths[number : number + 1]
            listing = next((one for one in store.listings.of_item(key) if one.readable and one.path in paths), None)
        if not (listing and listing.locator and listing.asset) or isinstance(listing.locator, VectorRow):
            raise UnknownItemError(f"Item {key} has no {'such ' if number else ''}picture.")
        return cls(listing.locator, listing.asset, listing.name, listing.source, listing.sidecars)

    def check_available(self) -> None:
        """Refuse a file that this machine lacks, or that has become a link, which could lead anywhere."""
        path = local_file(self.locator)
        if path and not (os.path.realpath(path) == path and os.path.isfile(path) and os.access(path, os.R_OK)):
            raise UnknownItemError("The item's file is not available.")

    @contextmanager
    def content(self, store: Store) -> Iterator[str | bytes]:
        """Yield a path, which may not outlast the block, or bytes. Raises `OSError` or `UnknownItemError`."""
        self.check_available()
        with content_at(self.locator, store.files.content) as content:
            yield self._checked(content)

    def original(self, store: Store) -> str | bytes:
        """Return its path or, if it is no plain file, its bytes."""
        self.check_available()
        try:
            return self._checked(image_at(self.locator, store.files.content))
        except OSError as error:
            raise UnknownItemError(_UNREACHABLE) from error

    def _checked(self, content: str | bytes) -> str | bytes:
        """A shard that was packed again has other bytes at the same place."""
        if not (os.path.isfile(content) if isinstance(content, str) else file_hash(content) == self.asset.hash):
            raise UnknownItemError(_UNREACHABLE)
        return content


def thumbnail(store: Store, key: int, picture: Picture, size: str, seconds: float | None) -> bytes:
    """Return a JPEG with no metadata. Of a video it shows the moment that is nearest to `seconds`."""
    from crosslens.media import thumbnails

    if size not in thumbnails.SIZES:
        raise QueryError(f"There is no size {size!r}. Choose {' or '.join(thumbnails.SIZES)}.")
    moments = store.assets.moments(picture.asset.key).items()
    segment, moment = min(moments, key=lambda own: abs((own[1] or 0) - (seconds or 0)), default=(0, None))
    is_stored = store.previews.has(segment)
    if not is_stored:
        picture.check_available()

    def make() -> bytes:
        from crosslens.media.moments import picture_of

        at_least = thumbnails.needed(size)
        if not is_stored:
            with picture.content(store) as content:
                return thumbnails.shrunk(
                    picture_of(content, moment, at_least=at_least, name=picture.locator.path), size
                )
        large = store.previews.get(segment)
        return (
            large if size == "large" else thumbnails.shrunk(picture_of(large, None, at_least=at_least, name=""), size)
        )

    name = f"{key}-{picture.asset.hash.hex().upper()}-{size}{'' if moment is None else f'-{moment}'}.jpg"
    try:
        return thumbnails.cached_jpeg(thumbnails.folder_of(store.cache, key) / name, make)
    except (OSError, ImageError) as error:
        raise UnknownItemError(f"The file of item {key} is no longer a readable image.") from error
