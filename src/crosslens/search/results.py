"""Turns an encoded query into one page of results, with the total and the facets of its match set."""

import functools
import zlib
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosslens.errors import QueryError
from crosslens.index.flat import best
from crosslens.index.snapshot import Snapshot
from crosslens.records import FacetValue, Integers, Mask, Results
from crosslens.search import filters
from crosslens.search.encoded_query import EncodedQuery
from crosslens.search.facets import FacetRequest, facet
from crosslens.search.hits import build_hits
from crosslens.search.interleaving import InterleavingRanker
from crosslens.search.paging import Cursor, cut_page
from crosslens.search.query import Query, SortOrder
from crosslens.search.ranker import QueryRanker, Ranking
from crosslens.search.selection import Selection
from crosslens.search.understanding import Understood


def starting_point(asked: Query, scope: Mask) -> Cursor:
    """Return the cursor that a query gives, or else that of its first page."""
    checksum = _checksum(asked)
    if not asked.cursor:
        return Cursor(checksum, len(scope) - 1 - int(scope[::-1].argmax()))
    cursor = Cursor.loads(asked.cursor)
    if cursor.search != checksum:
        raise QueryError("That cursor is another search's. Repeat the search as it was, or leave the cursor out.")
    return cursor


def _checksum(query: Query) -> int:
    """Sum up what decides a query's order. The model is left out, so that paging outlasts a switch."""
    words = (query.text, query.exclude, query.where, query.literal, query.mode, query.target)
    checksum = zlib.crc32(ascii((words, query.likes, query.leave_out, query.box, query.sort, query.group)).encode())
    examples: list[Any] = [*query.images, query.vector]
    for example in examples:
        content = example.tobytes() if hasattr(example, "tobytes") else example  # an array or a Pillow image
        checksum = zlib.crc32(content if isinstance(content, bytes) else ascii(content).encode(), checksum)
    return checksum


def _followed_by(head: Callable[[int], Ranking], tail: Callable[[int], Ranking]) -> Callable[[int], Ranking]:
    def first(count: int) -> Ranking:
        start = head(count)
        if len(start.keys) >= count:
            return start
        rest = tail(count - len(start.keys))
        return Ranking(np.concatenate([start.keys, rest.keys]), np.concatenate([start.scores, rest.scores]))

    return first


class Rival(NamedTuple):
    """Another model's ranker, to be interleaved. One `seed` gives one order."""

    ranker_for: Callable[[Mask], QueryRanker]
    seed: int


@dataclass(frozen=True)
class ResultBuilder:
    """`scope` marks the items that may be seen, and `matched` the items or captions that answer the query."""

    snapshot: Snapshot
    selection: Selection
    ranker_for: Callable[[Mask], QueryRanker]
    asked: Query
    encoded: EncodedQuery
    scope: Mask
    matched: Mask
    rival: Rival | None = None

    def results(self, start: Cursor, understood: list[Understood]) -> Results:
        """Return the page that follows a cursor."""
        query = self.encoded.query
        allowed = self._for_keys(self._passing(query.where) & ~self.encoded.left_out)
        counted = allowed & self.matched
        ranks = not (query.sort or self.encoded.browses)
        ranker = self._ranker(allowed if ranks and not (query.matches or query.matches_first) else counted, ranks)
        rankers = [ranker]
        order: Callable[[int], Ranking] = ranker.first if ranks else functools.partial(self._sorted, counted)
        if query.matches_first and not (query.matches or self.encoded.browses):
            rankers.append(self._ranker(allowed & ~counted, ranks=True))
            order = _followed_by(order, rankers[-1].first)
        ranking = functools.cache(order)
        page = cut_page(lambda count: ranking(count).keys, self._groups, start, query.offset, query.k)
        keys = self._with_stacks_leads(page.keys, allowed)
        scores = ranking(page.depth).scores[page.places] if ranks else ranker.scores(keys)
        explanations = ranker.explain(keys) if query.explain and len(keys) and not self.encoded.browses else None

        results = Results(
            build_hits(self.snapshot, self.encoded, keys, scores, self.matched, explanations, self._sizes(keys))
        )
        results.total = self._count(counted)
        results.understood = [one.meaning for one in understood]
        results.understood_without = [one.rest for one in understood]
        results.corrected = query.corrected
        if isinstance(ranker, InterleavingRanker):
            teams = ChainMap(*(one.teams for one in rankers if isinstance(one, InterleavingRanker)))
            results.teams = [teams[hit.key] for hit in results]
        results.concepts = self.encoded.feedback.names
        results.offset = start.offset + query.offset
        results.next = page.following.dumps() if page.following else None
        self._note_undated(results)
        for request in map(FacetRequest.parse, query.facets):
            results.facets[request.name] = self._facet(request, results.hints)
        return results

    def _ranker(self, among: Mask, ranks: bool) -> QueryRanker | InterleavingRanker:
        own = self.ranker_for(among)
        if self.rival and ranks and self.encoded.query.target == "images":
            return InterleavingRanker(own, self.rival.ranker_for(among), self._groups, self.rival.seed)
        return own

    def _sizes(self, keys: Integers) -> list[int]:
        """Count the items that each key stands for."""
        if self._groups is None:
            return [1] * len(keys)
        sizes = np.bincount(self._groups[self.scope], minlength=len(self.scope))
        return [int(size) for size in sizes[self._groups[keys]]]

    def _with_stacks_leads(self, keys: Integers, allowed: Mask) -> Integers:
        """Show a stack as its JPEG, unless only its RAW or its clip answers the query."""
        query = self.encoded.query
        if self._groups is None or query.by_words_alone or self.rival:
            return keys
        shown, leads = keys.copy(), self.snapshot.store.items.stack_leads(keys.tolist())
        for place, key in enumerate(keys.tolist()):
            lead = leads.get(key, key)
            if lead < len(allowed) and allowed[lead] and self.matched[lead] >= self.matched[key]:
                shown[place] = lead if self._groups[lead] == self._groups[key] else key
        return shown

    def _note_undated(self, results: Results) -> None:
        query, store = self.encoded.query, self.snapshot.store
        on_dates = {
            condition: asked.name
            for condition, asked in zip(query.where, map(filters.Condition.parse, query.where), strict=True)
            if asked.name in ("date", "year") and asked.operator != "!="
        }
        if not on_dates or ("year" in on_dates.values() and store.fields.type_of("year") == "text"):
            return
        dated = self.selection.allowed([f"{name}>=1000" for name in on_dates.values()], query.source)
        undated = self._for_keys(self._passing([one for one in query.where if one not in on_dates]) & ~dated)
        results.undated = self._count(undated)
        if results.undated:
            matching = self._count(undated & self.matched)
            also = "" if self.encoded.browses else f" Without it, {matching:,} of those would match."
            items = "1 item that has" if results.undated == 1 else f"{results.undated:,} items that have"
            results.hints.append(f"The date filter passed over {items} no date.{also}")

    @property
    def _groups(self) -> Integers | None:
        query = self.encoded.query
        return self.selection.groups(query.source) if query.group and query.target == "images" else None

    def _passing(self, where: Sequence[str]) -> Mask:
        """A right mark overrules the filters that were read from the marked words, but no other."""
        source = self.asked.source
        passing = self.selection.allowed(where, source)
        if len(overruling := self.encoded.feedback.overruling):
            given = [condition for condition in where if condition in self.asked.where]
            passing = passing | (self.snapshot.mask(overruling) & self.selection.allowed(given, source))
        return self.scope & passing

    def _for_keys(self, by_item: NDArray[Any]) -> NDArray[Any]:
        """Index an array by the keys that are ranked, which may be those of captions."""
        return by_item[self.snapshot.caption_items] if self.encoded.query.target == "texts" else by_item

    def _count(self, counted: Mask) -> int:
        groups = self._groups
        return int(np.count_nonzero(counted if groups is None else self.snapshot.mask(groups[counted])))

    def _sorted(self, counted: Mask, count: int) -> Ranking:
        """Return the first keys by the query's field, with no scores."""
        keys = self._sorted_keys(counted, count)
        return Ranking(keys, np.zeros(len(keys), np.float32))

    def _sorted_keys(self, counted: Mask, count: int) -> Integers:
        """With no field, and among equals, the newest come first."""
        query, keys = self.encoded.query, np.flatnonzero(counted)[::-1]
        if not query.sort:
            pinned = self.encoded.feedback.pinned
            if len(pinned):  # for a query that is read wholly as a filter
                keys = np.concatenate([pinned[np.isin(pinned, keys)], keys[~np.isin(keys, pinned)]])
            return keys[:count]
        order = SortOrder.parse(query.sort)
        column = self.selection.column(order.name, query.source)
        ranks = self._for_keys(column.descending if order.descending else column.ascending)
        return keys[best(-ranks[keys], count)]

    def _facet(self, request: FacetRequest, hints: list[str]) -> list[FacetValue]:
        """Count as if there were no filter on the facet's own field, so that its other values stay on offer."""
        query = self.encoded.query
        others = [one for one in query.where if not filters.is_on_field(self.snapshot.store, one, request.name)]
        others = list(query.where) if request.is_within else others
        counted = self.matched
        if query.target == "texts":
            counted = self.snapshot.mask(self.snapshot.caption_items[counted])
        column = self.selection.column(request.name, query.source)
        values, left_out = facet(column, request, counted & self._passing(others), self._groups)
        if left_out:
            every = f"{request.name}:{request.size + left_out}"
            hints.append(f"The facet {request.name} leaves out {left_out:,} rarer values. For all, ask for {every}.")
        return values
