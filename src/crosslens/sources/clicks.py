"""Click logs in four layouts, streamed as `Asked`, `Shown` and `Unused` records."""

import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from crosslens.errors import SourceError
from crosslens.records import Asked, Shown, Unused
from crosslens.sources.click_values import search_key, tidy_query, whole_number
from crosslens.sources.table import NoHeaderError, Row, Table
from crosslens.sources.ubi import CART_BONUS, PURCHASE_BONUS, TELLING_NAMES, ubi_records, unwrapped
from crosslens.sources.values import identifier

_NAMES = {
    "search": ("search_id", "query_id", "qid", "impression_id"),
    "query": ("query", "user_query", "search_term", "search_query", "q"),
    "id": ("id", "item_id", "product_id", "image_id", "doc_id", "object_id", "item", "image", "file_name", "key"),
    "position": ("position", "rank", "pos"),
    "clicks": ("clicks", "clicked", "click", "click_count", "count"),
    "carted": ("add_to_cart", "added_to_cart", "carted", "carts"),
    "bought": ("purchase", "purchased", "purchases", "bought", "orders"),
}
Record = Asked | Shown | Unused


def read_clicks(path: Path, salt: int = 0) -> Iterator[Record]:
    """Read triads or impressions with a header, Clickture's triads without one, or UBI queries and events.

    A search that has no id is keyed by all the rows before it, starting from `salt`.
    """
    if not path.is_file():
        raise SourceError(f"There is no file {path}. Check the path.")
    table = Table(path, _is_header)
    if path.suffix.lower() == ".json" and isinstance(table.document, dict):
        yield from _records(path, _opensearch_hits(path, table.document), salt)
        return
    try:
        yield from _records(path, table, salt)
    except NoHeaderError:
        yield from _records(path, _headerless(path), salt)


def _is_header(headings: list[str]) -> bool:
    names = unwrapped(dict.fromkeys(headings)).keys()
    return _is_ubi(names) or (_column("query", names) is not None and _column("id", names) is not None)


def _is_ubi(names: Collection[str]) -> bool:
    return not TELLING_NAMES.isdisjoint(names) or ("user_query" in names and not _column("id", names))


def _opensearch_hits(path: Path, answer: dict[str, Any]) -> Iterator[Row]:
    hits = answer["hits"].get("hits") if isinstance(answer.get("hits"), dict) else None
    if not isinstance(hits, list) or not all(isinstance(hit, dict) for hit in hits):
        raise SourceError(f"{path} is neither a list of records nor a search's answer with hits.hits. Export it again.")
    return enumerate(hits, 1)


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


def _records(path: Path, rows: Iterable[Row], salt: int) -> Iterator[Record]:
    reader = _RowReader(rows, salt)
    for number, wrapped in rows:
        cells = wrapped if "query" in wrapped else unwrapped(wrapped)
        if cells.keys() == {"index"}:  # OpenSearch's bulk format has such a line before each record
            continue
        try:
            yield from ubi_records(cells) if _is_ubi(cells) else reader.read(cells)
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

    def read(self, cells: dict[str, Any]) -> Iterator[Record]:
        if (names := tuple(cells)) not in self._layouts:
            self._layouts[names] = [_column(role, names) for role in _NAMES]
            self._has_counts |= _column("clicks", [*names, *getattr(self._rows, "header", ())]) is not None
        values = (cells[name] if name else None for name in self._layouts[names])
        search, query, item, position, clicks, carted, bought = values
        if query is None or item is None:
            yield Unused("rows have no query or no id")
            return
        position = None if position is None else whole_number(position)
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
        count = int(not self._has_counts) if clicks is None else whole_number(clicks)
        bonus = CART_BONUS if carted and whole_number(carted) else 0
        bonus = PURCHASE_BONUS if bought and whole_number(bought) else bonus
        yield Shown(self._key, identifier(item), position, max(count, bool(bonus)), bonus)
