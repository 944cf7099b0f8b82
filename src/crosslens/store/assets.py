"""Assets, and the segments that they are cut into."""

from collections.abc import Iterable, Mapping, Sequence

from crosslens.records import Asset
from crosslens.store.backend import Backend
from crosslens.store.previews import preview_name

_COLUMNS = ", ".join(Asset._fields)


class Assets:
    """An asset is stored once, however many files hold it. A still picture is one segment, and so is each moment."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def by_hash(self, hashes: list[bytes]) -> dict[bytes, Asset]:
        """Return those of the assets that are stored."""
        return {
            row[0]: Asset(*row) for row in self._backend.rows(f"SELECT {_COLUMNS} FROM assets WHERE hash IN ?", hashes)
        }

    def known_pictures(self, pictures: list[bytes]) -> set[bytes]:
        """Return those of the pictures that some asset shows."""
        return set(self._backend.column("SELECT picture FROM assets WHERE picture IN ?", pictures))

    def add(self, assets: Iterable[Asset], moments: Mapping[bytes, Sequence[float]] = {}) -> dict[bytes, Asset]:
        """Store new, distinct assets, and return them with their keys. `moments` are videos' times, by their hashes."""
        rows = [asset[:-1] for asset in assets]
        keys = self._backend.insert("assets", Asset._fields[:-1], rows)
        added = {row[0]: Asset(*row, key) for row, key in zip(rows, keys, strict=True)}
        stills = [(asset.key,) for asset in added.values() if asset.hash not in moments]
        self._backend.insert("segments", ("asset",), stills)
        timed = [(asset.key, seconds) for asset in added.values() for seconds in moments.get(asset.hash, ())]
        self._backend.insert("segments", ("asset", "seconds"), timed)
        return added

    def set_metadata(self, assets: Iterable[Asset]) -> None:
        """Store what stored assets have `embedded` now."""
        self._backend.update_rows("assets", ("embedded",), "hash", [(one.embedded, one.hash) for one in assets])

    def times(self, segments: list[int]) -> dict[int, float]:
        """Return the times of those of the segments that are moments."""
        return dict(self._backend.rows("SELECT key, seconds FROM segments WHERE seconds >= 0 AND key IN ?", segments))

    def moments(self, asset: int) -> dict[int, float | None]:
        """Return an asset's segments in order, each with its time. That of a still picture is None."""
        return dict(self._backend.rows("SELECT key, seconds FROM segments WHERE asset = ? ORDER BY key", asset))

    def segments(self, assets: list[int]) -> dict[int, list[int]]:
        """Return the keys of each asset's segments, in order."""
        found: dict[int, list[int]] = {}
        for asset, key in self._backend.rows(
            "SELECT asset, key FROM segments WHERE asset IN ? ORDER BY asset, key", assets
        ):
            found.setdefault(asset, []).append(key)
        return found

    def last_segment(self) -> int:
        """Return the highest key of a segment, or 0."""
        return int(self._backend.value("SELECT max(key) FROM segments") or 0)

    def prune(self) -> None:
        """Delete the assets that have lost their last listing, with their segments, vectors and previews."""
        backend = self._backend
        with backend.transaction():
            sql = "SELECT asset FROM discarded WHERE NOT EXISTS (SELECT 1 FROM listings WHERE asset = discarded.asset)"
            unused = backend.column(sql)
            segments = backend.column("SELECT key FROM segments WHERE asset IN ?", unused)
            backend.execute("DELETE FROM vectors WHERE segment IN ?", segments)
            backend.execute("DELETE FROM segments WHERE asset IN ?", unused)
            backend.execute("DELETE FROM assets WHERE key IN ?", unused)
            backend.execute("DELETE FROM discarded")
        backend.files.delete(map(preview_name, segments))
