"""Streams the rows of a table, whatever its format, as dictionaries with tidy column names."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from crosslens.errors import SourceError
from crosslens.sources.separated import MAX_CELL, SEPARATORS, SeparatedRows, cell_too_long, cells_of

Row = tuple[int, dict[str, Any]]
"""The number under which the user's editor shows a row, and its cells that are not empty."""

MAX_JSON_BYTES = 1 << 30
_HEADER_WITHIN = 50
_LONGEST_HEADER = 1 << 20


class NoHeaderError(SourceError):
    """No row near the top names the columns that the caller needs."""


@functools.lru_cache(maxsize=4096)
def column_name(heading: object) -> str:
    """Spell a heading in one way: `File Name`, `file-name` and `fileName` all give `file_name`."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|ID\b)", " ", str(heading))
    return re.sub(r"[\s_-]+", "_", words.strip(" \t\r\n\ufeff\xa0")).casefold()


class Table:
    """A table that can be read more than once. `is_header` recognises its header among any title rows.

    With `may_be_cut`, a file that ends in mid-row is read as far as it goes, and `cut_off` then says so.
    """

    def __init__(
        self,
        path: Path,
        is_header: Callable[[list[str]], bool],
        *,
        encoding: str = "utf-8-sig",
        may_be_cut: bool = False,
    ) -> None:
        self.path, self._is_header, self._encoding, self._may_be_cut = path, is_header, encoding, may_be_cut
        self.cut_off: str | None = None
        self.unended_cell = ""
        self.separator: str | None = None
        self.header: list[str] = []

    def __iter__(self) -> Iterator[Row]:
        readers = {
            **dict.fromkeys((".xlsx", ".xls", ".ods"), self._spreadsheet),
            **dict.fromkeys((".jsonl", ".ndjson"), self._json_lines),
            ".json": self._json,
            ".parquet": self._parquet,
            ".xml": self._xml,
        }
        try:
            for number, pairs in readers.get(self.path.suffix.lower(), self._separated)():
                if cells := self._filled(pairs):
                    yield number, cells
        except UnicodeError as error:
            raise not_text(self.path, self._encoding) from error

    def _filled(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        cells = {}
        for name, cell in pairs:
            if isinstance(cell, str):
                if len(cell) > MAX_CELL:
                    raise cell_too_long(self.path)
                if text := cell.strip():
                    cells[name] = text
            elif cell is not None and cell == cell:  # NaN, a data frame's empty cell, differs from itself
                cells[name] = cell
        return cells

    def _separated(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        with self.path.open(encoding=self._encoding, newline="") as file:
            top = list(islice(file, _HEADER_WITHIN))
            headers = {
                mark: self._find_header(_short_cells(line, mark, self.path) for line in top) for mark in SEPARATORS
            }
            self.separator = max(headers, key=lambda mark: len(headers[mark][1]))
            skipped, names = headers[self.separator]
            if not names:
                raise self._no_header(top)
            file.seek(0)
            rows = SeparatedRows(
                self.path, islice(file, skipped, None), self.separator, header_line=skipped, width=len(names)
            )
            yield from self._under(names, skipped, rows)
        if rows.has_open_quote and not self._may_be_cut:
            raise SourceError(f"{self.path}, {rows.cut_off}. Close it.")
        self.cut_off, self.unended_cell = rows.cut_off, rows.unended_cell

    def _spreadsheet(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_path(self.path)
            for sheet in (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names):
                skipped, names = self._find_header(sheet.iter_rows() if sheet.height else [])
                if names:
                    return self._under(names, skipped, islice(sheet.iter_rows(), skipped, None))
        except CalamineError as error:
            raise SourceError(f"{self.path} is not a readable spreadsheet ({error}). Save it again.") from error
        raise self._no_header([])

    def _json_lines(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        with self.path.open(encoding=self._encoding) as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    record = self._parse_json(line, f"{self.path}, line {number}")
                except SourceError:
                    if line.endswith("\n") or not self._may_be_cut:
                        raise
                    self.cut_off = f"line {number}: the last row is not valid JSON"
                    return
                yield number, self._pairs(number, record)

    def _json(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        for number, record in enumerate(self.document if isinstance(self.document, list) else [None], 1):
            yield number, self._pairs(number, record)

    @functools.cached_property
    def document(self) -> Any:
        """The whole of a `.json` file, which cannot be streamed."""
        if self.path.stat().st_size > MAX_JSON_BYTES:
            raise SourceError(f"{self.path} is over the limit of 1 GiB for JSON. Convert it to JSON Lines.")
        return self._parse_json(self.path.read_bytes(), str(self.path))

    def _parquet(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        import pyarrow.parquet

        with parquet_errors(self.path):
            file = pyarrow.parquet.ParquetFile(self.path)
            self.header = [column_name(name) for name in file.schema_arrow.names]
            rows = (
                row
                for batch in file.iter_batches(4096)
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
            )
            for number, row in enumerate(rows, 1):
                yield number, zip(self.header, row, strict=True)

    def _xml(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        from crosslens.sources.xml_rows import xml_rows

        for number, record in enumerate(xml_rows(self.path), 1):
            yield number, self._pairs(number, record)

    @staticmethod
    def _parse_json(text: str | bytes, place: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise SourceError(f"{place} is not valid JSON ({error}). Correct it.") from error

    def _pairs(self, number: int, record: Any) -> Iterable[tuple[str, Any]]:
        if not isinstance(record, dict):
            raise SourceError(f"{self.path}, row {number} is not a JSON object. Give one object for each row.")
        return zip(map(column_name, record), record.values(), strict=True)

    def _find_header(self, rows: Iterable[Sequence[Any]]) -> tuple[int, list[str]]:
        """Return how many rows to skip, and the column names. Of several likely rows, the widest wins."""
        likely = [
            (number, names)
            for number, row in enumerate(islice(rows, _HEADER_WITHIN), 1)
            if self._is_header(names := [column_name(cell) for cell in row])
        ]
        return max(likely, key=lambda found: sum(map(bool, found[1])), default=(0, []))

    def _under(
        self, header: list[str], skipped: int, rows: Iterable[Sequence[Any]]
    ) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        self.header = names = [
            f"{name or 'column'}_{place + 1}" if not name or name in header[:place] else name
            for place, name in enumerate(header)
        ]
        for number, row in enumerate(rows, skipped + 1):
            if any(str(cell).strip() for cell in row[len(names) :]):
                raise SourceError(
                    f"{self.path}, row {number} has more cells than the header. "
                    f"Put quotes around text that contains {self.separator!r}."
                )
            is_header_again = row and column_name(row[0]) == header[0] and list(map(column_name, row)) == header
            if not is_header_again:
                yield number, zip(names, row, strict=False)

    def _no_header(self, top: list[str]) -> NoHeaderError:
        return NoHeaderError(f"it begins with {top[0].strip()[:80]!r}" if top else "it has no such heading")


@contextmanager
def parquet_errors(path: Path) -> Iterator[None]:
    """Turn a damaged Parquet file into a message for the user."""
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, OverflowError) as error:
        raise SourceError(f"{path} is not readable Parquet ({error}). Export it again.") from error


def not_text(path: Path, encoding: str = "utf-8") -> SourceError:
    """Return the error for a file in another encoding."""
    return SourceError(
        f'{path} is not {encoding.removesuffix("-sig").upper()} text; Excel\'s "Unicode text", for one, is UTF-16. '
        "Save it as CSV UTF-8 or, for `index`, name its encoding, such as --encoding utf-16 or --encoding cp1252."
    )


def _short_cells(line: str, separator: str, path: Path) -> list[str]:
    """Split the start of a line, which is enough to tell whether it is the header."""
    return cells_of(line[:_LONGEST_HEADER], separator, path)
