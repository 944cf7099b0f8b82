"""Decides which item a file with no id is: by its content first, so that labels follow it, and then by its path."""

from crosslens.ingest.tally import Tally
from crosslens.media.metadata import Metadata
from crosslens.records import Asset
from crosslens.sources.places import is_gone
from crosslens.store import Store
from crosslens.store.listing import Listing, State


class FileIdentity:
    """Places readable listings that have no id."""

    def __init__(self, store: Store, tally: Tally) -> None:
        self._store, self._tally = store, tally
        self._sources = [source.key for source in store.sources.all()]

    def place(self, listing: Listing) -> Listing | None:
        """Set a listing's item, unless it is a new one. Return the stored listing that it replaces, if any."""
        here = self._store.listings.files_at(listing.path)
        found = (
            self._by_path_and_content(listing, here)
            or self._by_table(listing)
            or self._by_content(listing)
            or self._as_edited(listing, here)
        )
        if not found:
            return None
        listing.item = found.item
        if found.path != listing.path or (not found.is_live and found.name != listing.name):
            self._tally.touch([found.item], "renamed")
            self._leave(found, listing.source)
        own = [
            other
            for other in [found, *here]
            if other.source == listing.source and other.item == found.item and not other.id
        ]
        return own[0] if own else None

    def share(self, listing: Listing) -> None:
        """Tell the other listings of a placed file what it holds now, and which item that is."""
        listings = self._store.listings
        self._tally.touch(listings.set_content(listing.path, listing.stamp, listing.asset))
        others = [
            other
            for other in listings.files_at(listing.path)
            if other.state == State.LISTED and other.item != listing.item
        ]
        self._tally.touch(other.item for other in others)
        for other in others:
            other.item = listing.item
        listings.update(others)

    def _by_path_and_content(self, listing: Listing, here: list[Listing]) -> Listing | None:
        """Find the same file as this source or another lists it, or as this one did before it went missing."""
        same = [
            other
            for other in here
            if other.picture == listing.picture and (other.is_live or other.source == listing.source)
        ]
        best = min(same, key=lambda other: (other.state, other.source != listing.source), default=None)
        if best and not best.is_live:  # a table may have given the file an id meanwhile
            return self._by_table(listing) or best
        return best

    def _by_table(self, listing: Listing) -> Listing | None:
        rows = [row for row in self._store.listings.rows_at(listing.path) if row.gives_id]
        return min(rows, key=lambda row: (row.state, row.key), default=None)

    def _by_content(self, listing: Listing) -> Listing | None:
        """Find a file with the same picture that is no longer where it was. One that still is, is a copy."""
        listings, picture = self._store.listings, listing.picture
        assert picture
        for state in (State.LEAVING, State.GONE):
            if left := listings.showing(picture, listing.source, state, listing.name):
                return left[0]
        for source in self._sources:
            if source == listing.source:
                continue
            for state in State:
                for other in listings.showing(picture, source, state, listing.name):
                    if self._is_nowhere(other.item):
                        return other
        return None

    def _is_nowhere(self, item: int) -> bool:
        """Say whether all of an item's files have gone."""
        files = [
            listing
            for listing in self._store.listings.of_item(item)
            if listing.state == State.LISTED and listing.locator and not listing.refers
        ]
        return all(is_gone(listing.locator) for listing in files)

    def _as_edited(self, listing: Listing, here: list[Listing]) -> Listing | None:
        """Take other pixels under a known name for an edit, unless something says otherwise: cameras reuse names."""
        taken = _date_taken(listing.asset)
        for other in sorted(here, key=lambda other: (other.state, other.source != listing.source)):
            old_taken = _date_taken(other.asset)
            if taken and old_taken:
                is_edit = taken == old_taken
            elif other.is_live and not self._store.edits.deleted_at(other.item):
                is_edit = True
            else:
                is_edit = bool(_words_in(listing.asset)) and _words_in(listing.asset) == _words_in(other.asset)
            if is_edit and (other.is_live or other.source == listing.source):
                return other
        return None

    def _leave(self, old: Listing, source: int) -> None:
        """Record, for the other sources too, that a file is no longer at its old path."""
        listings = self._store.listings
        if old.source != source:
            listings.set_state(
                [other.key for other in listings.files_at(old.path) if other.item == old.item], State.GONE
            )
        if is_gone(old.locator):
            self._tally.touch(listings.set_content(old.path, "", None))


def _date_taken(asset: Asset | None) -> object:
    return Metadata.loads(asset.embedded).fields.get("date") if asset else None


def _words_in(asset: Asset | None) -> list[str]:
    metadata = Metadata.loads(asset.embedded) if asset else Metadata()
    return metadata.titles + metadata.captions + metadata.keywords
