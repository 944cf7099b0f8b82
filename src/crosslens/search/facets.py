"""Counts of a field's values among some items. Each value is also what a filter on that field takes."""

import bisect
import math
from typing import NamedTuple

import numpy as np

from crosslens.description import Value
from crosslens.errors import QueryError
from crosslens.records import FacetValue, Integers, Mask
from crosslens.search.columns import Column
from crosslens.sources.table import column_name

DEFAULT_SIZE = 100
_SINGLE_NUMBERS = 12  # more distinct numbers than this are counted in ranges
_RANGES = 8
_PERIODS = (len("2021"), len("2021-06"), len("2021-06-14"))


class FacetRequest(NamedTuple):
    """A field, and the most values to list."""

    name: str
    size: int
    is_within: bool = False
    """Whether the filters on its own field count, so that a year is cut into months."""

    @classmethod
    def parse(cls, text: str) -> FacetRequest:
        """Read FIELD, FIELD:N or FIELD:within."""
        name, colon, size = text.rpartition(":")
        if colon and size == "within":
            return cls(column_name(name), DEFAULT_SIZE, is_within=True)
        if not (colon and size.isdecimal()):
            return cls(column_name(text), DEFAULT_SIZE)
        if not 1 <= len(size.lstrip("0")) <= 9:
            raise QueryError(f"Cannot read the facet {text!r}. Write FIELD, or FIELD:N for its N commonest values.")
        return cls(column_name(name), int(size))


class Facet(NamedTuple):
    """`left_out` is the number of rarer values that are not listed."""

    values: list[FacetValue]
    left_out: int


def facet(column: Column, request: FacetRequest, counted: Mask, groups: Integers | None) -> Facet:
    """Count the items, or with `groups` their groups, that have each value.

    Numbers and dates come in ascending order, as ranges or periods if there are many. Texts follow, commonest first.
    """
    kept = counted[column.items]
    codes, items = column.codes[kept], column.items[kept]
    if not len(codes):
        return Facet([], 0)
    owners = items if groups is None else groups[items]
    in_use = codes[np.diff(codes, prepend=-1) > 0]
    numbers, texts = np.split(in_use, [np.searchsorted(in_use, column.numbers)])
    dates = texts[column.is_date[texts]]
    names, starts = _number_ranges(column, numbers, singly=request.name == "year")
    bucket_of = np.zeros(len(column.values), np.int64)
    bucket_of[numbers] = np.searchsorted(starts, numbers, side="right") - 1
    periods, starts = _periods(column, dates)
    bucket_of[dates] = len(names) + np.searchsorted(starts, dates, side="right") - 1
    names += periods
    texts = texts[~column.is_date[texts]]
    bucket_of[texts] = len(names) + np.arange(len(texts))

    # An item, or a group, with several values in one range counts once.
    pairs = np.sort(bucket_of[codes] * column.size + owners)
    counts = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // column.size)
    values = [FacetValue(value=name, count=int(count)) for name, count in zip(names, counts, strict=False)]
    text_counts = counts[len(names) :]
    for place in np.argsort(-text_counts, kind="stable")[: request.size].tolist():
        values.append(FacetValue(value=column.spellings[texts[place]], count=int(text_counts[place])))
    return Facet(values, max(len(texts) - request.size, 0))


def _number_ranges(column: Column, codes: Integers, *, singly: bool) -> tuple[list[Value], Integers]:
    """Name each range by its lowest and highest value, and return the code at which each starts."""
    if singly or len(codes) <= _SINGLE_NUMBERS:
        return [column.values[code] for code in codes.tolist()], codes

    def number(code: int) -> float:
        return float(column.values[code])

    # Round numbers near the quantiles, since a few high prices would leave ranges of equal width empty.
    quantiles = [number(codes[len(codes) * part // _RANGES]) for part in range(1, _RANGES)]
    edges = {_rounded_down(quantile, quantiles[-1] / _RANGES - quantiles[0] / _RANGES) for quantile in quantiles}
    starts = sorted({0, *(bisect.bisect_left(codes, edge, key=number) for edge in edges)})
    names: list[Value] = []
    for start, end in zip(starts, [*starts[1:], len(codes)], strict=True):
        low, high = (str(column.values[codes[place]]) for place in (start, end - 1))
        names.append(f"{low}..{high}")
    return names, codes[starts]


def _rounded_down(value: float, about: float) -> float:
    """Round to a multiple of 1, 2 or 5 times a power of ten, which is at most `about`."""
    power = 10.0 ** math.floor(math.log10(about))
    step = max(factor * power for factor in (1, 2, 5) if factor == 1 or factor * power <= about)
    return math.floor(value / step) * step


def _periods(column: Column, codes: Integers) -> tuple[list[Value], Integers]:
    """Cut dates into years, or into months or days if they are all in one year or month."""
    if not len(codes):
        return [], codes
    first, last = (str(column.values[code]) for code in (codes[0], codes[-1]))
    length = next((length for length in _PERIODS if first[:length] != last[:length]), _PERIODS[-1])

    def period(code: int) -> str:
        return str(column.values[code])[:length]

    starts = [0]
    while (start := bisect.bisect_right(codes, period(codes[starts[-1]]), key=period)) < len(codes):
        starts.append(start)
    return [period(code) for code in codes[starts].tolist()], codes[starts]
