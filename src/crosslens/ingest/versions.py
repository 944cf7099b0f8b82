"""Decides which source a location is: a known one, the next version of a known table, or a new one."""

from dataclasses import replace

from crosslens.description import Description
from crosslens.errors import NeedsForceError, SourceError
from crosslens.ingest.removal_guard import allowed_removals
from crosslens.ingest.scanning import Scan, Scanner
from crosslens.ingest.titles import one_extends_other, titles_of
from crosslens.sources.listing import is_table
from crosslens.sources.places import may_exist
from crosslens.store import Store
from crosslens.store.sources import UPLOADS, Source
from crosslens.store.staging import Change

_SAMPLE = 500


def source_for(store: Store, scanner: Scanner, name: str | None) -> Source:
    """Return the source as it is stored, or an unsaved one."""
    here = store.sources.at(scanner.location)
    if name is not None:
        return _named(store, scanner.location, name, here)
    if here:
        return here
    source = _earlier_version(store, scanner) or store.sources.new(scanner.location)
    if not scanner.force and source.superseded.get(scanner.location) == scanner.scan(source).version:
        raise NeedsForceError(
            f"{scanner.location} is an earlier version of {source.name}, which is now {source.location}, "
            "so nothing was changed. To go back to it, pass --force."
        )
    return source


def _named(store: Store, location: str, name: str, here: Source | None) -> Source:
    named = store.sources.named(name)
    if named and named.location == UPLOADS:
        raise SourceError(f"{name} is the source of uploaded images. Choose another --name.")
    if named and here and named.key != here.key:
        raise SourceError(
            f"{location} is the source {here.name} already. To make it part of {name}, first `remove` {here.name}."
        )
    source = named or here or store.sources.new(location)
    source.name = name
    return source


def _earlier_version(store: Store, scanner: Scanner) -> Source | None:
    if not is_table(scanner.location):
        return None
    best, most_repeated = None, 0.0
    for source in reversed(store.sources.all()):
        if not is_table(source.location):
            continue
        if source.options.images and not may_exist(source.options.images):  # they have moved, perhaps with the table
            source.options = replace(source.options, images=None)
        try:
            scan = scanner.scan(source)
        except NeedsForceError:
            raise
        except SourceError:  # its options do not fit this table
            continue
        if (repeated := _repeated_items(store, scan, source)) > most_repeated:
            best, most_repeated = source, repeated
    return best


def _repeated_items(store: Store, scan: Scan, source: Source) -> float:
    """Estimate how many of a source's items a table repeats, or return 0 if it is not its next version."""
    shared, sample = scan.staging.overlap(source.key, _SAMPLE)
    if not sample or not _has_most_columns(sample):
        return 0
    repeated = shared * sum(map(_repeats, sample)) / len(sample)
    old_count, new_count = store.listings.count_items(source.key), scan.staging.count_items()
    if 2 * repeated <= min(old_count, new_count):
        return 0
    # A small part of a table is taken for a cut-off version only where the guard against removals then speaks up.
    is_small_part = 2 * shared < old_count and old_count - shared <= allowed_removals(old_count)
    return 0 if is_small_part else repeated


def _has_most_columns(sample: list[Change]) -> bool:
    """A table that says other things about the same items, such as their labels, adds to the first."""
    new = {part for change in sample for part in _parts(change.listing.words)}
    old = {part for change in sample if change.stored for part in _parts(change.stored.words)}
    return 2 * len(old & new) > len(old) or old == new


def _parts(words: str) -> list[str]:
    description = Description.loads(words)
    return [f" {name}" for name in ("captions", "keywords", "labels") if getattr(description, name)] + list(
        description.fields
    )


def _repeats(change: Change) -> bool:
    """Say whether a row has its stored title, or its stored picture and no title that contradicts it."""
    new, old = change.listing, change.stored
    assert old
    titles, old_titles = titles_of([new]), titles_of([old])
    if titles & old_titles:
        return True
    if titles and old_titles and not one_extends_other(titles, old_titles):
        return False
    size, old_size = (listing.stamp.partition(" ")[0] for listing in (new, old))
    return new.path == old.path or (new.name, size) == (old.name, old_size)
