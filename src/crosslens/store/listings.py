"""Finds and stores listings."""

import operator
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from crosslens.records import Asset, Integers
from crosslens.store import locator_columns
from crosslens.store.backend import Backend, SqlRow
from crosslens.store.listing import Listing, State

_ALIKE = 64  # candidates among identical pictures, of which a folder can hold any number
_NAMESAKES = 4096  # how many of those are searched for one with the same name
_OWN = (
    *("source", "id", "name", "stamp", "words", "sidecars", "position", "partial"),
    *("item", "state", "readable", "sidecar_words", "recheck", "refers", "revision"),
)
_WRITTEN = (*locator_columns.NAMES, *_OWN, "asset")
_READ = ", ".join(
    [
        *(f"listings.{name}" for name in (*locator_columns.NAMES, *_OWN, "key")),
        *(f"assets.{name}" for name in Asset._fields),
    ]
)
_SELECT = f"SELECT {_READ} FROM listings LEFT JOIN assets ON assets.key = asset"
_SELECT_BY_PICTURE = f"SELECT {_READ} FROM assets CROSS JOIN listings WHERE assets.key = asset AND picture = ?"
_own_columns, _key = operator.attrgetter(*_OWN), operator.attrgetter("key")
_LOCATOR_END = len(locator_columns.NAMES)
_ASSET_START = _LOCATOR_END + len(_OWN) + 1


def _from_row(row: SqlRow) -> Listing:
    asset = Asset(*row[_ASSET_START:]) if row[_ASSET_START] else None
    locator = locator_columns.from_columns(*row[:_LOCATOR_END])
    return Listing(locator, *row[_LOCATOR_END:_ASSET_START], asset)  # type: ignore[call-arg]


def _to_row(listing: Listing) -> SqlRow:
    return (
        *locator_columns.to_columns(listing.locator),
        *_own_columns(listing),
        listing.asset.key if listing.asset else None,
    )


class Listings:
    """Reads and writes listings, each with its asset."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def _where(self, condition: str, *parameters: Any) -> list[Listing]:
        found = map(_from_row, self._backend.rows(f"{_SELECT} WHERE {condition}", *parameters))
        return sorted(found, key=_key)

    def get(self, keys: list[int]) -> dict[int, Listing]:
        """Return those of the listings that exist."""
        return {listing.key: listing for listing in self._where("listings.key IN ?", keys)}

    def of_items(self, items: list[int]) -> dict[int, list[Listing]]:
        """Return each item's listings."""
        found = defaultdict(list)
        for listing in self._where("item IN ?", items):
            found[listing.item].append(listing)
        return found

    def of_item(self, item: int) -> list[Listing]:
        """Return an item's listings."""
        return self._where("item = ?", item)

    def with_id(self, given_id: str) -> list[Listing]:
        """Return the listings, of any source, that have a table's id."""
        return self._where("id = ? AND id != ''", given_id)

    def files_at(self, path: str) -> list[Listing]:
        """Return the listings of a path that have no id."""
        return self._where("path = ? AND id = ''", os.fsencode(path))

    def rows_at(self, path: str, limit: int = _ALIKE) -> list[Listing]:
        """Return some of the live listings of a path that have an id. A placeholder can have any number."""
        return self._where(
            "path = ? AND id > '' AND state != ? ORDER BY id, listings.key LIMIT ?",
            os.fsencode(path),
            State.GONE,
            limit,
        )

    def showing(self, picture: bytes, source: int, state: State, name: str) -> list[Listing]:
        """Return some of a source's listings of a picture that have no id, those with the given name first."""
        sql = f"{_SELECT_BY_PICTURE} AND source = ? AND state = ? AND id = '' LIMIT {_ALIKE}"
        found = sorted(map(_from_row, self._backend.rows(sql, picture, source, state)), key=_key)
        if len(found) == _ALIKE:
            sql = f"""
                SELECT key FROM (
                    SELECT listings.key, name FROM assets CROSS JOIN listings
                    WHERE assets.key = asset AND picture = ? AND source = ? AND state = ? AND id = '' LIMIT {_NAMESAKES}
                ) AS alike WHERE name = ?"""
            found += self.get(self._backend.column(sql, picture, source, state, name)).values()
        return sorted(
            found, key=lambda listing: (listing.name != name, os.path.basename(listing.name) != os.path.basename(name))
        )

    def asset_at(self, path: str, stamp: str) -> Asset | None:
        """Return what a file held when it had a stamp, if a listing knows."""
        found = self._where("path = ? AND stamp = ? AND readable LIMIT 1", os.fsencode(path), stamp)
        return found[0].asset if found else None

    def is_shared(self, listing: Listing) -> bool:
        """Say whether its source gives the listing's asset to another id too."""
        sql = "SELECT 1 FROM listings WHERE asset = ? AND source = ? AND id != ? AND id != '' LIMIT 1"
        return bool(listing.asset and self._backend.value(sql, listing.asset.key, listing.source, listing.id))

    def known_ids(self, ids: list[str]) -> set[str]:
        """Return those of the ids that a listing or an item has."""
        listed = self._backend.column("SELECT id FROM listings WHERE id != '' AND id IN ?", ids)
        return {*listed, *self._backend.column("SELECT id FROM items WHERE present AND id IN ?", ids)}

    def known_files(self, paths: list[str]) -> set[str]:
        """Return those of the paths that are listed, or were, without an id."""
        sql = "SELECT path FROM listings WHERE id = '' AND path IN ?"
        return set(map(os.fsdecode, self._backend.column(sql, list(map(os.fsencode, paths)))))

    def known_paths(self, paths: list[str]) -> set[str]:
        """Return those of the paths that any listing has."""
        sql = "SELECT DISTINCT path FROM listings WHERE path IN ?"
        return set(map(os.fsdecode, self._backend.column(sql, list(map(os.fsencode, paths)))))

    def keys(self, source: int, state: State) -> list[int]:
        """Return the keys of a source's listings in one state, in ascending order."""
        sql = "SELECT key AS n FROM listings WHERE source = ? AND state = ?"
        return sorted(self._backend.integers(sql, source, state).tolist())

    def kinds(self, source: int) -> set[str]:
        """Return the kinds of locator that a source has, as `locator_columns` names them."""
        return set(self._backend.column("SELECT DISTINCT kind FROM listings WHERE source = ?", source))

    def partial_keys(self, source: int) -> list[int]:
        """Return the keys of what deltas have added to a source."""
        return self._backend.column(
            "SELECT key FROM listings WHERE partial AND source = ? AND state != ?", source, State.GONE
        )

    def sample(self, source: int, count: int) -> list[Listing]:
        """Return the first listings that a source still lists."""
        return self._where("source = ? AND state = ? ORDER BY item LIMIT ?", source, State.LISTED, count)

    def copied(self, source: int, other: int) -> list[int]:
        """Return the keys of a source's listings whose pictures another source lists too."""
        sql = """
            SELECT listings.key AS n FROM assets CROSS JOIN listings
            WHERE assets.key = asset AND source = ? AND state = ? AND picture IN (
                SELECT picture FROM listings JOIN assets ON assets.key = asset WHERE source = ? AND state = ?
            )"""
        return sorted(self._backend.integers(sql, source, State.LISTED, other, State.LISTED).tolist())

    def items_of(self, source: int, *, gone_too: bool = False) -> Integers:
        """Return the items that a source lists. One with several listings is repeated."""
        sql = "SELECT item AS n FROM listings WHERE source = ? AND state <= ?"
        return self._backend.integers(sql, source, State.GONE if gone_too else State.LEAVING)

    def items_holding(self, assets: list[int]) -> list[int]:
        """Return the items that have any of some assets."""
        return self._backend.column("SELECT item FROM listings WHERE state != ? AND asset IN ?", State.GONE, assets)

    def count_items(self, source: int) -> int:
        """Count the items that a source lists."""
        sql = "SELECT count(DISTINCT item) FROM listings WHERE source = ? AND state = ?"
        return int(self._backend.value(sql, source, State.LISTED))

    def among(self, source: int, items: list[int], *, leaving_too: bool = True) -> set[int]:
        """Return those of the items that a source lists."""
        sql = "SELECT item FROM listings WHERE source = ? AND state IN (?, ?) AND item IN ?"
        return set(
            self._backend.column(sql, source, State.LISTED, State.LEAVING if leaving_too else State.LISTED, items)
        )

    def only_in(self, source: int) -> list[int]:
        """Return the items that no other source knows of, except by referring to them."""
        sql = """
            SELECT item AS n FROM listings AS own WHERE source = ? AND NOT EXISTS (
                SELECT 1 FROM listings WHERE item = own.item AND source != own.source AND (own.refers OR NOT refers)
            )"""
        return sorted(set(self._backend.integers(sql, source).tolist()))

    def items_under(self, folder: str) -> Integers:
        """Return the items that have a picture in a folder or its subfolders."""
        prefix = os.fsencode(os.path.join(folder, ""))
        sql = "SELECT item AS n FROM listings WHERE path BETWEEN ? AND ? AND state != ?"
        return self._backend.integers(sql, prefix, prefix + b"\xff", State.GONE)

    def add(self, listings: Sequence[Listing]) -> None:
        """Store new listings, and give them their keys."""
        keys = self._backend.insert("listings", _WRITTEN, [_to_row(listing) for listing in listings])
        for listing, key in zip(listings, keys, strict=True):
            listing.key = key

    def update(self, listings: Sequence[Listing]) -> None:
        """Store changed listings."""
        self._discard_assets([listing.key for listing in listings])
        self._backend.update_rows("listings", _WRITTEN, "key", [(*_to_row(one), one.key) for one in listings])

    def set_state(self, keys: list[int], state: State) -> None:
        """Mark listings."""
        self._backend.execute("UPDATE listings SET state = ? WHERE key IN ?", state, keys)

    def set_content(self, path: str, stamp: str, asset: Asset | None) -> list[int]:
        """Tell the live listings of a path that its file now holds another asset, or none. Return their items."""
        stale = "readable" if asset is None else f"(NOT readable OR asset != {asset.key:d})"
        sql = f"SELECT key, item FROM listings WHERE path = ? AND state = ? AND {stale}"
        rows = self._backend.rows(sql, os.fsencode(path), State.LISTED)
        keys = [key for key, _ in rows]
        self._discard_assets(keys)
        sql = "UPDATE listings SET stamp = ?, readable = ?, asset = coalesce(?, asset) WHERE key IN ?"
        self._backend.execute(sql, stamp, asset is not None, asset.key if asset else None, keys)
        return [item for _, item in rows]

    def delete(self, keys: list[int]) -> None:
        """Forget listings."""
        self._discard_assets(keys)
        self._backend.execute("DELETE FROM listings WHERE key IN ?", keys)

    def delete_source(self, source: int) -> None:
        """Forget all of a source's listings."""
        self.delete(self._backend.column("SELECT key FROM listings WHERE source = ?", source))

    def _discard_assets(self, keys: list[int]) -> None:
        """Note assets that may be losing their last listing, for `Assets.prune`."""
        sql = """
            INSERT INTO discarded SELECT asset FROM listings
            WHERE asset IS NOT NULL AND key IN ? ON CONFLICT DO NOTHING"""
        self._backend.execute(sql, keys)
