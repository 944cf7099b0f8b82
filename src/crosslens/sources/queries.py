"""Files of queries."""

from pathlib import Path

from crosslens.errors import SourceError


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return a text file's numbered lines, without the blank ones."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SourceError(f"Cannot read {path}: {cause}. Give a UTF-8 text file.") from error
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]


def read_queries(path: Path) -> dict[str, str]:
    """Read lines of id, tab, text. In a file with no tabs, each line is a query and its number is its id."""
    lines = read_lines(path)
    if not any("\t" in line for _, line in lines):
        return {str(number): line for number, line in lines}
    queries: dict[str, str] = {}
    for number, line in lines:
        name, _, text = (part.strip() for part in line.partition("\t"))
        if not text or name in queries:
            problem = f"repeats the id {name}" if text else "is not an id, a tab and a query"
            raise SourceError(f"{path}, line {number} {problem}. Correct it.")
        if queries or name.lower() not in ("id", "qid", "query_id", "query id"):
            queries[name] = text
    return queries
