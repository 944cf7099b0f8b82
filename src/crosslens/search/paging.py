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
    offset: int = 0
    """The number of hits so far."""
    shown: Integers = np.empty(0, np.int64)
    """Their keys, with those of the other items of their groups."""

    def dumps(self) -> str:
        """Return text that is safe in a URL."""
        numbers = np.concatenate([[self.search, self.last_item, self.offset], np.diff(np.sort(self.shown), prepend=0)])
        # Like bytes compress best side by side.
        packed = numbers.astype(_NUMBER).view(np.uint8).reshape(-1, _NUMBER.itemsize).T.tobytes()
        return base64.urlsafe_b64encode(zlib.compress(packed)).decode().rstrip("=")

    @classmethod
    def loads(cls, text: str) -> Cursor:
        """Read what `dumps` wrote."""
        reader = zlib.decompressobj()
        try:
            packed = reader.decompress(base64.urlsafe_b64decode(text + "=="), (_MAX_SHOWN + 3) * _NUMBER.itemsize)
            numbers = np.frombuffer(packed, np.uint8).reshape(_NUMBER.itemsize, -1).T.copy().view(_NUMBER).ravel()
        except ValueError, zlib.error:
            numbers = np.empty(0, _NUMBER)
        if not reader.eof or len(numbers) < 3:
            raise QueryError("That is not a cursor. Pass the whole `next` of the search's last page.")
        return cls(int(numbers[0]), int(numbers[1]), int(numbers[2]), np.cumsum(numbers[3:], dtype=np.int64))


class Page(NamedTuple):
    """`places` are those of its keys among the first `depth`. `following` is the next page's cursor, if it has any."""

    keys: Integers
    places: Integers
    depth: int
    following: Cursor | None


def cut_page(first: Callable[[int], Integers], groups: Integers | None, start: Cursor, offset: int, k: int) -> Page:
    """Return the `k` keys that follow a cursor and `offset` more. `first(n)` gives the first n keys of the order."""
    end = offset + k
    depth = start.offset + end + 1
    while True:
        order = first(depth)
        places = np.arange(len(order)) if groups is None else np.sort(np.unique(groups[order], return_index=True)[1])
        places = places[~np.isin(order[places], start.shown)]
        if len(places) > end or len(order) < depth:
            break
        depth *= 4
    following = None
    if len(places) > end:
        taken = order[places[:end]]
        # A group stays shown even if the item that stood for it is deleted.
        taken = taken if groups is None else np.flatnonzero(np.isin(groups, groups[taken]))
        following = start._replace(offset=start.offset + end, shown=np.union1d(start.shown, taken))
    return Page(order[places[offset:end]], places[offset:end], depth, following)
