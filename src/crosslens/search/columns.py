"""A field's values as arrays, for facets and sorting."""

import bisect
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crosslens.description import ISO_DATE, Value
from crosslens.index.snapshot import Snapshot
from crosslens.records import Integers, Mask
from crosslens.search.filters import STANDS_FOR, check_name, may_stand_in
from crosslens.store.fields import FieldValues


@dataclass(frozen=True)
class Column:
    """Item `items[n]` has the value `values[codes[n]]`. Values ascend, numbers first, and so do `codes`."""

    values: list[Value]
    """Numbers, and texts in folded case."""
    spellings: list[Value]
    codes: Integers
    items: Integers
    size: int
    """The number of item keys."""

    @classmethod
    def joined(cls, parts: list[tuple[FieldValues, Mask]]) -> Column:
        """Join values from several places, each for the items that its mask marks."""
        spelled = {value: spelling for part, _ in parts for value, spelling in zip(*part[:2], strict=True)}
        values = sorted(spelled, key=lambda value: (isinstance(value, str), value))
        code_of = {value: code for code, value in enumerate(values)}
        size = len(parts[0][1])
        pairs = []
        for part, wanted in parts:
            codes = np.repeat(np.array([code_of[value] for value in part.values], np.int64), part.counts)
            known = part.items < size
            pairs.append((codes[known] * size + part.items[known])[wanted[part.items[known]]])
        codes, items = np.divmod(np.sort(np.concatenate(pairs)), size)
        return cls(values, [spelled[value] for value in values], codes, items, size)

    @cached_property
    def ascending(self) -> Integers:
        """Each item's rank by its lowest value. Texts follow numbers, and items that have no value come last."""
        return self._least_of(self.codes)

    @cached_property
    def descending(self) -> Integers:
        """As `ascending`, but by the highest value."""
        last = np.where(self.codes < self.numbers, self.numbers, len(self.values) + self.numbers) - 1
        return self._least_of(last - self.codes)

    def _least_of(self, ranks: Integers) -> Integers:
        least = np.full(self.size, len(self.values))
        np.minimum.at(least, self.items, ranks)
        return least

    @cached_property
    def numbers(self) -> int:
        """How many of the values are numbers."""
        return bisect.bisect_left(self.values, True, key=lambda value: isinstance(value, str))

    @cached_property
    def is_date(self) -> Mask:
        """For each value, whether it is a date. In a field that mostly has other values, none is."""
        dates = np.array([isinstance(value, str) and bool(ISO_DATE.fullmatch(value)) for value in self.values], bool)
        return dates if 2 * np.count_nonzero(dates[self.codes]) >= len(self.codes) else np.zeros_like(dates)


def read_column(snapshot: Snapshot, name: str, source: int | None, fields: Collection[str] | None = None) -> Column:
    """Read a field as filters see it. Given a source, that is as it alone describes its items."""
    store = snapshot.store
    check_name(store, name)
    if name == "source":
        return _sources(snapshot)
    if name == "id":
        ids = store.items.ids_of(np.flatnonzero(snapshot.present).tolist())
        values: list[Value] = list(ids.values())
        return Column.joined(
            [(FieldValues(values, values, [1] * len(ids), np.fromiter(ids, np.int64)), snapshot.present)]
        )
    views = [(store.fields, np.ones_like(snapshot.present))]
    if source is not None:
        viewed = snapshot.mask(store.items.with_view(source))
        views = [(store.fields, ~viewed), (store.viewed_by(source).fields, viewed)]
    parts = []
    for index, items in views:
        own = index.values(name)
        if fields is not None and name not in fields:  # only what stands for it may be seen
            own = FieldValues([], [], [], np.empty(0, np.int64))
        parts.append((own, items))
        if may_stand_in(name, fields):
            others = index.values(STANDS_FOR[name])
            parts.append((_years(others) if name == "year" else others, items & ~snapshot.mask(own.items)))
    return Column.joined(parts)


def _years(dates: FieldValues) -> FieldValues:
    years: list[Value] = [int(year) if (year := str(date)[:4]).isdecimal() else date for date in dates.values]
    return dates._replace(values=years, spellings=years)


def _sources(snapshot: Snapshot) -> Column:
    store = snapshot.store
    parts = [(store.fields.values("source"), snapshot.present)]
    for source in store.sources.all():
        items = store.listings.items_of(source.key)
        parts.append((FieldValues([source.name], [source.name], [len(items)], items), snapshot.present))
    return Column.joined(parts)
