"""Streams the rows of a table, whatever its format, as dictionaries with tidy column names."""

import csv
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from crosslens.errors import SourceError

Row = tuple[int, dict[str, Any]]
"""The number under which the user's editor shows a row, and its cells that are not empty."""

MAX_JSON_BYTES = 1 << 30
_HEADER_WITHIN = 50
_MAX_CELL = 1 << 24


class NoHeaderError(SourceError):
    """No row near the top names the columns that the caller needs."""


@functools.lru_cache(maxsize=4096)
def column_name(heading: object) -> str:
    """Spell a heading in one way: `File Name`, `file-name` and `fileName` all give `file_name`."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|ID\b)", " ", str(heading))
    return re.sub(r"[\s_-]+", "_", words.strip(" \t\r\n\ufeff\xa0")).casefold()


class Table:
    """A table that can be read more than once. `is_header` recognises its header among any title rows."""

    def __init__(self, path: Path, is_header: Callable[[list[str]], bool], *, encoding: str = "utf-8-sig") -> None:
        self.path, self._is_header, self._encoding = path, is_header, encoding
        self.separator: str | None = None
        self.header: list[str] = []

    def __iter__(self) -> Iterator[Row]:
        readers = {
            **dict.fromkeys((".xlsx", ".xls", ".ods"), self._spreadsheet),
            **dict.fromkeys((".jsonl", ".ndjson"), self._json_lines),
            ".json": self._json,
            ".parquet": self._parquet,
        }
        try:
            for number, pairs in readers.get(self.path.suffix.lower(), self._separated)():
                stripped = ((name, cell.strip() if isinstance(cell, str) else cell) for name, cell in pairs)
                # NaN, which is how data frames spell an empty cell, differs from itself.
                if cells := {name: cell for name, cell in stripped if cell not in (None, "") and cell == cell}:
                    yield number, cells
        except UnicodeError as error:
            raise SourceError(
                f"{self.path} is not {self._encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, or "
                "name its encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from error

    def _separated(self) -> Iterator[tuple[int, Iterable[tuple[str, Any]]]]:
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
        with self.path.open(encoding=self._encoding, newline="") as file:
            top = list(islice(file, _HEADER_WITHIN))
            headers = {mark: self._find_header(_cells(line, mark) for line in top) for mark in ",\t;|"}
            self.separator = max(headers, key=lambda mark: len(headers[mark][1]))
            skipped, names = headers[self.separator]
            if not names:
                raise self._no_header(top)
            file.seek(0)
            yield from self._under(names, skipped, self._split(islice(file, skipped, None), skipped))

    def _split(self, lines: Iterable[str], skipped: int) -> Iterator[list[str]]:
        """Split lines into cells, refusing a stray quote that would swallow the rows after it."""
        assert self.separator
        held: list[str] = []
        remembered = (held.append(line) or line for line in lines)  # type: ignore[func-returns-value]
        reader = csv.reader(remembered, delimiter=self.separator, skipinitialspace=True, strict=True)
        while True:
            held.clear()
            try:
                yield next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if len(held) > 1:
                    line = skipped + reader.line_num - len(held) + 1
                    raise SourceError(f"{self.path}, line {line}: a quote is never closed. Close it.") from error
                yield _cells(held[0], self.separator)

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
                if line.strip():
                    yield number, self._pairs(number, self._parse_json(line, f"{self.path}, line {number}"))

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

        try:
            batches = pyarrow.parquet.ParquetFile(self.path).iter_batches(4096)
            for number, record in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield number, self._pairs(number, record)
        except (pyarrow.ArrowException, OSError, OverflowError) as error:
            raise SourceError(f"{self.path} is not readable Parquet ({error}). Export it again.") from error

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


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
