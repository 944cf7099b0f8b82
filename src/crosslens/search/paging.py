"""Cuts one page out of an order, with one item for each group, so that pages neither repeat nor skip."""

import base64
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crosslens.errors import QueryError
from crosslens.records import Integers

_NUMBER = np.dtype("<u4")
_MAX_SHOWN = 1_000_000


class Cursor(NamedTuple):
    """Where a search has got to. It holds all that is needed, so any process can go on from it.

    Indexing changes the statistics that scores depend on, so a rank means nothing on the next page. The keys that were
    shown do. Items newer than `last_item` are left for a new search.
    """

    search: int
    """A checksum of the search."""
    last_item: int
    shown: Integers

    def dumps(self) -> str:
        """Return text that is safe in a URL."""
        numbers = np.concatenate([[self.search, self.last_item], np.diff(np.sort(self.shown), prepend=0)])
        # Like bytes compress best side by side.
        packed = numbers.astype(_NUMBER).view(np.uint8).reshape(-1, _NUMBER.itemsize).T.tobytes()
        return base64.urlsafe_b64encode(zlib.compress(packed)).decode().rstrip("=")

    @classmethod
    def loads(cls, text: str) -> "Cursor":
        """Read what `dumps` wrote."""
        reader = zlib.decompressobj()
        try:
            packed = reader.decompress(base64.urlsafe_b64decode(text + "=="), (_MAX_SHOWN + 2) * _NUMBER.itemsize)
            numbers = np.frombuffer(packed, np.uint8).reshape(_NUMBER.itemsize, -1).T.copy().view(_NUMBER).ravel()
        except (ValueError, zlib.error):
            numbers = np.empty(0, _NUMBER)
        if not reader.eof or len(numbers) < 2:
            raise QueryError("That is not a cursor. Pass the whole `next` of the search's last page.")
        return cls(int(numbers[0]), int(numbers[1]), np.cumsum(numbers[2:], dtype=np.int64))


class Page(NamedTuple):
    """`places` are those of its keys among the first `depth`. `before` are the keys that earlier pages had."""

    keys: Integers
    places: Integers
    depth: int
    before: Integers
    has_more: bool


def cut_page(first: Callable[[int], Integers], groups: Integers | None, shown: Integers, offset: int, k: int) -> Page:
    """Return the `k` keys that follow those `shown` and `offset` more. `first(n)` gives the first n of the order."""
    count = len(shown) + offset + k + 1
    while True:
        order = first(count)
        if groups is None:
            places = np.flatnonzero(~np.isin(order, shown))
        else:
            places = np.sort(np.unique(groups[order], return_index=True)[1])
            places = places[~np.isin(groups[order[places]], groups[shown[shown < len(groups)]])]
        if len(places) > offset + k or len(order) < count:
            before = np.concatenate([shown, order[places[:offset]]])
            own = places[offset : offset + k]
            return Page(order[own], own, count, before, len(places) > offset + k)
        count *= 4
