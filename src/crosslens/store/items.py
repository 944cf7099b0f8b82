"""Reads items as they were last published."""

import json
import os
from collections.abc import Iterable, Iterator

from crosslens.errors import UnknownItemError
from crosslens.locators import in_s3, is_url
from crosslens.media import SUFFIXES, suffix_in
from crosslens.records import Integers, Item, printable
from crosslens.store.backend import Backend, SqlRow
from crosslens.store.index_keys import index_key
from crosslens.store.listing import State
from crosslens.store.vectors import Pictures
from crosslens.terms import fold

_PAGE = 4096
_SELECT = """
    SELECT key, id, paths, width, height, description, keywords
    FROM items LEFT JOIN suggestions ON item = key WHERE present"""


class Items:
    """An item is present unless no source lists it or its owner has deleted it."""

    def __init__(self, backend: Backend, uploads: str) -> None:
        self._backend, self._uploads = backend, uploads

    def create(self, count: int) -> list[int]:
        """Return the keys of new items, which are hidden until they are published."""
        return list(self._backend.insert("items", ("id",), [("",)] * count))

    def read(self, keys: Iterable[int], source: int | None = None) -> dict[int, Item]:
        """Return those of the items that are present. Given a source, they have nothing that only others say."""
        items = {
            row[0]: self._item(row) for row in self._backend.rows(f"{_SELECT} AND key IN ? ORDER BY key", list(keys))
        }
        return items if source is None else items | self._read_views(list(items), source)

    def _read_views(self, keys: list[int], source: int) -> dict[int, Item]:
        """Return those of the items that other sources change, as one source alone describes them."""
        sql = """
            SELECT key, id, views.paths, views.width, views.height, views.description, NULL
            FROM source_views AS views JOIN items ON key = item WHERE source = ? AND item IN ?"""
        return {row[0]: self._item(row) for row in self._backend.rows(sql, source, keys)}

    def with_view(self, source: int) -> Integers:
        """Return the keys of the items that a source describes otherwise than all of theirs together do."""
        return self._backend.integers("SELECT item AS n FROM source_views WHERE source = ?", source)

    def stream(self, keys: Integers) -> Iterator[Item]:
        """Yield those of any number of items that are present, in the order of ascending `keys`."""
        for start in range(0, len(keys), _PAGE):
            page = self.read(keys[start : start + _PAGE].tolist())
            yield from (page[key] for key in sorted(page))

    def pages(self) -> Iterator[list[Item]]:
        """Yield all present items in key order, a page at a time."""
        last = 0
        while rows := self._backend.rows(f"{_SELECT} AND key > ? ORDER BY key LIMIT ?", last, _PAGE):
            yield [self._item(row) for row in rows]
            last = rows[-1][0]

    def _item(self, row: SqlRow) -> Item:
        key, public_id, joined_paths, width, height, description, suggested = row
        parts = json.loads(description)
        spellings = parts.get("spellings", {})
        paths = [self._shown_path(path) for path in os.fsdecode(joined_paths).split("\0")] if joined_paths else []
        fields, display = {}, {}
        for name, values in parts.get("fields", {}).items():
            fields[name] = values[0] if len(values) == 1 else values
            display[name] = ", ".join(spellings.get(name) or map(str, values))
        return Item(
            key,
            public_id,
            paths[0] if paths else None,
            width,
            height,
            parts.get("captions", []),
            parts.get("keywords", []),
            parts.get("labels", []),
            fields,
            json.loads(suggested) if suggested else [],
            paths,
            display,
            parts.get("group"),
        )

    def _shown_path(self, path: str) -> str:
        return path if os.path.isabs(path) or in_s3(path) or is_url(path) else os.path.join(self._uploads, path)

    def key_of(self, public_id: str) -> int | None:
        """Return the key of the present item with this id, if there is one."""
        key: int | None = self._backend.value("SELECT key FROM items WHERE id = ? AND present", printable(public_id))
        return key

    def find(self, id_or_path: str) -> int:
        """Return the key of the present item with this id, or else with this picture."""
        if key := self.key_of(id_or_path):
            return key
        found = self._at_path(id_or_path, "present")
        if len(found) > 1:
            ids = ", ".join(public_id for _, public_id in found[:5])
            raise UnknownItemError(f"Several items have the picture {printable(id_or_path)}. Give an id: {ids}.")
        if not found:
            hint = "It is deleted; `revert` restores it" if self.find_deleted(id_or_path) else "Use an id from a search"
            raise UnknownItemError(f"There is no item {printable(id_or_path)!r}. {hint}.")
        return found[0][0]

    def find_deleted(self, id_or_path: str) -> list[int]:
        """Return the keys of the deleted items with this id or picture, the last to be deleted first."""
        sql = "SELECT key FROM items WHERE NOT present AND deleted > 0 AND id = ? ORDER BY deleted DESC"
        return self._backend.column(sql, printable(id_or_path)) or [
            key for key, _ in self._at_path(id_or_path, "deleted > 0")
        ]

    def _at_path(self, path: str, condition: str) -> list[tuple[int, str]]:
        try:
            is_exact = in_s3(path) or is_url(path) or path.startswith(self._uploads + os.sep)
            stored = path if is_exact else os.path.realpath(os.path.expanduser(path))
            encoded = os.fsencode(stored.removeprefix(self._uploads + os.sep))
        except ValueError:  # no file has such a name
            return []
        sql = f"""
            SELECT DISTINCT items.key, items.id FROM listings CROSS JOIN items
            WHERE items.key = item AND path = ? AND state != ? AND {condition} ORDER BY items.key LIMIT 6"""
        return self._backend.rows(sql, encoded, State.GONE)

    def last_with_id(self, public_id: str) -> int | None:
        """Return the key of the item that has this id or, if none is present, that had it last."""
        sql = "SELECT max(key) FROM items WHERE NOT present AND id = ?"
        return self.key_of(public_id) or self._backend.value(sql, printable(public_id))

    def ids_of(self, keys: list[int]) -> dict[int, str]:
        """Return the ids of those of the items that are present."""
        return dict(self._backend.rows("SELECT key, id FROM items WHERE present AND key IN ?", keys))

    def last_ids(self) -> dict[int, str]:
        """Return the id that each item has, or had last."""
        return dict(self._backend.stream("SELECT key, id FROM items"))

    def groups(self, *, by_source: bool) -> dict[int, tuple[str, int | None]]:
        """Return each grouped item's group and, if asked, the first source that lists it."""
        source = "(SELECT min(source) FROM listings WHERE item = items.key)" if by_source else "NULL"
        rows = self._backend.rows(f"SELECT key, group_name, {source} FROM items WHERE present AND group_name != ''")
        return {key: (group, first_source) for key, group, first_source in rows}

    def areas(self, keys: list[int]) -> dict[int, int]:
        """Return the number of pixels in the items' first pictures."""
        return dict(self._backend.rows("SELECT key, coalesce(width * height, 0) FROM items WHERE key IN ?", keys))

    def pictures(self, table: Pictures, keys: list[int]) -> dict[int, tuple[str, float | None]]:
        """Return the paths, as `Item.paths` has them, of some first or further pictures, with any moment's time."""
        sql = f"""
            SELECT own.key, path, seconds FROM {table} AS own
            JOIN listings ON listings.key = listing JOIN segments ON segments.key = segment WHERE own.key IN ?"""
        rows = self._backend.rows(sql, keys)
        return {key: (self._shown_path(os.fsdecode(path)), seconds) for key, path, seconds in rows}

    def stack_leads(self, keys: list[int]) -> dict[int, int]:
        """Return, for those of the items that are in a stack, the key of the member that the stack is named after."""
        sql = """
            SELECT items.key, group_name, path, name FROM items JOIN listings ON item = items.key
            WHERE group_name != '' AND listings.id = '' AND state = ? AND items.key IN ?"""
        leads = {}
        for key, group, path, name in self._backend.rows(sql, State.LISTED, keys):
            beside = os.path.join(os.path.dirname(os.fsdecode(path)), os.path.basename(group))
            if name != group and (found := self._at_path(beside, "present")):
                leads[key] = found[0][0]
        return leads

    def stack_of(self, key: int) -> list[int]:
        """Return the keys of the other present members of an item's stack."""
        sql = """
            SELECT group_name, path FROM items JOIN listings ON item = items.key
            WHERE group_name != '' AND listings.id = '' AND state = ? AND items.key = ?"""
        for group, path in self._backend.rows(sql, State.LISTED, key):
            folder = os.path.join(os.path.dirname(path), b"")
            sql = f"""
                SELECT DISTINCT own.item FROM text_values AS own CROSS JOIN listings
                WHERE own.name = 'group' AND value = ? AND listings.item = own.item AND own.item != ? AND id = ''
                AND state = ? AND substr(path, 1, {len(folder)}) = ? ORDER BY own.item"""
            if suffix_in(group) in SUFFIXES:  # else it is a table's group
                return self._backend.column(sql, index_key(fold(group)), key, State.LISTED, folder)
        return []

    def cover(self, key: int, source: int | None = None) -> int | None:
        """Return the key of the listing of an item's first picture, or of the first that one source gives it."""
        rows = self._backend.rows("SELECT listing FROM source_views WHERE item = ? AND source = ?", key, source)
        rows = rows or self._backend.rows("SELECT listing FROM items WHERE present AND key = ?", key)
        return rows[0][0] if rows else None

    def last_key(self) -> int:
        """Return the highest key, or 0 if there is no item, present or not."""
        return int(self._backend.value("SELECT max(key) FROM items") or 0)

    def count(self) -> int:
        """Count the present items."""
        return int(self._backend.value("SELECT count(*) FROM items WHERE present"))

    def count_after(self, key: int) -> int:
        """Count the present items that are newer than one."""
        return int(self._backend.value("SELECT count(CASE WHEN present THEN 1 END) FROM items WHERE key > ?", key))

    def hidden(self) -> list[tuple[int, str, bool]]:
        """Return the key and last id of each item that is not present, and whether its owner deleted it."""
        return self._backend.rows("SELECT key, id, deleted > 0 FROM items WHERE NOT present ORDER BY id, key")

    def has_ready_vectors(self) -> bool:
        """Say whether any present item came as a vector, and so cannot be encoded again."""
        return bool(
            self._backend.value("SELECT 1 FROM items WHERE present AND segment IS NOT NULL AND width IS NULL LIMIT 1")
        )

    def suggest(self, keywords: dict[int, list[str]]) -> None:
        """Replace items' suggested keywords."""
        sql = """
            INSERT INTO suggestions SELECT key, ? FROM items WHERE key = ?
            ON CONFLICT (item) DO UPDATE SET keywords = excluded.keywords"""
        with self._backend.transaction():
            self._backend.execute_many(sql, ((json.dumps(own), key) for key, own in keywords.items()))
