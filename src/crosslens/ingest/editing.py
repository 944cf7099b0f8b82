"""Changes that the owner makes by hand. They need no indexer's lock, and they survive indexing."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from crosslens.encoders.base import Encoder
from crosslens.errors import ImageError, QueryError
from crosslens.files import write_durably
from crosslens.ingest.reading import FileReader
from crosslens.ingest.scan import Change
from crosslens.ingest.writing import Writer
from crosslens.media.decode import suffix_of
from crosslens.records import Description, printable
from crosslens.sources.stamps import stamp_of
from crosslens.sources.table import column_name
from crosslens.sources.values import plain, tidy_text
from crosslens.store.database import Database
from crosslens.store.items import find_key, publish, read_items
from crosslens.store.sources import save_source, source_at
from crosslens.store.vectors import Vectors, content_hash

UPLOADS = "uploads"


def _tidy(texts: Sequence[str]) -> list[str]:
    return [tidy for text in ([texts] if isinstance(texts, str) else texts) if (tidy := tidy_text(text))]


class Editor:
    """Edits items, given by their public ids."""

    def __init__(self, database: Database, encoder: Callable[[], Encoder], vectors: Vectors) -> None:
        self._database, self._encoder, self._vectors = database, encoder, vectors

    def label(self, ids: Sequence[str], add: Sequence[str], remove: Sequence[str]) -> None:
        """Add and remove labels, for all of the items or none."""
        changes = dict.fromkeys(_tidy(remove), False) | dict.fromkeys(_tidy(add), True)
        with self._database.transaction():
            for key in [find_key(self._database, id_) for id_ in ids]:
                self._amend(key, labels=changes)

    def update(self, public_id: str, **parts: Any) -> int:
        """Replace an item's captions, keywords, labels or fields. Return its key."""
        tidied = self._tidied(parts)
        with self._database.transaction():
            self._replace(key := find_key(self._database, public_id), tidied)
        return key

    def add(self, content: bytes, public_id: str | None, **parts: Any) -> int:
        """Keep an image's bytes in the collection's own folder, and index it. Return its key."""
        database, tidied = self._database, self._tidied(parts)
        public_id = next(iter(_tidy(public_id or "")), None)
        name = content_hash(content + ascii(public_id).encode()).hex() + suffix_of(content)
        path = database.folder / UPLOADS / name
        existed = path.exists()
        write_durably(path, content)
        try:
            change = Change(os.fsencode(path), name, stamp_of(path.stat()), public_id, None, None)
            reader = FileReader((database, self._vectors), bool(self._vectors.width("regions")), "utf-8")
            (reading,) = reader(self._encoder(), [change])
            if reading.problems:
                raise ImageError(f"Cannot add the image: {reading.problems[0].reason}.")
            with database.transaction():
                if database.value("SELECT 1 FROM items WHERE id = ? AND present AND path != ?", public_id, change.path):
                    raise QueryError(f"The id {public_id!r} is taken. Choose another, or update that item.")
                save_source(database, source := source_at(database, str(path.parent)))
                Writer(database, self._vectors, source.key).write([reading])
                self._replace(
                    key := database.value("SELECT key FROM items WHERE path = ?", change.path),
                    tidied | {"deleted": False},
                )
        except BaseException:
            if not existed:
                path.unlink()
            raise
        return int(key)

    def delete(self, public_id: str) -> None:
        """Take an item out for good. An uploaded file goes with it; a source's file is not touched."""
        with self._database.transaction():
            key = find_key(self._database, public_id)
            path = os.fsdecode(self._database.value("SELECT path FROM items WHERE key = ?", key))
            if uploaded := os.path.dirname(path) == str(self._database.folder / UPLOADS):
                self._database.execute("DELETE FROM items WHERE key = ?", key)
            else:
                self._amend(key, deleted=True)
        if uploaded and os.path.exists(path):
            os.unlink(path)

    def _tidied(self, parts: dict[str, Any]) -> dict[str, Any]:
        tidied: dict[str, Any] = {
            name: _tidy(texts) for name, texts in parts.items() if name != "fields" and texts is not None
        }
        if parts.get("fields") is not None:
            lists = {
                column_name(printable(name)): cell if isinstance(cell, list) else [cell]
                for name, cell in parts["fields"].items()
            }
            tidied["fields"] = {
                name: [plain(cell) for cell in cells if cell is not None] for name, cells in lists.items() if name
            }
        self._vectors.of_words(tidied.get("captions", []), lambda texts: self._encoder().encode_texts(texts))
        return tidied

    def _replace(self, key: int, parts: dict[str, Any]) -> None:
        if "labels" in parts:
            item = read_items(self._database, [key]).get(key)
            parts["labels"] = dict.fromkeys((item or Description()).labels, False) | dict.fromkeys(
                parts["labels"], True
            )
        self._amend(key, **parts)

    def _amend(self, key: int, **parts: Any) -> None:
        edits = json.loads(self._database.value("SELECT parts FROM edits WHERE item = ?", key) or "{}")
        for name in {"labels", "fields"} & set(parts):
            changed = {label.casefold() for label in parts[name]}
            parts[name] = {
                old: value for old, value in edits.get(name, {}).items() if old.casefold() not in changed
            } | parts[name]
        self._database.execute("INSERT OR REPLACE INTO edits VALUES (?, ?)", key, json.dumps(edits | parts))
        publish(self._database, self._vectors, key)
