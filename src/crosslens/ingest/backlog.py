"""Encodes what a space lacks: captions, regions, or everything for a new encoder. It resumes where it stopped."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from crosslens.encoders.choice import EncoderSlot
from crosslens.errors import EncoderError
from crosslens.ingest.encoding import ImageWork, Wanted, WithEncoding
from crosslens.ingest.stored_images import StoredImage, StoredVideo, encode_videos, read_segment, unread_segment
from crosslens.ingest.streaming import batched
from crosslens.ingest.workers import TEXTS_PER_IMAGE, Workers, encode_texts
from crosslens.progress import Progress, ignore_steps
from crosslens.records import Tuning
from crosslens.store import Store
from crosslens.store.captions import text_hash
from crosslens.store.spaces import Space
from crosslens.store.vectors import Vectors

log = logging.getLogger(__name__)

_TRIAL = 16
Lacking = list[tuple[int, int]]
"""Segments' keys, each with that of a listing which says where its asset is."""


@dataclass(frozen=True)
class Backlog:
    """Works through the items and captions that have changed since a space last looked."""

    store: Store
    slot: EncoderSlot
    progress: Progress

    def tuned_space(self, base: Space, tuning: Tuning) -> Space:
        """Return the space of a tuned form of an encoder, which starts empty."""
        spaces = self.store.spaces
        with self.store.transaction():
            found = next((space for space in spaces.tuned(base) if space.tuning == tuning), None)
            return found or spaces.create(base.spec, "building", tuning, base)

    def clear_all(
        self, base: Space, workers: Workers | None = None, after_commit: Callable[[], object] | None = None
    ) -> None:
        """Bring a space and the tuned forms of it that models use up to date."""
        for space in [base, *self._tuned_in_use(base)]:
            try:
                unread = self.clear(space, workers, after_commit)
            except EncoderError as error:
                if space is base:
                    raise
                log.warning("A fine-tuned model lacks the new items: %s", error)
                continue
            if unread:
                log.warning("%d images cannot be read, so searches may miss them until `index` can.", unread)

    def clear(
        self, space: Space, workers: Workers | None = None, after_commit: Callable[[], object] | None = None
    ) -> int:
        """Encode all that a space lacks, and return the number of images that could not be read."""
        vectors = self.store.vectors(space)
        before = caught_up, incomplete = vectors.progress()
        since, unread = 0 if incomplete else caught_up, set[int]()
        while True:  # until nothing was added while the last pass ran
            until = self.store.changes.latest().number
            images, captions = self.lacking(space, since, until)
            images = [pair for pair in images if pair[0] not in unread]
            if not images and not captions:
                break
            if images and space.base is None:
                self.calibrate(space)
            unread |= self._encode(vectors, images, captions, self._workers(space, workers), after_commit)
            since = until
        if before != (until, bool(unread)):
            with self.store.transaction():
                vectors.set_progress(until, incomplete=bool(unread))
        return len(unread)

    def calibrate(self, space: Space) -> None:
        """Measure the scale of a space's scores, unless that is known on this machine."""
        with self.progress("Calibrating the encoder, once", None):
            self.slot.load(space.spec).calibrate()

    def clear_edit(self, since: int, until: int) -> None:
        """Encode what one edit brought, in each space that searches use, leaving the rest to the indexer."""
        base = self.store.spaces.active()
        for space in [base, *self._tuned_in_use(base)] if base else []:
            images, captions = self.lacking(space, since, until)
            try:
                self._encode(self.store.vectors(space), images, captions, self._workers(space, None), None)
            except EncoderError as error:
                log.warning("The change is saved, and the next `index` encodes it: %s", error)

    def lacking(self, space: Space, since: int, until: int) -> tuple[Lacking, list[int]]:
        """Return the segments and captions, changed between two revisions, that lack what a space keeps of its own."""
        vectors = self.store.vectors(space)
        images = vectors.lacking_images("image", since, until) if space.image_space == space.key else []
        if Wanted.by(vectors).details:  # any encoder's pass gives a perceptual hash, so that shows whether it was made
            images = sorted(dict(images + vectors.lacking_images("perceptual_hash", since, until)).items())
        captions = vectors.lacking_captions(since, until) if space.text_space == space.key else []
        return images, captions

    def fill_in_grid(self, space: Space) -> None:
        """Encode every item that lacks the grid again, having said how long that takes."""
        vectors, workers = self.store.vectors(space), self._workers(space, None)
        if not (lacking := vectors.lacking_images("grid", 0, 0)):
            return
        wanted = Wanted(grid=True, details=False)
        work, trial = ImageWork(read_segment, wanted), list(self._images(lacking[:_TRIAL]))
        work(workers.encoder(), trial[:1])
        start = time.monotonic()
        list(workers.run_on_images(work, trial, len(trial), ignore_steps))
        minutes = max((time.monotonic() - start) / len(trial) * len(lacking) / 60, 1)
        log.info(
            "Encoding the 3×3 grids of %s images takes about %.0f min. If it is stopped, it resumes.",
            f"{len(lacking):,}",
            minutes,
        )
        self._encode_segments(vectors, lacking, workers, wanted)

    def _tuned_in_use(self, base: Space) -> list[Space]:
        return [space for space in self.store.spaces.tuned(base) if space.state == "active"]

    def _workers(self, space: Space, like: Workers | None) -> Workers:
        load = partial(self.slot.load, space.spec, space.tuning)
        return replace(like or Workers(load), encoder=load, weights=self.slot.files(space.tuning))

    def _encode(
        self,
        vectors: Vectors,
        images: Lacking,
        captions: list[int],
        workers: Workers,
        after_commit: Callable[[], object] | None,
    ) -> set[int]:
        """Return the segments that could not be read."""
        unread = self._encode_segments(vectors, images, workers, Wanted.by(vectors)) if images else set()
        if captions:
            with self.progress("Encoding captions", len(captions)) as advance:
                for encoded in workers.run(
                    encode_texts, self._texts(captions), len(captions), advance, per_image=TEXTS_PER_IMAGE
                ):
                    with self.store.transaction():
                        vectors.add_texts(encoded)
                    if after_commit:
                        after_commit()
        return unread

    def _encode_segments(self, vectors: Vectors, lacking: Lacking, workers: Workers, wanted: Wanted) -> set[int]:
        unread = set()
        for results in self._encoded(lacking, workers, wanted):
            unread |= {segment for segment, encoded in results if not encoded}
            with self.store.transaction():
                vectors.add_images({segment: encoded for segment, encoded in results if encoded})
        return unread

    def _encoded(self, lacking: Lacking, workers: Workers, wanted: Wanted) -> Iterator[list[WithEncoding[int]]]:
        times = self.store.assets.times([segment for segment, _ in lacking])
        stills, by_listing = [], defaultdict[int, dict[int, float]](dict)
        for segment, listing in lacking:
            if segment in times:
                by_listing[listing][segment] = times[segment]
            else:
                stills.append((segment, listing))
        if stills:
            with self.progress("Encoding images", len(stills)) as advance:
                work = ImageWork(read_segment, wanted, unread_segment)
                yield from workers.run_on_images(work, self._images(stills), len(stills), advance)
        if by_listing:
            listings, kept = self.store.listings.get(list(by_listing)), self.store.files.content
            videos = [StoredVideo(StoredImage.of(listings.get(key), kept), own) for key, own in by_listing.items()]
            with self.progress("Encoding videos", len(videos)) as advance:
                yield from workers.run_on_videos(partial(encode_videos, wanted), videos, advance)

    def _images(self, lacking: Lacking) -> Iterator[tuple[int, StoredImage | None]]:
        for page in batched(lacking, 1024):
            listings = self.store.listings.get([listing for _, listing in page])
            yield from (
                (segment, StoredImage.of(listings.get(listing), self.store.files.content)) for segment, listing in page
            )

    def _texts(self, captions: list[int]) -> Iterator[tuple[bytes, str]]:
        for page in batched(captions, 1024):
            yield from ((text_hash(text), text) for text in self.store.captions.read(page).values())
