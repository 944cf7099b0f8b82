"""A table that holds only changes, such as `id,price,stock`. Its rows hold until the source has a new version."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from crosslens.description import Description
from crosslens.errors import NeedsForceError, SourceError
from crosslens.ingest.scanning import Scan, Scanner
from crosslens.ingest.streaming import batched
from crosslens.records import Skipped
from crosslens.sources.listing import is_table
from crosslens.store import Store
from crosslens.store.listing import Listing, State
from crosslens.store.sources import Source
from crosslens.store.staging import Change

_SAMPLE = 500


def source_to_update(store: Store, scanner: Scanner, name: str | None) -> Source:
    """Return the named source, or else the one that has most of a delta's ids."""
    if not is_table(scanner.location):
        raise SourceError("--partial takes a table of ids and changes. Leave it out for a folder.")
    sources = store.sources.all()
    names = ", ".join(source.name for source in sources) or "none"
    if name is not None:
        if source := store.sources.named(name):
            return source
        raise SourceError(f"There is no source {name} to update. The sources: {names}.")
    matches: Counter[int] = Counter()
    errors, left_out = [], []
    for place, source in enumerate(sources):
        try:
            scan = scanner.scan(source)
        except NeedsForceError:
            raise
        except SourceError as error:  # its options may not fit this table
            errors.append(error)
            continue
        ids = scan.staging.ids()
        left_out += [] if ids else scan.skipped[:1]
        found = [_listings_of(store, source, given_id) for given_id in ids[:: 1 + len(ids) // _SAMPLE]]
        # A source that gives the ids goes before one that only lists those items' files.
        matches[place] = sum(2 if own[0].gives_id else 1 for own in found if own)
    ranked = [(sources[place], count) for place, count in matches.most_common(2) if count]
    if not ranked and left_out:
        raise SourceError(f"No row of {scanner.location} can be used ({left_out[0].reason}).")
    if not ranked and errors:
        raise errors[0]
    if not ranked:
        raise SourceError(f"No id of {scanner.location} is in the collection. Give the source with --name: {names}.")
    if len(ranked) == 2 and ranked[0][1] == ranked[1][1]:
        raise SourceError(f"Both {ranked[0][0].name} and {ranked[1][0].name} have these ids. Choose one with --name.")
    return ranked[0][0]


def _listings_of(store: Store, source: Source, given_id: str) -> list[Listing]:
    """Return a source's listings of the item that has an id, in that source or in the collection."""
    found = [one for one in store.listings.with_id(given_id) if one.source == source.key and one.state == State.LISTED]
    if not any(one.gives_id for one in found) and (item := _item_named(store, source, given_id)):
        found = [one for one in store.listings.of_item(item) if one.source == source.key and one.state == State.LISTED]
    return sorted(found, key=lambda one: not one.gives_id)


def _item_named(store: Store, source: Source, name: str) -> int | None:
    """A shop's item is also known by its SKU."""
    if (item := store.items.key_of(name)) or not source.options.export:
        return item
    having = store.listings.among(source.key, store.fields.with_text("sku", [name]).tolist())
    return having.pop() if len(having) == 1 else None


class Delta:
    """Turns a delta's rows into changes. Once they are read, `skipped` has the rows that could not be used."""

    def __init__(self, store: Store, source: Source, scan: Scan, location: str) -> None:
        self._store, self._source, self._scan, self._location = store, source, scan, location
        self.ids = scan.staging.ids()
        self.skipped: list[Skipped] = []
        self.replaced: list[int] = []
        """The listings of pictures that earlier deltas gave, and that this one replaces."""

    def changes(self) -> Iterator[Change]:
        """Yield one change for each id's words, and one for each of its pictures."""
        for ids in batched(self.ids, 1024):
            for given_id, rows in self._scan.staging.with_ids(self._source.key, ids).items():
                yield from self._changes_of(given_id, rows)

    def _changes_of(self, given_id: str, rows: list[Listing]) -> Iterator[Change]:
        words = Description.joined(Description.loads(row.words) for row in rows)
        pictures = [row for row in rows if row.locator]
        stored = _listings_of(self._store, self._source, given_id)
        if not stored and not (pictures or words.captions):
            reason = f"{self._source.name} has no id {given_id!r}, and the row has no title or image to make an item of"
            self.skipped.append(Skipped(self._location, reason))
            return
        template = Listing(None, self._source.key, given_id, "", "", partial=True)
        if stored:
            template.item, template.refers = stored[0].item, not stored[0].gives_id
            template.id = stored[0].id or given_id
        earlier = {one.path: one for one in stored if one.partial}
        old_words = earlier.pop("", None)
        merged = Description.loads(old_words.words if old_words else "")
        if self._source.options.export:
            _follow_stock(words, Description.joined(Description.loads(one.words) for one in stored))
        merged.override(words)
        yield Change(replace(template, words=merged.dumps()), old_words)
        if pictures and template.refers:
            self.skipped.append(Skipped(self._location, f"{given_id!r} is a file, so its picture cannot be changed"))
        elif pictures:
            for row in pictures:
                listing = replace(template, locator=row.locator, name=row.name, stamp=row.stamp, position=row.position)
                yield Change(listing, earlier.pop(row.path, None))
            self.replaced += [one.key for one in earlier.values()]


def _follow_stock(change: Description, earlier: Description) -> None:
    """Let a shop's availability follow a new count, unless the change gives that too."""
    counts = [count for count in change.fields.get("stock", []) if not isinstance(count, str)]
    if counts and "availability" not in change.fields:
        when_empty = "backorder" if "backorder" in earlier.fields.get("availability", []) else "out_of_stock"
        change.fields["availability"] = ["in_stock" if max(counts) > 0 else when_empty]
