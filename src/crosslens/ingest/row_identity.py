"""Decides which item a table's row is: the one with its id, whatever has happened to its pictures."""

import os

from crosslens.description import Description
from crosslens.ingest.tally import Tally
from crosslens.ingest.titles import are_alike, titles_of
from crosslens.store import Store
from crosslens.store.listing import Listing, State


class RowIdentity:
    """Places listings that have an id."""

    def __init__(self, store: Store, tally: Tally) -> None:
        self._store, self._tally = store, tally

    def place(self, listing: Listing) -> Listing | None:
        """Set a listing's item, unless it is a new one. Return the stored listing that it replaces, if any."""
        same_id = self._store.listings.with_id(listing.id)
        own = [other for other in same_id if other.source == listing.source]
        if live := [other for other in own if other.is_live]:
            listing.item = self._one_item(listing.id, live)
            listing.refers = all(other.refers for other in live) and _has_only_labels(listing)
            if self._may_be_another_product(listing, live):
                self._tally.doubtful_ids.add(listing.id)
        else:
            self._recognise(listing, same_id)
        if not listing.refers:
            self._adopt_files(listing)
        # A live listing of another picture stays: the item may have both, and the end of the run settles that.
        replaceable = [
            other
            for other in own
            if other.partial == listing.partial
            and (other in live or other.item == listing.item)
            and (other.path == listing.path or not other.is_live)
        ]
        return max(replaceable, key=lambda other: other.path == listing.path, default=None)

    def _one_item(self, given_id: str, live: list[Listing]) -> int:
        """Return the item of a source's id. Format 1 made one for each picture, and those become one."""
        items = sorted({other.item for other in live})
        if len(items) > 1 and (holder := self._store.items.key_of(given_id)) in items:
            items.sort(key=lambda item: item != holder)
        for other in items[1:]:
            if not self._store.edits.deleted_at(other):  # deleting one as a duplicate did not delete the product
                self._store.edits.set_deleted(items[0], 0)
            self._tally.merge(items[0], other)
        return items[0]

    def _may_be_another_product(self, listing: Listing, live: list[Listing]) -> bool:
        """Say whether an item that its owner has worked on gets both another title and another picture."""
        if not listing.readable or any(other.state != State.LEAVING for other in live):
            return False
        titles, old_titles = titles_of([listing]), titles_of(live)
        if not titles or not old_titles or titles & old_titles or are_alike(titles, old_titles):
            return False
        if any(_shows_the_same(listing, other) for other in live):
            return False
        edits = self._store.edits
        return bool(edits.deleted_at(listing.item) or len(edits.with_work([listing.item])))

    def _recognise(self, listing: Listing, same_id: list[Listing]) -> None:
        """Look for the item among those that had this id before, or have it from another source."""
        holder = self._store.items.key_of(listing.id)
        ordered = sorted(same_id, key=lambda other: (other.source != listing.source, not other.is_live, -other.key))
        candidates = dict.fromkeys([*(other.item for other in ordered), *([holder] if holder else [])])
        for item in candidates:
            theirs = self._store.listings.of_item(item)
            own = [other for other in theirs if other.source == listing.source and other.id]
            if any(other.is_live for other in own):  # it is another row of this table
                continue
            if self._is_returning(listing, own) if own else self._is_same(listing, theirs, item == holder):
                listing.item = item
                listing.refers = item == holder and _has_only_labels(listing)
                return

    def _is_returning(self, listing: Listing, earlier: list[Listing]) -> bool:
        """A shop may give a dropped product's id to another, which then has another title and another picture."""
        titles, old_titles = titles_of([listing]), titles_of(earlier)
        if not titles or not old_titles or titles & old_titles:
            return True
        same = [other for other in earlier if _shows_the_same(listing, other)]
        # A picture that other ids have too may be a placeholder, so the titles must at least be alike.
        return any(not self._store.listings.is_shared(other) or are_alike(titles, old_titles) for other in same)

    def _is_same(self, listing: Listing, theirs: list[Listing], is_present: bool) -> bool:
        """Tables number their rows alike, so an id means the same item only if the rest does not say otherwise."""
        if any(_shows_the_same(listing, other) for other in theirs):
            return True
        if listing.readable and any(other.asset for other in theirs):
            return False
        if titles := titles_of([listing]):
            return bool(titles & titles_of(theirs))
        file_names = {"", *(os.path.basename(other.path) for other in theirs)}
        return is_present and (os.path.basename(listing.path) in file_names or _has_only_labels(listing))

    def _adopt_files(self, listing: Listing) -> None:
        """A file that a folder lists is no item of its own once a table gives it an id."""
        if not listing.path:
            return
        for file in self._store.listings.files_at(listing.path):
            if not file.is_live or file.item == listing.item:
                continue
            rows = [other for other in self._store.listings.of_item(file.item) if other.gives_id]
            if not rows and not listing.item:
                listing.item = file.item
            elif not rows:
                self._tally.merge(listing.item, file.item)
            elif not any(other.is_live for other in rows):  # a dropped product's work must not pass to this one
                listing.item = listing.item or self._store.items.create(1)[0]
                self._move([file], listing.item)

    def release_files(self, item: int) -> None:
        """Part an item from the files that its table no longer gives it, but that a folder still lists."""
        listings = [listing for listing in self._store.listings.of_item(item) if listing.is_live]
        rows = [listing for listing in listings if listing.gives_id and listing.state == State.LISTED]
        by_path: dict[str, list[Listing]] = {}
        for file in listings:
            if not file.id and not any(_shows_the_same(file, row) for row in rows):
                by_path.setdefault(file.path, []).append(file)
        for path, files in by_path.items():
            others = [row for row in self._store.listings.rows_at(path) if row.gives_id and row.item != item]
            if others:
                self._move(files, others[0].item)
            elif rows:
                self._move(files, self._store.items.create(1)[0])

    def _move(self, files: list[Listing], item: int) -> None:
        self._tally.touch([item, *(file.item for file in files)])
        for file in files:
            file.item = item
        self._store.listings.update(files)


def _has_only_labels(listing: Listing) -> bool:
    """Say whether a row is like those of exported labels, which describe an item and do not make one."""
    words = Description.loads(listing.words)
    return bool(words.labels) and not (words.captions or words.keywords or words.fields)


def _shows_the_same(listing: Listing, other: Listing) -> bool:
    if listing.picture and other.picture:
        return listing.picture == other.picture or (listing.path == other.path and other.is_live)
    return bool(listing.path) and listing.path == other.path
