"""Records what was read: assets, vectors and listings."""

from crosslens.ingest.file_identity import FileIdentity
from crosslens.ingest.reading import Reading
from crosslens.ingest.row_identity import RowIdentity
from crosslens.ingest.tally import Tally
from crosslens.media.metadata import is_current, says_the_same
from crosslens.records import Asset
from crosslens.store import Store
from crosslens.store.listing import Listing, State
from crosslens.store.vectors import Vectors


class Writer:
    """Writes a source's changes, a batch at a time. The caller holds the transaction."""

    def __init__(self, store: Store, vectors: Vectors, tally: Tally) -> None:
        self._store, self._vectors, self._tally = store, vectors, tally
        self._rows, self._files = RowIdentity(store, tally), FileIdentity(store, tally)
        self._unreachable: set[str] = set()
        self._revision = 0

    def write(self, readings: list[Reading]) -> None:
        """Record a batch, and publish its items."""
        store = self._store
        self._revision = store.changes.latest().number + 1
        self._resolve_repeats(readings)
        known_pictures = self._store_assets(readings)
        self._vectors.add_texts(reading.caption_vector for reading in readings if reading.caption_vector)
        # What was read ahead may be stale by now.
        stored = store.listings.get([reading.change.stored.key for reading in readings if reading.change.stored])
        in_place, to_place = [], []
        for reading in readings:
            old = stored.get(reading.change.stored.key) if reading.change.stored else None
            listing = _filled_in(reading, old)
            if not (listing.id or listing.readable):
                self._record_unreadable(reading, listing)
            elif old and _keeps_its_item(listing, old):
                listing.item, listing.refers = old.item, old.refers
                self._succeed(listing, old)
                in_place.append(listing)
            elif not (reading.is_unreachable and not listing.id):
                to_place.append(listing)
        store.listings.update(in_place)
        self._place_all(to_place, known_pictures)
        self._tally.publish()
        self._tally.encoded += sum(reading.used_encoder for reading in readings)

    def _resolve_repeats(self, readings: list[Reading]) -> None:
        """Give each repeated file the outcome of its first reading."""
        assets: dict[str, Asset | None] = {}
        for reading in readings:
            listing = reading.change.listing
            if reading.is_unreachable:
                self._unreachable.add(listing.path)
            if reading.change.is_repeat:
                if listing.path not in assets:
                    assets[listing.path] = self._store.listings.asset_at(listing.path, listing.stamp)
                reading.asset, reading.is_unreachable = assets[listing.path], listing.path in self._unreachable
            else:
                assets[listing.path] = reading.asset

    def _store_assets(self, readings: list[Reading]) -> set[bytes]:
        """Give each reading its stored asset. Return the pictures that the collection had before this batch."""
        assets = self._store.assets
        known = assets.by_hash([reading.asset.hash for reading in readings if reading.asset])
        encoded = {reading.asset.hash: reading.encoded for reading in readings if reading.asset and reading.encoded}
        new = {
            reading.asset.hash: reading.asset
            for reading in readings
            if reading.asset and reading.asset.hash not in known
        }
        # Equal pixels are the same picture too. That covers the formats whose metadata cannot be left out of a hash.
        inputs = {digest: one.input_hash for digest, one in encoded.items() if one.input_hash and digest in new}
        pictures = self._vectors.pictures_of_inputs(list(inputs.values()))
        for digest, pixels in inputs.items():
            new[digest] = new[digest]._replace(picture=pictures.setdefault(pixels, new[digest].picture))
        known_pictures = assets.known_pictures([asset.picture for asset in new.values()])
        known_pictures.update(asset.picture for asset in known.values())
        videos = {
            one.asset.hash: one.moments for one in readings if one.asset and one.moments and one.asset.hash in new
        }
        times = {digest: [seconds for seconds, _ in moments] for digest, moments in videos.items()}
        stored = known | self._renew_metadata(readings, known) | assets.add(new.values(), times)
        segments = assets.segments([stored[digest].key for digest in (*encoded, *videos)])
        for digest, moments in videos.items():
            by_moment = zip(segments[stored[digest].key], (one for _, one in moments), strict=True)
            self._vectors.add_images(dict(by_moment), published=False)
        for are_new in (True, False):
            by_segment = {
                segments[stored[digest].key][0]: one for digest, one in encoded.items() if (digest in new) == are_new
            }
            self._vectors.add_images(by_segment, published=not are_new)
        for reading in readings:
            reading.asset = stored[reading.asset.hash] if reading.asset else None
        return known_pictures

    def _renew_metadata(self, readings: list[Reading], known: dict[bytes, Asset]) -> dict[bytes, Asset]:
        """Store the metadata of known assets that was read again, and return those assets."""
        renewed = {}
        for asset in (reading.asset for reading in readings if reading.asset and reading.asset.hash in known):
            old = known[asset.hash]
            if is_current(asset.embedded) and not is_current(old.embedded):
                renewed[asset.hash] = old._replace(embedded=asset.embedded)
        self._store.assets.set_metadata(renewed.values())
        gained = [one.key for one in renewed.values() if not says_the_same(one.embedded, known[one.hash].embedded)]
        self._tally.touch(self._store.listings.items_holding(gained), "updated")
        return renewed

    def _record_unreadable(self, reading: Reading, listing: Listing) -> None:
        """Hide a damaged file's item, which keeps its place in case the file was only half saved."""
        listings = self._store.listings
        for old in listings.files_at(listing.path):
            if old.source == listing.source and old.is_live:
                old.state, old.recheck = State.LISTED, True
                listings.update([old])
                break
        if not reading.is_unreachable:
            self._tally.touch(listings.set_content(listing.path, "", None))

    def _succeed(self, listing: Listing, old: Listing | None) -> None:
        """Let a listing take the place of an old one."""
        is_same = old is not None and old.is_live and (old.words, old.picture) == (listing.words, listing.picture)
        listing.revision = old.revision if old and is_same else self._revision
        listing.key = old.key if old else 0
        is_unchanged = old is not None and is_same and _details(old) == _details(listing)
        self._tally.touch([listing.item], None if is_unchanged else "updated")

    def _place_all(self, listings: list[Listing], known_pictures: set[bytes]) -> None:
        """Find each listing's item. Runs of those that have nothing in common with any other are added in bulk."""
        stored = self._store.listings
        ids = stored.known_ids([listing.id for listing in listings if listing.id])
        files = stored.known_files([listing.path for listing in listings if listing.id and listing.locator])
        paths = stored.known_paths([listing.path for listing in listings if not listing.id])
        unrelated: list[Listing] = []
        for listing in listings:
            path = listing.path
            if listing.id:
                is_related = listing.id in ids or path in files
                ids.add(listing.id)
            else:
                is_related = path in paths or listing.picture in known_pictures
                files.add(path)
            paths.add(path)
            if is_related or listing.item:
                self._add_items(unrelated)
                unrelated = []
                self._place(listing)
            else:
                unrelated.append(listing)
        self._add_items(unrelated)

    def _add_items(self, listings: list[Listing]) -> None:
        if listings:
            keys = self._store.items.create(len(listings))
            for listing, key in zip(listings, keys, strict=True):
                listing.item, listing.revision = key, self._revision
            self._store.listings.add(listings)
            self._tally.add(listings)

    def _place(self, listing: Listing) -> None:
        old = None
        if not listing.item:  # else it is an upload or a delta, whose item is known
            old = self._rows.place(listing) if listing.id else self._files.place(listing)
        listing.item = listing.item or self._store.items.create(1)[0]
        self._succeed(listing, old)
        if old:
            self._store.listings.update([listing])
        else:
            self._store.listings.add([listing])
        if not listing.id:
            self._files.share(listing)
        elif old and old.path != listing.path:
            self._rows.release_files(listing.item)


def _filled_in(reading: Reading, old: Listing | None) -> Listing:
    """Complete a listing from its reading. Whatever could not be reached stays as it was, and is tried again."""
    listing = reading.change.listing
    listing.asset, listing.readable = reading.asset, reading.asset is not None
    listing.recheck = reading.sidecars_failed or reading.is_partial or (bool(listing.stamp) and not listing.readable)
    if old and not listing.readable:
        listing.asset = old.asset
        if reading.is_unreachable:
            listing.stamp, listing.readable = old.stamp, old.readable
    if old and reading.sidecars_failed:
        listing.sidecar_words = old.sidecar_words or listing.sidecar_words
    return listing


def _keeps_its_item(listing: Listing, old: Listing) -> bool:
    """Say whether a listing can replace its stored self without anything else being looked at."""
    if old.state != State.LISTED:
        return False
    if listing.id:
        return listing.partial or not (old.recheck or old.refers)
    return old.readable and listing.asset == old.asset


def _details(listing: Listing) -> tuple[object, ...]:
    return listing.name, listing.stamp, listing.readable, listing.sidecars, listing.sidecar_words, listing.position
