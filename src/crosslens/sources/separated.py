"""Splits the lines of CSV and its like into cells, and notices a file that was cut off."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

from crosslens.errors import SourceError

SEPARATORS = ",\t;|"
MAX_CELL = 1 << 24


def cells_of(line: str, separator: str, path: Path) -> list[str]:
    """Split one line, taking a stray quote as text."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise cell_too_long(path) from error


def cell_too_long(path: Path) -> SourceError:
    """Return the error for a cell past the limit."""
    return SourceError(f"{path} has a cell that is over the limit of 16 million characters. Shorten it.")


class SeparatedRows:
    """The rows under a header of `width` names. Once they are read, `cut_off` says how the file ends in mid-row."""

    def __init__(self, path: Path, lines: Iterable[str], separator: str, *, header_line: int, width: int) -> None:
        self._path, self._lines, self._separator = path, lines, separator
        self._header_line, self._width = header_line, width
        self._row_lines: list[str] = []
        self._ended = False
        self.cut_off: str | None = None
        self.has_open_quote = False
        self.unended_cell = ""
        """The last cell, if no line break follows it."""

    def __iter__(self) -> Iterator[list[str]]:
        reader = csv.reader(self._remembered(), delimiter=self._separator, skipinitialspace=True, strict=True)
        shortest, last, last_line = self._width, self._width, 0
        while True:
            self._row_lines.clear()
            line = self._header_line + reader.line_num + 1
            try:
                row = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                if self._ended:
                    self.cut_off, self.has_open_quote = f"line {line}: a quote is never closed", True
                    return
                row = self._recover(error, line)
            if any(row):
                shortest, last, last_line = min(shortest, last), len(row), line
            self.unended_cell = "" if self._row_lines[-1].endswith(("\n", "\r")) else row[-1].strip()
            yield row
        if last < shortest:
            self.cut_off = f"line {last_line}: the last row is shorter than all the others"

    def _remembered(self) -> Iterator[str]:
        for line in self._lines:
            self._row_lines.append(line)
            yield line
        self._ended = True

    def _recover(self, error: csv.Error, line: int) -> list[str]:
        """Read a line that has a stray quote, unless that quote has swallowed the rows after it."""
        if len(self._row_lines) == 1 and self._separator == "\t":  # such a file seldom quotes its cells
            return self._row_lines[0].rstrip("\r\n").split("\t")
        if len(self._row_lines) == 1:
            return cells_of(self._row_lines[0], self._separator, self._path)
        if "field limit" in str(error):
            raise cell_too_long(self._path) from error
        raise SourceError(f"{self._path}, line {line}: a quote is never closed. Close it.") from error
