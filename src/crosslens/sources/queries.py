"""Files of queries."""

import csv
import re
from pathlib import Path

from crosslens.errors import SourceError
from crosslens.sources.table import column_name, not_text

_ID_HEADINGS = ("id", "qid", "query_id", "queryid", "topic", "topic_id")
_TEXT_HEADINGS = ("query", "text", "query_text", "q", "title", "user_query", "search_term")
_LIKE_AN_ID = re.compile(r"[\w.-]*\d")
_ID_THEN_MARK = re.compile(r'"?[\w.-]*\d"?([,;])\S')
_MARK_THEN_ID = re.compile(r'([,;])"?[\w.-]*\d"?$')
_HEADER_WITHIN = 50
Lines = list[tuple[int, str]]


def read_lines(path: Path) -> Lines:
    """Return a text file's numbered lines, without the blank ones."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise SourceError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise not_text(path) from error
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def cells_of(line: str, separator: str) -> list[str]:
    """Return a line's cells that are not empty. Quotes count only around a whole cell."""
    try:
        cells = next(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells if cell.strip()]


def read_queries(path: Path) -> dict[str, str]:
    """Read lines of id, tab, text, or the same as CSV. Otherwise each line is a query, and its number is its id."""
    lines = read_lines(path)
    if header := _find_header(lines):
        place, separator, id_first = header
        return _read_pairs(path, lines[place + 1 :], separator, id_first=id_first)
    if not (separator := _separator(path, lines)):
        if lines and column_name(lines[0][1]) in ("query", "queries"):
            lines = lines[1:]
        return {str(number): line for number, line in lines}
    rows = [cells for _, line in lines if len(cells := cells_of(line, separator)) == 2]
    first, second = (all(_LIKE_AN_ID.fullmatch(cells[column]) for cells in rows) for column in (0, 1))
    if second and not first:
        raise _swapped(path)
    return _read_pairs(path, lines, separator, id_first=True)


def _find_header(lines: Lines) -> tuple[int, str, bool] | None:
    """Return the header's place among any title rows, its separator, and whether the ids come first."""
    for place, (_, line) in enumerate(lines[:_HEADER_WITHIN]):
        for separator in "\t,;":
            names = [column_name(cell) for cell in cells_of(line, separator)]
            if len(names) == 2 and names[0] in _ID_HEADINGS:
                return place, separator, True
            if len(names) == 2 and names[0] in _TEXT_HEADINGS and names[1] in _ID_HEADINGS:
                return place, separator, False
    return None


def _separator(path: Path, lines: Lines) -> str:
    """Return what stands between the ids and the queries of a file with no header, if it has ids."""
    if any("\t" in line for _, line in lines):
        return "\t"
    marks = [_ID_THEN_MARK.match(line) for _, line in lines]
    if marks and marks[-1] and (all(marks) or (len(marks) > 2 and all(marks[1:]))):
        return marks[-1][1]
    if len(lines) > 1 and all(_MARK_THEN_ID.search(line) for _, line in lines):
        raise _swapped(path)
    return ""


def _swapped(path: Path) -> SourceError:
    return SourceError(
        f"{path} seems to have its ids in the second column. Swap the columns, or add a header: query, id."
    )


def _read_pairs(path: Path, lines: Lines, separator: str, *, id_first: bool) -> dict[str, str]:
    queries: dict[str, str] = {}
    for number, line in lines:
        cells = cells_of(line, separator)
        if not cells:
            continue
        if len(cells) != 2:
            raise SourceError(
                f"{path}, line {number} is not just an id, a tab and a query. "
                "Correct it or, if it is a title, delete it or put a header below it: id, query."
            )
        name, text = cells if id_first else reversed(cells)
        if name in queries:
            raise SourceError(f"{path}, line {number} repeats the id {name}. Correct it.")
        queries[name] = text
    return queries
