"""Looks at what files hold before a run writes anything, so that it knows which have moved or changed places."""

from contextlib import suppress
from dataclasses import dataclass

from crosslens.ingest.ready import VectorReader
from crosslens.media.content import file_hash, picture_hash
from crosslens.sources.places import content_at
from crosslens.store import Store
from crosslens.store.listing import Listing
from crosslens.store.staging import Change, Staging


@dataclass(frozen=True)
class Fingerprints:
    """Hashes files without decoding them. `ready` reads a source of vectors instead."""

    store: Store
    ready: VectorReader | None

    def of(self, listings: list[Listing]) -> list[list[bytes]]:
        """Return the hashes of each file and of its picture. One that cannot be read has none."""
        if self.ready:
            readings = self.ready([Change(listing) for listing in listings])
            return [[reading.asset.hash] if reading.asset else [] for reading in readings]
        return [self._of_file(listing) for listing in listings]

    def _of_file(self, listing: Listing) -> list[bytes]:
        with suppress(OSError):
            if listing.locator:
                with content_at(listing.locator, self.store.files.content) as content:
                    digest = file_hash(content)
                    known = self.store.assets.by_hash([digest]).get(digest)
                    return [digest, known.picture if known else picture_hash(content) or digest]
        return []

    def overwritten(self, staging: Staging, rewritten: list[tuple[int, int]]) -> tuple[list[int], list[int]]:
        """Of some of `Staging.rewritten_files`, find those that hold another picture now.

        Returns their stored listings' keys, and the places of those whose picture is new to the collection.
        """
        now = staging.at([place for place, _ in rewritten])
        stored = self.store.listings.get([key for _, key in rewritten])
        fingerprints = dict(zip(now, self.of(list(now.values())), strict=True))
        keys, new_places = [], []
        for place, key in rewritten:
            hashes, old = fingerprints.get(place), stored[key].asset
            if hashes and old and {old.hash, old.picture}.isdisjoint(hashes):
                keys.append(key)
                if not self.store.assets.known_pictures(hashes):
                    new_places.append(place)
        return keys, new_places
