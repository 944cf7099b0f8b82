"""Reading items, and deriving everything searchable from what their sources say."""

import itertools
import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from crosslens.errors import UnknownItemError
from crosslens.records import Description, Integers, Item, Value, printable
from crosslens.store.database import Database
from crosslens.store.keywords import EXACT
from crosslens.store.vectors import Vectors, content_hash
from crosslens.terms import codes, fold, phrase, terms

DELETED_BY_HAND = "EXISTS (SELECT 1 FROM edits WHERE edits.item = items.key AND json_extract(parts, '$.deleted'))"
_CODE_COLUMN = re.compile(r"(^|_)(sku|code|barcode|ean|upc|gtin|isbn|mpn|ref|reference|article|no|number)$")
_PAGE = 4096
_MAX_FIELD_WORDS = 200  # characters; a longer value can be filtered on, but is not searched


def read_items(database: Database, keys: Iterable[int]) -> dict[int, Item]:
    """Return those of the items that are present."""
    sql = """
        SELECT key, id, iif(file_hash IS NULL, NULL, path), width, height, description, keywords
        FROM items LEFT JOIN suggestions ON item = key WHERE key IN (SELECT value FROM json_each(?)) AND present"""
    items = {}
    for key, public_id, path, width, height, stored, suggested in database.execute(sql, json.dumps(list(keys))):
        words = Description(**json.loads(stored))
        fields = {name: values[0] if len(values) == 1 else values for name, values in words.fields.items()}
        path = path and os.fsdecode(path)
        items[key] = Item(
            key,
            public_id,
            path,
            width,
            height,
            words.captions,
            words.keywords,
            words.labels,
            fields,
            json.loads(suggested or "[]"),
        )
    return items


def key_of(database: Database, public_id: str) -> int | None:
    """Return the key of the present item with this id, if there is one."""
    key: int | None = database.value("SELECT key FROM items WHERE id = ? AND present", public_id)
    return key


def find_key(database: Database, public_id: str) -> int:
    """Return the key of the present item with this id."""
    if not (key := key_of(database, printable(public_id))):
        raise UnknownItemError(f"There is no item {printable(public_id)!r}. Use an id from a search.")
    return key


def labelled_keys(database: Database) -> Integers:
    """Return the keys of the items that have a label, in ascending order."""
    return np.unique(database.integers("SELECT item AS n FROM fields WHERE name = 'label'"))


def items_of(database: Database, keys: Integers) -> Iterator[Item]:
    """Yield those of any number of items that are present."""
    for start in range(0, len(keys), _PAGE):
        yield from read_items(database, keys[start : start + _PAGE].tolist()).values()


def item_pages(database: Database) -> Iterator[list[Item]]:
    """Yield all present items in key order, a page at a time."""
    sql, last = "SELECT key AS n FROM items WHERE key > ? AND present ORDER BY key LIMIT ?", 0
    while keys := database.integers(sql, last, _PAGE).tolist():
        yield list(read_items(database, keys).values())
        last = keys[-1]


def read_captions(database: Database, keys: Iterable[int]) -> dict[int, str]:
    """Return the texts of captions."""
    sql = "SELECT key, text FROM captions WHERE key IN (SELECT value FROM json_each(?))"
    return dict(database.execute(sql, json.dumps(list(keys))))


class _Listing(NamedTuple):
    source: str
    name: str
    ids: list[str]
    description: Description


def hide(database: Database, key: int) -> None:
    """Take an item out of all results, keeping what is known of it in case it returns."""
    database.execute("UPDATE items SET present = 0 WHERE key = ?", key)
    database.execute("DELETE FROM words WHERE rowid = ?", key)
    database.execute("DELETE FROM fields WHERE item = ?", key)


def publish(database: Database, vectors: Vectors, key: int) -> None:
    """Join what the item's sources say, and make it searchable. With no source left, it is hidden."""
    sql = """
        SELECT sources.name, listings.name, ids, words, sidecar_words FROM listings
        JOIN sources ON sources.key = source WHERE item = ? AND listed ORDER BY ids IS NULL, source"""
    listings = [
        _Listing(source, name, ids.split("\n") if ids else [], Description.loads(f"{words or ''}\n{beside or ''}"))
        for source, name, ids, words, beside in database.execute(sql, key)
    ]
    old_id, embedded, present = database.execute(
        "SELECT id, embedded, present FROM items WHERE key = ?", key
    ).fetchone()
    if present:
        hide(database, key)
    edits = json.loads(database.value("SELECT parts FROM edits WHERE item = ?", key) or "{}")
    if not listings or edits.get("deleted"):
        return
    description = Description.joined([*(listing.description for listing in listings), Description.loads(embedded)])
    if "date" in description.fields:  # a table or sidecar corrects the camera's clock
        del description.fields["date"][1:]
    _apply(edits, description)
    word_count = _index_words(database, key, description, listings)
    rows = ((name, value, key) for name, value in _fields(description, listings))
    database.execute_many("INSERT OR IGNORE INTO fields VALUES (?, ?, ?)", rows)
    _set_captions(database, vectors, key, description.captions)
    sql = "UPDATE items SET id = ?, present = 1, description = ?, word_count = ? WHERE key = ?"
    database.execute(sql, _free_id(database, key, listings[0], old_id), description.dumps(), word_count, key)


def _apply(edits: dict[str, Any], description: Description) -> None:
    """Captions and keywords are replaced whole. Labels and fields are edited singly, so a source can still add more."""
    description.captions = list(dict.fromkeys(edits.get("captions", description.captions)))
    description.keywords = edits.get("keywords", description.keywords)
    if labels := edits.get("labels"):
        edited = {label.casefold() for label in labels}
        description.labels = [label for label in description.labels if label.casefold() not in edited]
        description.labels += [label for label, wanted in labels.items() if wanted]
    description.fields = {
        name: values for name, values in (description.fields | edits.get("fields", {})).items() if values
    }


def _free_id(database: Database, key: int, listing: _Listing, old_id: str) -> str:
    """Choose the id, keeping a prefixed one so that an item's id does not depend on its neighbours' fate."""
    wanted = listing.ids[0] if listing.ids else listing.name
    choices = [wanted, f"{listing.source}:{wanted}", f"{listing.source}:{wanted}:{key}"]
    extra = (f"{choices[-1]}:{number}" for number in itertools.count(2))
    candidates = itertools.chain([old_id] if old_id in choices else [], choices, extra)
    return next(id_ for id_ in candidates if not key_of(database, id_))


def _index_words(database: Database, key: int, description: Description, listings: list[_Listing]) -> int:
    values = [value for name, values in description.fields.items() if name not in ("split", "date") for value in values]
    columns = [
        description.captions + description.keywords,
        [value for value in values if isinstance(value, str) and len(value) <= _MAX_FIELD_WORDS and "://" not in value],
        description.labels + list(dict.fromkeys(posixpath.splitext(listing.name)[0] for listing in listings)),
    ]
    split = [terms(" ".join(texts)) for texts in columns]
    database.execute("INSERT INTO words (rowid, text, fields, names) VALUES (?, ?, ?, ?)", key, *map(" ".join, split))
    return len(split[0]) + len(split[1])


def _fields(description: Description, listings: list[_Listing]) -> Iterator[tuple[str, Value]]:
    for name, values in description.fields.items():
        for value in values:
            is_date = isinstance(value, str) and value[4:5] == "-" and value[10:11] == "T"
            yield name, fold(value) if isinstance(value, str) and not is_date else value
            if _CODE_COLUMN.search(name):
                yield EXACT["fields"], phrase(str(value))
            elif name != "date":
                yield from ((EXACT["fields"], code) for code in codes(str(value)[:_MAX_FIELD_WORDS]))
    yield from (("label", fold(label)) for label in description.labels)
    for keyword in description.keywords:
        yield "keyword", fold(keyword)
        yield EXACT["text"], phrase(keyword)
    yield from ((EXACT["text"], code) for caption in description.captions for code in codes(caption))
    for listing in listings:
        yield "source", fold(listing.source)
        *folders, file_name = fold(listing.name).split("/")
        yield from (("folder", "/".join(folders[: depth + 1])) for depth in range(len(folders)))
        yield from (
            (EXACT["names"], code) for code in [*map(phrase, listing.ids), *codes(posixpath.splitext(file_name)[0])]
        )


def _set_captions(database: Database, vectors: Vectors, key: int, texts: list[str]) -> None:
    if texts == [text for (text,) in database.execute("SELECT text FROM captions WHERE item = ? ORDER BY key", key)]:
        return
    database.execute("DELETE FROM captions WHERE item = ?", key)
    digests = [content_hash(text.encode()) for text in texts]
    rows = [(key, text, digest, vectors.has("text", digest)) for text, digest in zip(texts, digests, strict=True)]
    database.execute_many("INSERT INTO captions (item, text, hash, encoded) VALUES (?, ?, ?, ?)", rows)
