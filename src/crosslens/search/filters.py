"""`FIELD=VALUE` conditions. A value is read as its field's type, or refused by name."""

import difflib
import operator
import os
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from crosslens.errors import QueryError, UnknownFieldError
from crosslens.records import Integers, printable
from crosslens.search.periods import period
from crosslens.sources.table import column_name
from crosslens.sources.values import readings
from crosslens.store import Store
from crosslens.store.fields import Bound
from crosslens.store.words import AFTER_ALL_TEXT
from crosslens.terms import fold

_CONDITION = re.compile(r"([^<>!=]+)(<=|>=|!=|==?|<|>)(.+)", re.DOTALL)
STANDS_FOR = {
    **dict.fromkeys(("labels", "category", "categories", "class"), "label"),
    **dict.fromkeys(("keywords", "tag", "tags"), "keyword"),
    "year": "date",
}
"""What answers for a name on the items that have no field of that name."""
MENTIONS = "mentions"
_NAMES_ONLY = {"label", "keyword", "folder", "source", "id"}
_BUILT_IN = {*_NAMES_ONLY, "date"}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SAME_TRUTH = {"true": "yes", "yes": "true", "false": "no", "no": "false"}
_TRUTH_AS_NUMBER = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_OFFERED = 5
_NO_KEYS = np.empty(0, np.int64)


class Condition(NamedTuple):
    """A filter as it was written."""

    name: str
    operator: str
    text: str

    @classmethod
    def parse(cls, condition: str) -> Condition:
        """Split a filter into its parts."""
        if not (match := _CONDITION.fullmatch(printable(condition))):
            raise QueryError(
                f"Cannot read the filter {condition!r}. Write FIELD=VALUE, FIELD>=VALUE or FIELD=LOW..HIGH."
            )
        return cls(column_name(match[1]), "=" if match[2] == "==" else match[2], match[3].strip())

    @property
    def choices(self) -> list[str]:
        """The values of `a|b`."""
        return [choice.strip() for choice in self.text.split("|")]


def check_name(store: Store, name: str) -> None:
    """Refuse a field that the collection does not have."""
    if name not in _BUILT_IN and name not in STANDS_FOR and name not in (known := store.fields.names()):
        raise UnknownFieldError(f"There is no field {name!r}. Choose from {', '.join(sorted({*known, 'source'}))}.")


def may_stand_in(name: str, fields: Collection[str] | None) -> bool:
    """Say whether another field may answer for a name, where only some `fields` may be seen. A year is no date."""
    return name in STANDS_FOR and (fields is None or STANDS_FOR[name] in fields or name == "year")


def is_on_field(store: Store, condition: str, name: str) -> bool:
    """Say whether a condition is on a field, under its own name or one that merely stands for it."""
    meant = {
        one if store.fields.type_of(one) else STANDS_FOR.get(one, one)
        for one in (Condition.parse(condition).name, name)
    }
    return len(meant) == 1


def asks_for_mentions(store: Store, asked: Condition) -> bool:
    """Say whether a condition is on the items' words, as `mentions=Anna` is, and not on a field."""
    if asked.name != MENTIONS or store.fields.type_of(MENTIONS):
        return False
    if asked.operator in _COMPARISONS:
        raise QueryError(f"The filter {MENTIONS} takes = or !=.")
    return True


def matching(store: Store, condition: str, fields: Collection[str] | None = None) -> tuple[Integers, bool]:
    """Return the keys that a condition names, and whether they are the wanted ones or the unwanted.

    If only some `fields` may be seen, no other stands for the one that is asked.
    """
    asked = Condition.parse(condition)
    known = [name for name in store.fields.names() if fields is None or name in fields]
    other = STANDS_FOR.get(asked.name)
    check_name(store, asked.name)
    if other and asked.name not in known:
        keys = _select(store, asked._replace(name=other)) if may_stand_in(asked.name, fields) else _NO_KEYS
    elif other and store.fields.type_of(other) and may_stand_in(asked.name, fields):
        others = np.setdiff1d(_select(store, asked._replace(name=other)), store.fields.having(asked.name))
        keys = np.concatenate([_select(store, asked), others])
    else:
        keys = _select(store, asked)
    return keys, asked.operator != "!="


def hint(store: Store, condition: str) -> str | None:
    """Offer the nearest values, for a condition on text that no item meets."""
    asked = Condition.parse(condition)
    name = asked.name if store.fields.type_of(asked.name) else STANDS_FOR.get(asked.name, asked.name)
    if asked.operator != "=" or asks_for_mentions(store, asked) or len(matching(store, condition)[0]):
        return None
    if name == "source":
        values = [source.name for source in store.sources.all()]
    elif store.fields.type_of(name) == "text":
        values = list(store.fields.counts(name))
    else:
        return None
    by_folded, wanted = {fold(value): value for value in values}, fold(asked.choices[0])
    containing = sorted((folded for folded in by_folded if wanted in folded), key=len)
    last_parts = {folded.rpartition("/")[2]: folded for folded in by_folded}
    similar = [last_parts[part] for part in difflib.get_close_matches(wanted.rpartition("/")[2], last_parts, _OFFERED)]
    nearest = [by_folded[folded] for folded in dict.fromkeys(containing + similar)][:_OFFERED]
    offer = f" The nearest values: {', '.join(nearest)}." if nearest else ""
    return f"No item has {asked.name}={asked.text}.{offer}"


def _select(store: Store, asked: Condition) -> Integers:
    if asked.operator in _COMPARISONS:
        return _compare(store, asked)
    found = [_equal(store, asked.name, choice) for choice in asked.choices if choice]
    if "|" in asked.text:  # a label or an id may have a bar of its own
        found.append(_named(store, asked.name, asked.text))
    return np.concatenate([np.empty(0, np.int64), *found])


def _named(store: Store, name: str, text: str) -> Integers:
    """Return the items that have exactly this text."""
    if name == "id":
        key = store.items.key_of(text)
        return np.array([key] if key else [], np.int64)
    if name == "source":
        sources = [source for source in store.sources.all() if fold(source.name) == fold(text)]
        return np.concatenate(
            [store.fields.with_text(name, [text]), *(store.listings.items_of(source.key) for source in sources)]
        )
    if name == "folder":
        if os.path.isabs(folder := os.path.expanduser(text)) and "\0" not in folder:
            return store.listings.items_under(os.path.realpath(folder))
        text = text.replace("\\", "/").removeprefix("./").rstrip("/")
    if name in ("category", "label"):  # a path such as Clothing > Shirts is found by any run of its parts
        wanted = _as_a_path(fold(text))
        paths = [value for value in store.fields.distinct_texts(name) if ">" in value and wanted in _as_a_path(value)]
        return store.fields.with_text(name, [text, *paths])
    synonym = None if name in _NAMES_ONLY else _SAME_TRUTH.get(text.lower())
    return store.fields.with_text(name, [text, synonym] if synonym else [text])


def _as_a_path(text: str) -> str:
    return ">".join(["", *(part.strip() for part in text.split(">")), ""])


def _equal(store: Store, name: str, text: str) -> Integers:
    named = _named(store, name, text)
    if name in _NAMES_ONLY:
        return named
    kind = _type_of(store, name)
    if kind == "text":
        # Only an explicit range makes numbers of text: in a column of codes, 12.1 is not 12.10.
        bounds = _range(text, _number) if ".." in text else []
        if bounds:
            return np.concatenate([named, _with_numbers(store, name, bounds)])
        bounds = _range(text, _number) if store.fields.has_numbers(name) else []
        return np.concatenate([named, store.fields.with_numbers(name, bounds)]) if bounds else named
    if kind == "date" and (bounds := _range(text, period)):
        return store.fields.with_dates(name, _date_bounds(bounds))
    if kind == "number" and (bounds := _range(_TRUTH_AS_NUMBER.get(text.lower(), text), _number)):
        return np.concatenate([named, _with_numbers(store, name, bounds)])
    if not len(named):
        raise _unreadable(name, kind, text)
    return named


def _compare(store: Store, asked: Condition) -> Integers:
    name, text = asked.name, asked.text
    kind, found = _type_of(store, name), []
    if kind != "date" and (number := _number(text)) is not None:
        if kind == "text" and store.fields.type_of(name) and not _has_numbers(store, name):
            raise QueryError(f"{name} holds text, which cannot be compared with {text}. Use {name}=VALUE.")
        found.append(_with_numbers(store, name, [Bound(asked.operator, number)]))
    if kind != "number" and (start := period(text)):
        found.append(store.fields.with_dates(name, _date_bounds([Bound(asked.operator, start)])))
    if found:
        return np.concatenate(found)
    if kind != "text":
        raise _unreadable(name, kind, text)
    if name in ("id", "source"):
        raise QueryError(f"The filter {name} takes = or !=.")
    return store.fields.with_texts_between(name, [Bound(asked.operator, text)])


def _type_of(store: Store, name: str) -> str:
    return "date" if name == "date" else store.fields.type_of(name) or "text"


def _has_numbers(store: Store, name: str) -> bool:
    return store.fields.has_numbers(name) or any(map(readings, store.fields.distinct_texts(name)))


def _with_numbers(store: Store, name: str, bounds: list[Bound]) -> Integers:
    """Compare numbers, including those that a column of text has, as sizes do."""
    within = []
    for text in store.fields.counts(name):
        numbers = [value for value in readings(text).values() if not isinstance(value, str)]
        if numbers and all(_COMPARISONS[bound.operator](numbers[0], bound.value) for bound in bounds):
            within.append(text)
    return np.concatenate([store.fields.with_numbers(name, bounds), store.fields.with_text(name, within)])


def _range[End: (str, float)](text: str, read: Callable[[str], End | None]) -> list[Bound]:
    """Read one value, `LOW..HIGH` with either end left out, or `LOW-HIGH`. Anything else gives no bounds."""
    if ".." in text:
        splits = [text.partition("..")[::2]]
    elif (only := read(text)) is not None:
        return [Bound(">=", only), Bound("<=", only)]
    else:
        marks = re.finditer(r"(?<=.)(?:[-–—]| to )(?=.)", text)
        splits = [(text[: mark.start()], text[mark.end() :]) for mark in marks]
    for low, high in splits:
        ends = [(sign, read(end)) for sign, end in ((">=", low), ("<=", high)) if end.strip()]
        bounds = [Bound(sign, value) for sign, value in ends if value is not None]
        if len(bounds) == len(ends):
            if len(bounds) == 2 and _is_backwards(bounds[0].value, bounds[1].value):
                raise QueryError(f"The range {text!r} runs backwards. Put its lower end first.")
            return bounds
    return []


def _is_backwards(low: str | float, high: str | float) -> bool:
    if isinstance(low, str):
        return low > f"{high}{AFTER_ALL_TEXT}"
    return low > float(high)


def _number(text: str) -> float | None:
    found = {name: value for name, value in readings(text.strip()).items() if not isinstance(value, str)}
    if "," not in text:
        found.pop("comma", None)
    if len(set(found.values())) > 1:
        raise QueryError(f"{text!r} could be {' or '.join(map(str, found.values()))}. Write the one that you mean.")
    return next(iter(found.values()), None)


def _date_bounds(bounds: list[Bound]) -> list[Bound]:
    """A date is after a period, or not after it, by the period's end."""
    widened = []
    for sign, start in bounds:
        if sign in (">", "<="):
            widened.append(Bound(sign, f"{start}{AFTER_ALL_TEXT}"))
        else:  # midnight is stored as the bare date
            widened.append(Bound(sign, re.sub("t00(:00)*$", "", str(start))))
    return widened


def _unreadable(name: str, kind: str, text: str) -> QueryError:
    examples = "2021, 2021-06, 2021-06-14 or 2019..2021" if kind == "date" else "20, 19.99 or 20..60"
    return QueryError(f"{name} holds {kind}s, and {text!r} is not one. Write one like {examples}.")
