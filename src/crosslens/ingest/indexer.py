"""Brings the store up to date with a source. Any prefix of the commits is a sound collection."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from crosslens.description import Description
from crosslens.errors import EncoderError, MissingExtraError, SourceError
from crosslens.ingest.backlog import Backlog
from crosslens.ingest.encoding import ImageWork, Wanted
from crosslens.ingest.fingerprints import Fingerprints
from crosslens.ingest.reading import FileReader, Reading, completed, crashed
from crosslens.ingest.ready import VectorReader
from crosslens.ingest.removal_guard import refuse_cut_cell, refuse_mass_removal
from crosslens.ingest.retiring import Retirer
from crosslens.ingest.scanning import Scan, Scanner
from crosslens.ingest.streaming import batched, gathered
from crosslens.ingest.tally import IndexReport, Tally
from crosslens.ingest.versions import source_for
from crosslens.ingest.videos import VideoReader
from crosslens.ingest.workers import Workers
from crosslens.ingest.writing import Writer
from crosslens.media import is_video
from crosslens.progress import Advance, Progress
from crosslens.records import EncoderSpec, Skipped, Unreachable, printable
from crosslens.sources.listing import is_table
from crosslens.sources.vectors import VectorSet, holds_vectors
from crosslens.store import Store
from crosslens.store.listing import State
from crosslens.store.sources import Source
from crosslens.store.spaces import Space
from crosslens.store.staging import Change, Staging

log = logging.getLogger(__name__)


@dataclass
class Indexer:
    """One run. The caller holds the indexer's lock. The encoder is loaded only if there is something to encode."""

    store: Store
    spec: EncoderSpec
    workers: Workers
    backlog: Backlog
    progress: Progress
    after_commit: Callable[[], object]

    def __post_init__(self) -> None:
        self._tally = Tally(self.store)
        self._ready: VectorReader | None = None
        self._has_encoder = True

    def index(self, scanner: Scanner, name: str | None) -> IndexReport:
        """Index a source: images first, so that they can be searched while captions and videos are encoded."""
        store, location = self.store, scanner.location
        source = source_for(store, scanner, name)
        scan = scanner.scan(source)
        scan.skipped += scanner.downloading.run(store, scan.staging, self.progress)
        if not scan.scope:
            self._refuse_empty(source, scan, location)
        if holds_vectors(location):
            self._check_vectors(VectorSet(location))
        staging = scan.staging
        changed = staging.compare(source.key)
        vanished = self._vanished(scan, scanner.busy)
        if not scanner.force:
            refuse_cut_cell(store, source, scan, vanished)
            refuse_mass_removal(store, staging, source, vanished, Fingerprints(store, self._ready))
        space = self._space()
        replaces = source.location if source.location != location else None
        if replaces:
            log.info("%s is the next version of the source %s.", printable(location), source.name)
        with store.transaction():
            # Deltas hold until the tables that they amend are written again.
            outdated = store.listings.partial_keys(source.key) if scan.version != source.version else []
            self._mark_leaving(vanished + outdated)
            source.move_to(location)
            source.options, source.version = replace(scan.options, export=scan.export), scan.version
            store.sources.save(source)
            self._replace_skipped(source, scan)
        if changed and self._has_encoder:
            self.backlog.calibrate(space)
        if changed:
            _warn_of_merged_rows(staging)
            self._check_rewritten_files(staging)
            changes = staging.changes(source.key)
            if staging.has_ids() and not self._ready:
                changes = _marking_repeats(changes)
            self._write(space, source, changes, changed, partial(store.sources.add_skipped, source.key))
        self._finish(space, source)
        _warn_of_doubtful_ids(sorted(self._tally.doubtful_ids))
        counts = self._tally.counts(store.listings.count_items(source.key))
        return IndexReport(
            printable(location),
            **counts,
            skipped=[one for one in store.sources.skipped(source.key) if scan.covers(one.path)],
            name=source.name,
            replaces=replaces and printable(replaces),
            passed_over=scan.passed_over,
        )

    def _replace_skipped(self, source: Source, scan: Scan) -> None:
        sources = self.store.sources
        elsewhere = [one for one in sources.skipped(source.key) if not scan.covers(one.path)]
        sources.clear_skipped(source.key)
        sources.add_skipped(source.key, elsewhere + [one for one in scan.skipped if scan.covers(one.path)])
        if not scan.scope:
            sources.set_passed_over(source.key, scan.passed_over)

    def update(self, scanner: Scanner, name: str | None) -> IndexReport:
        """Apply a delta to a source. Nothing is removed."""
        from crosslens.ingest.delta import Delta, source_to_update

        store = self.store
        source = source_to_update(store, scanner, name)
        scan = scanner.scan(source)
        scan.skipped += scanner.downloading.run(store, scan.staging, self.progress)
        log.info("%s updates the source %s.", printable(scanner.location), source.name)
        space, delta = self._space(), Delta(store, source, scan, printable(scanner.location))
        problems: list[Skipped] = []
        self._write(space, source, _marking_repeats(delta.changes()), scan.staging.count, problems.extend)
        with store.transaction():
            self._mark_leaving(delta.replaced)
        self._finish(space, source)
        counts = self._tally.counts(len(delta.ids) - len(delta.skipped))
        skipped = scan.skipped + delta.skipped + problems
        return IndexReport(
            printable(scanner.location), **counts, skipped=skipped, name=source.name, replaces=None, passed_over=[]
        )

    def _refuse_empty(self, source: Source, scan: Scan, location: str) -> None:
        staging = scan.staging
        if staging.count and not staging.lacks_pictures():
            return
        # Rows about items that other sources list, such as exported labels, are of use without their images.
        ids = staging.ids()
        known = [given_id for given_id in ids if self._is_listed_elsewhere(given_id, source)]
        if 2 * len(known) > len(ids):
            return
        kept = " Nothing was removed; `crosslens remove` forgets a source." if source.key else ""
        if not scan.skipped and is_table(location):
            raise SourceError(f"{location} has no rows below its header.{kept}")
        if not scan.skipped:
            found = "".join(f" {one.count:,} {one.suffix or 'other'}: {one.reason}." for one in scan.passed_over[:3])
            advice = f"Passed over:{found}" if found else "Check the path, and that it is mounted."
            raise SourceError(f"There are no images in {location}. {advice}{kept}")
        first = scan.skipped[0]
        raise SourceError(
            f"No image of {location} was found ({first.path}, {first.reason.partition(', so only')[0]}). "
            f"Check that they are mounted, or give a table's image folder with --images.{kept}"
        )

    def _is_listed_elsewhere(self, given_id: str, source: Source) -> bool:
        listings = self.store.listings.of_item(self.store.items.key_of(given_id) or 0)
        return any(one.source != source.key and one.readable and one.is_live for one in listings)

    def _check_vectors(self, vectors: VectorSet) -> None:
        """Check ready vectors against the encoder that is said to have made them, if it can be loaded."""
        self._ready, space = VectorReader(vectors), self.store.spaces.active()
        width = self.store.vectors(space).width("image") if space and space.spec == self.spec else 0
        try:
            encoder = self.workers.encoder()
            if not encoder.spec.aligned:
                raise SourceError("Ready vectors must come from one model for images and texts, not from a pair.")
            width = width or encoder.encode_texts([""]).shape[1]
        except (EncoderError, MissingExtraError) as error:
            self._has_encoder = False
            log.warning("This collection will answer vector queries only, as its encoder cannot be loaded: %s", error)
        if width and width != vectors.width:
            raise SourceError(
                f"These vectors have {vectors.width} numbers and {self.spec.name}'s have {width}. Check --encoder."
            )

    def _space(self) -> Space:
        """Return the collection's space, making one if it has no items yet."""
        space = self.store.spaces.active()
        if space and self.store.items.last_key():
            return space
        return self.store.spaces.start(self.workers.encoder().spec if self._has_encoder else self.spec)

    def _vanished(self, scan: Scan, busy: frozenset[str]) -> list[int]:
        """Return the listings that the source no longer has, unless they are merely out of reach."""
        vanished = scan.staging.vanished_within(scan.scope) if scan.scope else scan.staging.vanished()
        out_of_reach = busy | {problem.path for problem in scan.skipped if isinstance(problem, Unreachable)}
        if not out_of_reach:
            return vanished
        pages = (self.store.listings.get(keys).values() for keys in batched(vanished, 2048))
        return [
            listing.key for page in pages for listing in page if out_of_reach.isdisjoint(_with_parents(listing.path))
        ]

    def _mark_leaving(self, keys: list[int]) -> None:
        for page in batched(keys, 2048):
            self._tally.watch(listing.item for listing in self.store.listings.get(page).values())
            self.store.listings.set_state(page, State.LEAVING)

    def _check_rewritten_files(self, staging: Staging) -> None:
        """Let files change places: a.jpg may now hold b.jpg's picture, and its own may turn up later in the run."""
        rewritten = staging.rewritten_files()
        if not rewritten:
            return
        with self.progress("Checking touched files", len(rewritten)) as advance:
            for page in batched(rewritten, 512):
                replaced, edited = Fingerprints(self.store, self._ready).overwritten(staging, page)
                with self.store.transaction():
                    self._mark_leaving(replaced)
                    staging.postpone(edited)  # each is an edit, unless its old picture turns up elsewhere first
                advance(len(page))

    def _write(
        self,
        space: Space,
        source: Source,
        changes: Iterable[Change],
        count: int,
        report: Callable[[list[Skipped]], None],
    ) -> None:
        writer = Writer(self.store, self.store.vectors(space), self._tally)
        with closing(self._read(space, source, changes, count)) as commits:
            for readings in commits:
                with self.store.transaction():
                    writer.write(readings)
                    report([problem for reading in readings for problem in reading.problems])
                self.after_commit()

    def _read(self, space: Space, source: Source, changes: Iterable[Change], count: int) -> Generator[list[Reading]]:
        videos: list[Change] = []
        with self.progress("Indexing images", count) as advance:
            if self._ready:
                # Threads would only compete with the writer for the global lock.
                yield from gathered(map(self._ready, batched(changes, VectorReader.batch_size)), advance)
                return
            reader = FileReader(self.store.files.content, source.options.encoding)
            if self.workers.see_the_store:
                reader = replace(reader, store=self.store, space=space)
            self.workers.encoder().prepare()
            wanted, stills = Wanted.by(self.store.vectors(space)), _setting_videos_aside(changes, videos, advance)
            work = ImageWork(reader, wanted, crashed)
            yield from map(completed, self.workers.run_on_images(work, stills, count, advance))
        if videos:
            self.backlog.clear_all(space, self.workers, self.after_commit)  # the photos' captions must not wait
            with self.progress("Indexing videos", len(videos)) as advance:
                yield from self.workers.run_on_videos(VideoReader(reader, wanted), videos, advance)

    def _finish(self, space: Space, source: Source) -> None:
        retirer = Retirer(self.store, self._tally)
        retirer.retire(source.key)
        retirer.follow_copies(source.key)
        self.store.assets.prune()
        if self._has_encoder:
            self.backlog.clear_all(space, self.workers, self.after_commit)


def _setting_videos_aside(changes: Iterable[Change], videos: list[Change], advance: Advance) -> Iterator[Change]:
    for change in changes:
        if change.listing.stamp and is_video(change.listing.path):
            videos.append(change)
            advance(1)
        else:
            yield change


def _marking_repeats(changes: Iterable[Change]) -> Iterator[Change]:
    """Flag the changes whose file came earlier in the run, as a product's variants and their one photo do."""
    seen: set[int] = set()
    for change in changes:
        file = hash(change.listing.path)
        yield change._replace(is_repeat=bool(change.listing.stamp) and file in seen)
        seen.add(file)


def _warn_of_merged_rows(staging: Staging) -> None:
    for name, words in staging.repeats_without_id():
        rows = [Description.loads(line).fields for line in words.split("\n")]
        if any(row.get(field, values) != values for row in rows for field, values in rows[-1].items()):
            log.warning(
                "Rows with different values have the image %s and no id, so they are one item. "
                "To keep them apart, name an id column, as in --column id=sku.",
                name,
            )
            return


def _warn_of_doubtful_ids(ids: list[str]) -> None:
    if ids:
        log.warning(
            "These ids have both another title and another picture now, and keep your edits, labels or deletion: %s. "
            "If one is another product, `revert` it.",
            ", ".join(map(printable, ids[:20])) + (f" and {len(ids) - 20:,} more" if len(ids) > 20 else ""),
        )


def _with_parents(path: str) -> Iterator[str]:
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent
