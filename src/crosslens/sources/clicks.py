"""Click logs in four layouts, streamed as `Asked` and `Shown` records."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from crosslens.errors import SourceError
from crosslens.records import Asked, Shown
from crosslens.sources.table import NoHeaderError, Row, Table
from crosslens.sources.values import identifier, plain, readings, tidy_text

_NAMES = {
    "search": ("search_id", "query_id", "qid", "impression_id"),
    "query": ("query", "user_query", "search_term", "search_query", "q"),
    "id": ("id", "item_id", "product_id", "image_id", "doc_id", "object_id", "item", "image", "file_name", "key"),
    "position": ("position", "rank", "pos"),
    "clicks": ("clicks", "clicked", "click", "click_count", "count"),
}
_TRUTH = {"1": 1, "0": 0, "true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0}
_UBI_CLICKS = {"click", "click_through", "product_click", "item_click", "add_to_cart", "purchase"}
_MAX_COUNT = 2**31


def search_key(*parts: object) -> int:
    """Turn what identifies a search into a 64-bit key."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest(), signed=True)


def tidy_query(text: object) -> str:
    """Spell a query in one way, so that its clicks add up."""
    return tidy_text(text).lower()


def read_clicks(path: Path, salt: int = 0) -> Iterator[Asked | Shown]:
    """Read triads or impressions with a header, Clickture's triads without one, or UBI queries and events.

    A search that has no id is keyed by all the rows before it, starting from `salt`.
    """
    if not path.is_file():
        raise SourceError(f"There is no file {path}. Check the path.")
    table = Table(path, lambda names: _column("query", names) is not None and _column("id", names) is not None)
    try:
        yield from _records(path, table, salt)
    except NoHeaderError:
        yield from _records(path, _headerless(path), salt)


def _column(role: str, names: Iterable[str]) -> str | None:
    return next((name for name in _NAMES[role] if name in names), None)


def _headerless(path: Path) -> Iterator[Row]:
    """Clickture has id, query and clicks, split at tabs with no quoting."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                cells = [cell.strip() for cell in line.split("\t")]
                if len(cells) != 3:
                    raise SourceError(
                        f"{path}, line {number} is not an id, a query and a count with tabs between. "
                        "Other layouts need a header with columns named query and id."
                    )
                yield number, dict(zip(("id", "query", "clicks"), cells, strict=True))


def _records(path: Path, rows: Iterable[Row], salt: int) -> Iterator[Asked | Shown]:
    reader = _RowReader(rows, salt)
    for number, cells in rows:
        is_query = "query_response_hit_ids" in cells or ("user_query" in cells and not _column("id", cells))
        try:
            yield from ubi_records(cells) if is_query or "action_name" in cells else reader.read(cells)
        except ValueError as error:
            raise SourceError(f"{path}, row {number}: {error}. Correct it.") from error


class _RowReader:
    """Reads a table's rows in order, working out where each search starts."""

    def __init__(self, rows: Iterable[Row], salt: int) -> None:
        self._rows = rows
        self._layouts: dict[tuple[str, ...], list[str | None]] = {}
        self._asked: tuple[Any, Any] = (None, None)
        self._key = self._count = self._position = 0
        self._history = salt
        self._has_counts = False

    def read(self, cells: dict[str, Any]) -> Iterator[Asked | Shown]:
        if (names := tuple(cells)) not in self._layouts:
            self._layouts[names] = [_column(role, names) for role in _NAMES]
            self._has_counts |= _column("clicks", [*names, *getattr(self._rows, "header", ())]) is not None
        search, query, item, position, clicks = (cells[name] if name else None for name in self._layouts[names])
        if query is None or item is None:
            return
        position = None if position is None else _whole(position)
        same_list = self._asked == (search, query) or (
            self._asked[0] == search and tidy_query(self._asked[1]) == tidy_query(query)
        )
        if search is None:
            # Known by all that came before it, so that a log which has grown adds only its new rows.
            self._history = zlib.crc32(ascii((tidy_query(query), str(item), str(clicks))).encode(), self._history)
            self._count += 1
            same_list &= position is not None and position > self._position
        if not same_list:
            text = tidy_query(query)
            self._key = self._count << 32 | self._history if search is None else search_key(identifier(search), text)
            yield Asked(self._key, text, is_chained=search is None)
        self._asked, self._position = (search, query), position or 0
        yield Shown(
            self._key, identifier(item), position, int(not self._has_counts) if clicks is None else _whole(clicks)
        )


def _whole(cell: Any) -> int:
    text = str(plain(cell))
    if text.isdecimal() and len(text) < 10:
        return int(text)
    values = [_TRUTH.get(text.lower()), *readings(text).values()]
    # Of the two readings of 1.000, only the larger can be a count that was written with a separator.
    whole = [value for value in values if isinstance(value, int) and 0 <= value < _MAX_COUNT]
    if not whole:
        raise ValueError(f"{text[:40]!r} is not a count or a position")
    return max(whole)


def ubi_records(record: dict[str, Any]) -> Iterator[Asked | Shown]:
    """Read one User Behavior Insights 1.3 query or event. They are joined by `query_id`, in either order."""
    if not record.get("query_id"):
        return
    key = search_key(str(plain(record["query_id"])))
    if record.get("user_query"):
        yield Asked(key, tidy_query(record["user_query"]))
    try:
        for rank, item in enumerate(record.get("query_response_hit_ids") or [], 1):
            yield Shown(key, identifier(item), rank, 0)
        action, attributes = str(record.get("action_name", "")).lower(), record.get("event_attributes") or {}
        item, position = (
            (attributes.get("object") or {}).get("object_id"),
            (attributes.get("position") or {}).get("ordinal"),
        )
    except (AttributeError, TypeError) as error:
        raise ValueError("this is not a User Behavior Insights query or event") from error
    if item is not None and (action in _UBI_CLICKS or action == "impression"):
        position = position.get("index") if isinstance(position, dict) else position
        yield Shown(key, identifier(item), None if position is None else _whole(position), int(action in _UBI_CLICKS))
