"""Which items a search may return: the source, the filters and the groups, cached for one snapshot."""

import functools
from collections.abc import Sequence

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.records import Integers, Mask
from crosslens.search import filters
from crosslens.search.audience import OWNER, Audience
from crosslens.search.bm25 import KeywordIndex
from crosslens.search.columns import read_column


class Selection:
    """Wherever a `source` is given, the items are those that it lists, as it alone describes them."""

    def __init__(self, snapshot: Snapshot, words: KeywordIndex, audience: Audience, visible: Mask) -> None:
        self._snapshot, self._words, self._fields, self._visible = snapshot, words, audience.fields, visible
        self.scope = functools.lru_cache(maxsize=2)(self._read_scope)
        self.passing = functools.lru_cache(maxsize=32)(self._read_filter)
        self.column = functools.lru_cache(maxsize=16)(functools.partial(read_column, snapshot, fields=self._fields))
        self.groups = functools.lru_cache(maxsize=2)(self._read_groups)

    @classmethod
    def visible_to(cls, audience: Audience, snapshot: Snapshot) -> Mask:
        """Mark the items of an audience's source that pass its hidden filters."""
        if audience.source is None and not audience.within:
            return snapshot.present
        owners = cls(snapshot, KeywordIndex(snapshot), OWNER, snapshot.present)
        return owners.allowed(audience.within, audience.source)

    def allowed(self, where: Sequence[str], source: int | None) -> Mask:
        """Mark the present items that pass all the filters."""
        return functools.reduce(np.logical_and, (self.passing(one, source) for one in where), self.scope(source))

    def _read_scope(self, source: int | None) -> Mask:
        snapshot = self._snapshot
        if source is None:
            return self._visible
        return self._visible & snapshot.mask(snapshot.store.listings.items_of(source))

    def _read_filter(self, condition: str, source: int | None) -> Mask:
        snapshot, store = self._snapshot, self._snapshot.store
        asked = filters.Condition.parse(condition)
        if filters.asks_for_mentions(store, asked):
            named: Mask = np.logical_or.reduce([self._words.match(choice).complete for choice in asked.choices])
            return named if asked.operator == "=" else ~named
        keys, wanted = filters.matching(store, condition, self._fields)
        named = snapshot.mask(keys)
        if source is not None and len(viewed := store.items.with_view(source)):
            own, _ = filters.matching(store.viewed_by(source), condition, self._fields)
            named = np.where(snapshot.mask(viewed), snapshot.mask(own), named)
        return named if wanted else ~named

    def _read_groups(self, source: int | None) -> Integers | None:
        """Return, for each item, the key of the first item of its group; or None if there are no groups."""
        if not self._snapshot.store.fields.type_of("group"):
            return None
        snapshot, items = self._snapshot, self._snapshot.store.items
        # Two sources may number their groups alike.
        names: dict[int, object] = dict(items.groups(by_source=source is None))
        if source is not None:
            viewed = items.read(items.with_view(source).tolist(), source)
            names |= {key: (item.group, None) if item.group else key for key, item in viewed.items()}
        groups, scope = np.arange(len(snapshot.present)), self.scope(source)
        firsts: dict[object, int] = {}
        for key in sorted(names):
            if key < len(groups) and scope[key]:
                groups[key] = firsts.setdefault(names[key], key)
        return groups
