"""Stores the previews of a shared collection, for the machines that cannot see its sources."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from crosslens.errors import ImageError
from crosslens.ingest.stored_images import StoredImage
from crosslens.ingest.streaming import Mapper, gathered, in_threads
from crosslens.progress import Advance, Progress, ignore_steps
from crosslens.store import Store
from crosslens.store.previews import Lacking

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)

_IN_PASSING = 256  # segments; the end of a run waits for these
_PAGE = 20_000
type _File = tuple[StoredImage | None, dict[int, float | None]]
"""A file, and the times of its segments."""


class Previewer:
    """One run."""

    def __init__(self, store: Store) -> None:
        self._store, self._last = store, store.assets.last_segment()

    def keep_up(self) -> None:
        """Make some of those that this run has added since the last call."""
        newest = self._store.assets.last_segment()
        lacking = self._store.previews.lacking(self._last, _IN_PASSING)
        if lacking:
            self._make(lacking, in_threads, ignore_steps)
        self._last = lacking[-1].segment if len(lacking) == _IN_PASSING else newest

    def finish(self, mapper: Mapper, progress: Progress) -> None:
        """Make all that are lacking."""
        unread = 0
        if lacking := self._store.previews.lacking(0, _PAGE):
            with progress("Making previews", len(lacking) if len(lacking) < _PAGE else None) as advance:
                while lacking:
                    unread += self._make(lacking, mapper, advance)
                    lacking = self._store.previews.lacking(lacking[-1].segment, _PAGE)
        if unread:
            log.warning(
                "Pictures that cannot be read here, and so have no preview for other machines: %s. "
                "`crosslens index` makes them where their source is mounted.",
                f"{unread:,}",
            )

    def _make(self, lacking: list[Lacking], mapper: Mapper, advance: Advance) -> int:
        """Return the number that could not be made."""
        unread = 0
        for done in gathered(mapper(_previews_of, self._files(lacking)), advance):
            made = {segment: preview for segment, preview in done if preview}
            self._store.previews.save(made)
            unread += len(done) - len(made)
        return unread

    def _files(self, lacking: list[Lacking]) -> Iterator[_File]:
        times: dict[int, dict[int, float | None]] = defaultdict(dict)
        for segment, seconds, listing in lacking:
            times[listing][segment] = seconds
        listings = self._store.listings.get(list(times))
        return ((StoredImage.of(listings.get(key), self._store.files.content), own) for key, own in times.items())


def _previews_of(file: _File) -> list[tuple[int, bytes | None]]:
    from crosslens.media import thumbnails

    image, times = file
    previews = {}
    with suppress(OSError, ImageError):
        if image:
            for seconds, picture in _pictures(image, list(times.values()), thumbnails.needed("large")):
                previews[seconds] = thumbnails.shrunk(picture, "large")
    return [(segment, previews.get(seconds)) for segment, seconds in times.items()]


def _pictures(image: StoredImage, times: list[float | None], at_least: int) -> Iterator[tuple[float | None, Image]]:
    """Yield a still picture, or a video's moments from one pass of its decoder."""
    from crosslens.media.moments import moments_at, picture_of

    with image.content() as content:
        if moments := [seconds for seconds in times if seconds is not None]:
            yield from ((one.seconds, one.image) for one in moments_at(str(content), moments, at_least=at_least))
        else:
            yield None, picture_of(content, None, at_least=at_least, name=image.locator.path)
