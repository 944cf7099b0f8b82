"""Files of queries."""

import csv
import re
from pathlib import Path

from crosslens.errors import SourceError

_ID_HEADINGS = ("id", "qid", "query_id", "query id")
_ID_THEN_MARK = re.compile(rf'"?(?:[\w.-]*\d|{"|".join(_ID_HEADINGS)})"?([,;])\S', re.IGNORECASE)


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return a text file's numbered lines, without the blank ones."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SourceError(f"Cannot read {path}: {cause}. Give a UTF-8 text file.") from error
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
    if any("\t" in line for _, line in lines):
        separator = "\t"
    elif lines and (first := _ID_THEN_MARK.match(lines[0][1])) and all(_ID_THEN_MARK.match(line) for _, line in lines):
        separator = first[1]
    else:
        return {str(number): line for number, line in lines}
    queries: dict[str, str] = {}
    for number, line in lines:
        name, *texts = cells_of(line, separator) or [""]
        if len(texts) != 1 or name in queries:
            problem = f"repeats the id {name}" if name in queries else "is not just an id, a tab and a query"
            raise SourceError(f"{path}, line {number} {problem}. Correct it.")
        if queries or name.lower() not in _ID_HEADINGS:
            queries[name] = texts[0]
    return queries
