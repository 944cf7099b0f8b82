"""Makes items searchable: derives their rows, postings and field values from their listings and edits."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from crosslens.store.assets import Assets
from crosslens.store.backend import Backend, SqlRow
from crosslens.store.captions import Captions
from crosslens.store.changes import Changed, Changes
from crosslens.store.composing import Composed, compose
from crosslens.store.edits import EditLog
from crosslens.store.fields import FieldIndex
from crosslens.store.item_terms import terms_of
from crosslens.store.listing import Listing, State
from crosslens.store.listings import Listings
from crosslens.store.marks import Marks
from crosslens.store.postings import Postings
from crosslens.store.source_views import SourceViews

_PAGE = 2048
_PUBLISHED = (
    *("id", "present", "description", "group_name", "terms", "word_count"),
    *("listing", "segment", "paths", "width", "height"),
)


class _Stored(NamedTuple):
    id: str
    present: bool
    deleted: int
    terms: str
    is_new: bool


_UNPUBLISHED = _Stored(id="", present=False, deleted=0, terms="", is_new=True)


class Publisher:
    """The only writer of what searches read. The caller holds the transaction."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._changes, self._views = backend, Changes(backend), SourceViews(backend)
        self._listings, self._assets, self._edits = Listings(backend), Assets(backend), EditLog(backend)
        self._captions, self._fields, self._postings = (
            Captions(backend, self._changes),
            FieldIndex(backend),
            Postings(backend),
        )

    def publish(
        self, keys: Iterable[int], changed: Changed = "items", *, new: Mapping[int, list[Listing]] = {}
    ) -> None:
        """Bring items up to date. One that nothing lists, or that its owner deleted, is hidden and kept.

        `new` has further items, which were made in this transaction, with all of their listings.
        """
        ascending = sorted({*keys, *new})
        for start in range(0, len(ascending), _PAGE):
            page = ascending[start : start + _PAGE]
            older = [key for key in page if key not in new]
            listings, edits = self._listings.of_items(older), self._edits.of_items(older)
            composed = {key: compose(new.get(key) or listings[key], edits.get(key)) for key in page}
            stored = self._stored(page) if older else dict.fromkeys(page, _UNPUBLISHED)
            self._write(composed, stored, changed)

    def show(self, items: dict[int, Composed], ids: dict[int, str]) -> None:
        """Publish items exactly as given, under ids that are free."""
        self._show(items, ids, self._stored(list(items)))
        self._changes.note("items", items)

    def _write(self, composed: dict[int, Composed | None], stored: dict[int, _Stored], changed: Changed) -> None:
        listed = {key: item for key, item in composed.items() if item and key in stored}
        shown = {key: item for key, item in listed.items() if not stored[key].deleted}
        self._hide({key: row for key, row in stored.items() if row.present and key not in shown})
        ids = self._assign_ids(shown, stored)
        # Ids may change places, and no two present items may ever share one.
        renamed = [key for key in shown if stored[key].present and ids[key] != stored[key].id]
        self._backend.execute("UPDATE items SET present = FALSE WHERE key IN ?", renamed)
        for key, item in listed.items():
            if stored[key].deleted and not stored[key].id.endswith(f":{item.wanted_id}"):
                self._backend.execute("UPDATE items SET id = ? WHERE key = ?", item.wanted_id, key)
        self._show(shown, ids, stored)
        self._changes.note(changed, stored)

    def merge(self, key: int, other: int) -> None:
        """Make two items one, under the first key and with the owner's work on both. The caller publishes it."""
        edits = self._edits.of_item(key)
        edits.take_over(self._edits.of_item(other))
        self._edits.save(key, edits)
        backend = self._backend
        Marks(backend).move(other, key)
        backend.execute("UPDATE listings SET item = ? WHERE item = ?", key, other)
        sql = """
            INSERT INTO clicks SELECT search, ?, position, clicks, bonus FROM clicks WHERE clicks > 0 AND item = ?
            ON CONFLICT (search, item) DO UPDATE SET
            clicks = clicks.clicks + excluded.clicks,
            bonus = CASE WHEN excluded.bonus > clicks.bonus THEN excluded.bonus ELSE clicks.bonus END"""
        backend.execute(sql, key, other)
        backend.execute("DELETE FROM clicks WHERE clicks > 0 AND item = ?", other)
        backend.execute(
            "INSERT INTO item_splits SELECT ?, split FROM item_splits WHERE item = ? ON CONFLICT DO NOTHING", key, other
        )
        self.erase([other])

    def erase(self, keys: list[int]) -> None:
        """Delete items for good, with everything that belongs to them."""
        backend = self._backend
        self._hide({key: row for key, row in self._stored(keys).items() if row.present})
        self._captions.replace({key: [] for key in keys}, known=keys)
        self._listings.delete(backend.column("SELECT key FROM listings WHERE item IN ?", keys))
        for table in ("edits", "marks", "suggestions", "item_splits"):
            backend.execute(f"DELETE FROM {table} WHERE item IN ?", keys)
        backend.execute("DELETE FROM clicks WHERE clicks > 0 AND item IN ?", keys)
        backend.execute("DELETE FROM items WHERE key IN ?", keys)
        self._changes.note("items", keys)

    def _stored(self, keys: list[int]) -> dict[int, _Stored]:
        sql = "SELECT key, id, present, deleted, terms, description = '' FROM items WHERE key IN ?"
        return {row[0]: _Stored(*row[1:]) for row in self._backend.rows(sql, keys)}

    def _hide(self, items: dict[int, _Stored]) -> None:
        """Take present items out of all results. Their captions stay, so that a return needs no encoding."""
        keys = list(items)
        self._postings.replace({key: (row.terms, "") for key, row in items.items()})
        self._fields.delete(keys)
        self._views.delete(keys)
        self._replace_extra_segments(keys, [])
        self._backend.execute("UPDATE items SET present = FALSE, terms = '' WHERE key IN ?", keys)

    def _show(self, items: dict[int, Composed], ids: dict[int, str], stored: dict[int, _Stored]) -> None:
        segments = self._assets.segments(
            [listing.asset.key for item in items.values() for listing in item.pictures if listing.asset]
        )
        rows: list[SqlRow] = []
        extras: list[SqlRow] = []
        postings = {}
        for key, item in items.items():
            terms, word_count = terms_of(item)
            postings[key] = (stored[key].terms, terms)
            own = [
                (listing.key, segment)
                for listing in item.pictures
                if listing.asset
                for segment in segments[listing.asset.key]
            ]
            extras += [(key, *pair) for pair in own[1:]]
            listing, segment = own[0] if own else (None, None)
            words = (item.description.dumps(), item.description.group, terms, word_count)
            rows.append((ids[key], True, *words, listing, segment, item.paths, *item.size, key))
        self._backend.update_rows("items", _PUBLISHED, "key", rows)
        was_present = [key for key in items if stored[key].present]
        self._postings.replace(postings)
        self._fields.delete(was_present)
        self._fields.add(items)
        self._views.delete(was_present)
        self._views.add(items)
        self._replace_extra_segments(was_present, extras)
        known = [key for key in items if not stored[key].is_new]
        self._captions.replace({key: item.description.captions for key, item in items.items()}, known=known)

    def _replace_extra_segments(self, items: list[int], wanted: list[SqlRow]) -> None:
        """Keep the rows that stay the same, so that their cached vectors do."""
        rows = self._backend.rows("SELECT item, listing, segment, key FROM extra_segments WHERE item IN ?", items)
        stored = {row[:3]: row[3] for row in rows}
        new = [row for row in wanted if stored.pop(row, None) is None]
        self._backend.execute("DELETE FROM extra_segments WHERE key IN ?", list(stored.values()))
        added = self._backend.insert("extra_segments", ("item", "listing", "segment"), new)
        self._changes.note("extra_segments", [*stored.values(), *added])

    def _assign_ids(self, items: dict[int, Composed], stored: dict[int, _Stored]) -> dict[int, str]:
        """Give each item a free id. One keeps a prefixed id, so that this does not depend on its neighbours' fate."""
        names = dict(self._backend.rows("SELECT key, name FROM sources"))

        def choices(key: int) -> Iterator[str]:
            wanted = items[key].wanted_id
            prefixed = f"{names[items[key].listings[0].source]}:{wanted}"
            if stored[key].id in (prefixed, f"{prefixed}:{key}"):
                yield stored[key].id
            yield from (wanted, prefixed, f"{prefixed}:{key}")
            yield from (f"{prefixed}:{key}:{number}" for number in itertools.count(2))

        first = {key: next(choices(key)) if stored[key].id else item.wanted_id for key, item in items.items()}
        ids = {key: first[key] for key in items if stored[key].present and stored[key].id == first[key]}
        taken = set(ids.values())
        waiting = [key for key in items if key not in ids]
        contested = set(
            self._backend.column("SELECT id FROM items WHERE present AND id IN ?", [first[key] for key in waiting])
        )
        for key in waiting:
            if first[key] in taken or first[key] in contested:
                ids[key] = next(one for one in choices(key) if one not in taken and self._can_take(one, items))
            else:
                ids[key] = first[key]
            taken.add(ids[key])
        return ids

    def _can_take(self, wanted: str, changing: dict[int, Composed]) -> bool:
        """An id is free, or its holder is getting another, or its holder's source no longer lists it."""
        holder = self._backend.value("SELECT key FROM items WHERE present AND id = ?", wanted)
        if holder is None or holder in changing:
            return True
        if any(listing.state == State.LISTED and not listing.refers for listing in self._listings.of_item(holder)):
            return False
        self._hide(self._stored([holder]))
        self._changes.note("items", [holder])
        return True
