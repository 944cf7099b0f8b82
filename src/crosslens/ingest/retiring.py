"""Ends a run: lets go of what the source no longer lists, and has items follow their files to other places."""

from collections.abc import Iterable

from crosslens.ingest import streaming
from crosslens.ingest.row_identity import RowIdentity
from crosslens.ingest.tally import Tally
from crosslens.sources.places import is_gone
from crosslens.store import Store
from crosslens.store.listing import Listing, State

_PROBED = 8


class Retirer:
    """Each method commits in short transactions, and can be run again after a kill."""

    def __init__(self, store: Store, tally: Tally) -> None:
        self._store, self._tally = store, tally
        self._sources = [source.key for source in store.sources.all()]

    def retire(self, source: int) -> None:
        """Settle the listings that are leaving, and have not turned up elsewhere in the source."""
        listings = self._store.listings
        for keys in streaming.batched(listings.keys(source, State.LEAVING), streaming.COMMIT_ROWS):
            with self._store.transaction():
                for key in keys:
                    for listing in listings.get([key]).values():  # one at a time, since items may merge
                        self._retire(listing)
                self._tally.publish()

    def _retire(self, listing: Listing) -> None:
        listings = self._store.listings
        others = [other for other in listings.of_item(listing.item) if other.key != listing.key and other.is_live]
        is_replaced = any(
            (other.source, other.id, other.state) == (listing.source, listing.id, State.LISTED) for other in others
        )
        if is_replaced or listing.refers:
            listings.delete([listing.key])
        else:
            listings.set_state([listing.key], State.GONE)
        self._tally.touch([listing.item], "updated")
        if is_gone(listing.locator):
            self._tally.touch(listings.set_content(listing.path, "", None))
        if listing.id:
            if any(not other.id for other in others):
                RowIdentity(self._store, self._tally).release_files(listing.item)
        elif is_gone(listing.locator) and all(other.refers or other.path == listing.path for other in others):
            self.hand_over(listing, self._sources)

    def follow_copies(self, source: int) -> None:
        """Join this source's items with their originals in sources that have gone since they were copied."""
        listings = self._store.listings
        for old in self._sources:
            probed = listings.sample(old, _PROBED) if old != source else []
            if not probed or not all(is_gone(listing.locator) for listing in probed):
                continue
            for keys in streaming.batched(listings.copied(old, source), streaming.COMMIT_ROWS):
                with self._store.transaction():
                    for key in keys:
                        for listing in listings.get([key]).values():
                            self._follow_copy(listing, source)
                    self._tally.publish()

    def _follow_copy(self, listing: Listing, source: int) -> None:
        if not is_gone(listing.locator):
            return
        listings = self._store.listings
        theirs = [
            other for other in listings.of_item(listing.item) if other.source == source and other.state == State.LISTED
        ]
        # A table's rows go only where the new source has the rows too, since they may say more than the files.
        is_here = any(other.id == listing.id and other.readable and not is_gone(other.locator) for other in theirs)
        if is_here or (not listing.id and self.hand_over(listing, [source], only_to_newer=True)):
            listings.set_state([listing.key], State.GONE)
            self._tally.touch([listing.item])

    def hand_over(self, listing: Listing, sources: Iterable[int], *, only_to_newer: bool = False) -> bool:
        """Make a file's item one with that of a copy, if it has one. Say whether it did."""
        copy = self.copy_of(listing, sources)
        if not copy:
            return False
        is_original = listing.item < copy.item
        has_moved = is_original and copy.source != listing.source
        if not has_moved and (only_to_newer or not self._store.edits.with_work([listing.item])):
            return False
        # A file that was deleted as a duplicate must not take the copy that was kept along with it.
        deleted_at = self._store.edits.deleted_at(listing.item)
        if deleted_at and (not is_original or copy.revision <= deleted_at):
            return False
        kept, merged = sorted((listing.item, copy.item))
        self._tally.watch([kept, merged])
        self._tally.merge(kept, merged)
        self._tally.touch([kept], "renamed")
        return True

    def copy_of(self, listing: Listing, sources: Iterable[int]) -> Listing | None:
        """Return another file with the same picture, which is a present item of its own."""
        listings = self._store.listings
        if not listing.picture or any(other.gives_id for other in listings.of_item(listing.item)):
            return None
        for source in sources:
            for copy in listings.showing(listing.picture, source, State.LISTED, listing.name):
                if (
                    copy.item == listing.item
                    or not copy.readable
                    or is_gone(copy.locator)
                    or self._store.edits.deleted_at(copy.item)
                ):
                    continue
                theirs = listings.of_item(copy.item)
                # One that has taken over from another file of the same source is spoken for.
                is_taken = source != listing.source and any(other.source == listing.source for other in theirs)
                if not is_taken and not any(other.gives_id for other in theirs):
                    return copy
        return None
