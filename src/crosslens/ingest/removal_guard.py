"""Refuses a run that would remove much of a source, before anything is written."""

from collections import defaultdict

from crosslens.description import Description
from crosslens.errors import NeedsForceError
from crosslens.ingest.fingerprints import Fingerprints
from crosslens.ingest.retiring import Retirer
from crosslens.ingest.scanning import Scan
from crosslens.ingest.streaming import batched
from crosslens.ingest.tally import Tally
from crosslens.sources.places import is_gone
from crosslens.store import Store
from crosslens.store.listing import Listing, State
from crosslens.store.sources import Source
from crosslens.store.staging import Staging

_ALWAYS_ALLOWED = 10


def allowed_removals(item_count: int) -> int:
    """Return how many of a source's items one run may remove: a third of them, or ten."""
    return max(item_count // 3, _ALWAYS_ALLOWED)


def refuse_cut_cell(store: Store, source: Source, scan: Scan, vanished: list[int]) -> None:
    """Raise if rows are missing, and the table ends in the start of what its last cell was, as 12 is of 129."""
    for given_id, text in scan.last_cells if vanished else ():
        for listing in store.listings.with_id(given_id):
            old = Description.loads(listing.words)
            cells = [listing.name, *old.captions, *(cell for name in old.fields for cell in old.spelled(name))]
            if listing.source == source.key and text not in cells and any(cell.startswith(text) for cell in cells):
                raise NeedsForceError(
                    f"{source.name} seems to be cut off in the row of {given_id}, at {text[-40:]!r}, "
                    "so nothing was changed. Export it again, or pass --force to read it as it is."
                )


def refuse_mass_removal(
    store: Store, staging: Staging, source: Source, vanished: list[int], fingerprints: Fingerprints
) -> None:
    """Raise if too many items would go. One that has only moved, or has another picture, does not count."""
    if len(vanished) <= _ALWAYS_ALLOWED:
        return
    total = store.listings.count_items(source.key)
    limit = allowed_removals(total)
    if len(vanished) <= limit:
        return
    leaving = _Leaving(store, source, vanished)
    for listing, stored, _ in staging.changes(source.key):
        if len(leaving.items) <= limit:
            return
        leaving.account_for(listing, stored, fingerprints)
    if len(leaving.items) > limit:
        raise NeedsForceError(
            f"This would remove {len(leaving.items):,} of the {total:,} items of {source.name}, "
            "so nothing was changed. If that is meant, pass --force. If this is a table of changes, pass --partial; "
            "if it is another source, give it a new --name."
        )


class _Leaving:
    """The present items that a source no longer lists, by the clues that would show them to be still there."""

    def __init__(self, store: Store, source: Source, vanished: list[int]) -> None:
        self.items: set[int] = set()
        self._by_id: dict[str, int] = {}
        self._by_path: dict[tuple[str, bool], int] = {}
        self._by_content: dict[bytes, list[int]] = defaultdict(list)
        vanished_keys, retirer = set(vanished), Retirer(store, Tally(store))
        elsewhere = [other.key for other in store.sources.all() if other.key != source.key]
        for keys in batched(vanished, 2048):
            listings = list(store.listings.get(keys).values())
            of_items = store.listings.of_items(list(store.items.ids_of([listing.item for listing in listings])))
            for listing in listings:
                own = [
                    other
                    for other in of_items[listing.item]
                    if other.source == source.key and other.state == State.LISTED and not other.partial
                ]
                if not own or listing.refers or any(other.key not in vanished_keys for other in own):
                    continue
                if not (elsewhere and is_gone(listing.locator) and retirer.copy_of(listing, elsewhere)):
                    self._add(listing)

    def _add(self, listing: Listing) -> None:
        self.items.add(listing.item)
        self._by_path[listing.path, bool(listing.id)] = listing.item
        if listing.id:
            self._by_id[listing.id] = listing.item
        elif listing.asset:
            for digest in {listing.asset.hash, listing.asset.picture}:
                self._by_content[digest].append(listing.item)

    def account_for(self, listing: Listing, stored: Listing | None, fingerprints: Fingerprints) -> None:
        """Strike off the item that a new or changed listing will turn out to be."""
        # A table that gains or loses its id column keeps its items by their paths.
        item = self._by_id.get(listing.id) or self._by_path.get((listing.path, not listing.id))
        if item:
            self.items.discard(item)
        elif not listing.id and self._by_content and not (stored and stored.stamp == listing.stamp):
            for digest in fingerprints.of([listing])[0]:
                waiting = self._by_content.get(digest, [])
                while waiting:
                    if (item := waiting.pop()) in self.items:
                        self.items.discard(item)
                        return
