"""Cells that hold several values, and cells that must come back from a spreadsheet as they were written."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from crosslens.media import SUFFIXES
from crosslens.sources.values import identifier, tidy_text

# As programs spell an empty cell. `Nan` and `Null` are names.
_EMPTY = {"n/a", "N/A", "#N/A", "#n/a", "null", "NULL", "nan", "NaN", "NAN", "-"}
_FORMULA_STARTS = tuple("=+-@\t\r")
_ESCAPED_STARTS = tuple(f"'{start}" for start in _FORMULA_STARTS)
_UNSAFE_STARTS = {*_FORMULA_STARTS, "'", "["}
_LONGEST_LIST = 200  # characters; a longer text is prose, in which a bar separates nothing
LABEL_SEPARATORS = ";|\n"
_ONE_URL = re.compile(r"https?://[^\s,;|]+")
_BEFORE_A_URL = re.compile(r"(?:[,;|]\s*|\s+)(?=https?://)", re.IGNORECASE)
_BETWEEN_FILES = re.compile(r"\s*[,;|\n]\s*")


def parts_of(cell: Any, separators: str = "") -> list[Any]:
    """Return a cell's values. Those of an explicit list are taken as they are."""
    if isinstance(cell, list):
        return [part for part in cell if part is not None and part != "" and part == part]
    if not isinstance(cell, str):
        return [] if cell is None else [cell]
    if cell in _EMPTY:
        return []
    if cell.startswith("[") and (listed := _list_in(cell)) is not None:
        return parts_of(listed)
    text = _unescaped(cell)
    if not separators or not any(separator in text for separator in separators):
        return [text]
    return [part.strip() for part in re.split(f"[{separators}]", text) if part.strip()]


def field_values(cell: Any) -> list[Any]:
    """Return a field's values, such as the two of `S|L`."""
    if not isinstance(cell, str | list):
        return [] if cell is None else [cell]
    is_list = isinstance(cell, str) and "|" in cell and len(cell) <= _LONGEST_LIST and "://" not in cell
    return parts_of(cell, "|" if is_list else "")


def texts_of(cell: Any, separators: str = "") -> list[str]:
    """Return a cell's captions, keywords or labels."""
    return [text for part in parts_of(cell, separators) if (text := tidy_text(part))]


def name_in(cell: Any) -> str:
    """Return a cell's id, path, group or split."""
    if isinstance(cell, str) and cell.startswith('["') and len(listed := _list_in(cell) or []) == 1:
        return str(identifier(listed[0]) if not isinstance(listed[0], str) else listed[0])
    return identifier(_unescaped(cell) if isinstance(cell, str) else cell)


def pictures_in(cell: Any) -> list[str]:
    """Return the paths or URLs in a cell. A URL may have commas of its own, and so may a file's name."""
    if cell is None or (isinstance(cell, str) and cell in _EMPTY):
        return []
    if isinstance(cell, str) and _ONE_URL.fullmatch(cell):
        return [cell]
    listed = _list_in(cell) if isinstance(cell, str) and cell.startswith("[") else cell
    if isinstance(listed, list):
        return [name for part in parts_of(listed) for name in pictures_in(part)]
    text = name_in(cell)
    if "://" in text:
        return _BEFORE_A_URL.split(text)
    names = _BETWEEN_FILES.split(text)
    is_a_list = len(names) > 1 and all(name[name.rfind(".") :].lower() in SUFFIXES for name in names)
    return names if is_a_list else [text]


def written(text: str, *, is_label: bool = False) -> str:
    """Spell a label or a name so that it is read back unchanged, and no spreadsheet runs it as a formula."""
    if not is_label and text[:1] not in _UNSAFE_STARTS and not text.endswith(".0"):
        return text
    cell = f"'{text}" if text.startswith(_FORMULA_STARTS) else text
    read_back = texts_of(cell, LABEL_SEPARATORS) if is_label else [name_in(cell)]
    return cell if read_back == [text] else json.dumps([text], ensure_ascii=False)


def _unescaped(text: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from running a cell."""
    return text[1:] if text.startswith(_ESCAPED_STARTS) else text


def _list_in(text: str) -> list[Any] | None:
    """Read a list as data frames write one into CSV."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if text.endswith("]") and isinstance(found := ast.literal_eval(text), list):
            return found
    return None
