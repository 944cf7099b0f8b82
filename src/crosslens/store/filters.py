"""`FIELD=VALUE` conditions, answered exactly from the `fields` table."""

import math
import os
import re
from typing import Any

import numpy as np

from crosslens.errors import QueryError, UnknownFieldError
from crosslens.records import Integers, Value, printable
from crosslens.sources.table import column_name
from crosslens.sources.values import readings
from crosslens.store.database import Database
from crosslens.store.keywords import EXACT
from crosslens.terms import fold

_CONDITION = re.compile(r"([^<>!=]+)(<=|>=|!=|==?|<|>)(.+)", re.DOTALL)
_PERIOD = re.compile(r"\d{4}(-\d\d(-\d\d(T[\d:]+)?)?)?")
_ALIASES = {
    "labels": "label",
    "category": "label",
    "keywords": "keyword",
    "tag": "keyword",
    "tags": "keyword",
}
_BUILT_IN = {"label", "keyword", "folder", "source", "date", "id"}
_AFTER_ALL_TEXT = "\U0010ffff"
Clause = tuple[str, list[Any]]


def field_names(database: Database) -> list[str]:
    """Return the names that filters can use, hopping along the index instead of scanning it."""
    names = [max(EXACT.values())]
    while name := database.value("SELECT min(name) FROM fields WHERE name > ?", names[-1]):
        names.append(name)
    return names[1:]


def _parts(condition: str) -> tuple[str, str, str]:
    if not (match := _CONDITION.fullmatch(printable(condition))):
        raise QueryError(f"Cannot read the filter {condition!r}. Write FIELD=VALUE, FIELD>=VALUE or FIELD=LOW..HIGH.")
    return column_name(match[1]), match[2], match[3].strip()


def field_of(condition: str) -> str:
    """Return the name that a condition tests."""
    return _parts(condition)[0]


def matching(database: Database, condition: str) -> tuple[Integers, bool]:
    """Return the keys that a condition names, and whether they are the wanted ones or the unwanted."""
    name, operator, text = _parts(condition)
    known = field_names(database)
    if name not in known:
        name = _ALIASES.get(name, name)
        if name not in _BUILT_IN:
            raise UnknownFieldError(f"There is no field {name!r}. Choose from {', '.join(known)}.")
    if operator in ("=", "==", "!="):
        choices = dict.fromkeys([text, *(choice.strip() for choice in text.split("|"))])
        keys = np.concatenate([_equal(database, name, choice) for choice in choices])
    else:
        keys = _select(database, name, _compare(operator, _parse(text)))
    return keys, operator != "!="


def _equal(database: Database, name: str, text: str) -> Integers:
    if name == "id":
        return database.integers("SELECT key AS n FROM items WHERE id = ? AND present", text)
    if name == "folder":
        if os.path.isabs(folder := os.path.expanduser(text)):
            prefix = os.fsencode(os.path.join(os.path.realpath(folder), ""))
            return database.integers("SELECT key AS n FROM items WHERE path BETWEEN ? AND ?", prefix, prefix + b"\xff")
        text = text.replace("\\", "/").removeprefix("./").rstrip("/")
    literal = _select(database, name, [("value = ?", [fold(text)])])
    if name in _BUILT_IN - {"date"}:
        return literal
    low, dots, high = text.partition("..")
    ends = [(">=", low), ("<=", high if dots else low)]
    bounds = [_select(database, name, _within(*(_compare(operator, _parse(end)) for operator, end in ends if end)))]
    return np.concatenate([literal, *bounds])


def _parse(text: str) -> Value:
    found = readings(text.strip())
    if "," not in text:
        found.pop("comma", None)
    if len(set(found.values())) > 1:
        raise QueryError(f"{text!r} could be {' or '.join(map(str, found.values()))}. Write the one that you mean.")
    return next(iter(found.values()), text.strip())


def _compare(operator: str, value: Value) -> list[Clause]:
    """Return a clause for each way to compare: as a number, as a period such as `2024-03`, or as text."""
    clauses: list[Clause] = []
    if not isinstance(value, str):
        other_end = "value < ?" if operator[0] == ">" else "value > ?"
        clauses.append((f"value {operator} ? AND {other_end}", [value, math.inf if operator[0] == ">" else -math.inf]))
    if _PERIOD.fullmatch(str(value)):
        edge = str(value) + (_AFTER_ALL_TEXT if operator in (">", "<=") else "")
        clauses.append((f"value {operator} ? AND value GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-*'", [edge]))
    return clauses or [(f"value {operator} ? AND typeof(value) = 'text'", [fold(str(value))])]


def _within(low: list[Clause] | None = None, high: list[Clause] | None = None) -> list[Clause]:
    if not low or not high:
        return low or high or []
    return [(f"{above} AND {below}", first + second) for above, first in low for below, second in high]


def _select(database: Database, name: str, clauses: list[Clause]) -> Integers:
    sql = "SELECT item AS n FROM fields WHERE name = ? AND "
    found = [database.integers(sql + clause, name, *values) for clause, values in clauses]
    return np.concatenate([np.empty(0, np.int64), *found])
