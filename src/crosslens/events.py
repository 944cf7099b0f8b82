"""`Collection.events`: the log of searches, and of the clicks, carts and purchases that followed."""

import json
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crosslens.errors import QueryError, UnknownItemError
from crosslens.facade import PathLike, touches_disk
from crosslens.files import replacing
from crosslens.records import LoggedSearch, Visit
from crosslens.sources.ubi import ACTIONS, STORED_KEY, action_of, weight_of
from crosslens.store import Store
from crosslens.store.clicks import UNKNOWN_POSITION
from crosslens.store.searches import Interaction


class Events:
    """A collection's searches and what came of them."""

    def __init__(self, store: Store) -> None:
        self._store, self.path = store, store.folder

    @touches_disk
    def export(self, target: PathLike) -> int:
        """Write all searches and events as User Behavior Insights JSON Lines, and return the number of searches."""
        path, store, count = Path(target).expanduser().resolve(), self._store, 0
        if path.suffix.lower() not in (".jsonl", ".ndjson"):
            raise QueryError(f"Events are exported as JSON Lines. End the name {path.name} with .jsonl.")
        if store.sources.at(str(path)):
            raise QueryError(f"{path} is a source of this collection. Export to another name.")
        with store.transaction(write=False), replacing(path) as draft:
            draft.touch(0o600)
            ids = store.items.last_ids()
            with draft.open("w") as file:
                for search, interactions in store.searches.with_interactions():
                    file.writelines(f"{json.dumps(record)}\n" for record in _records(search, interactions, ids))
                    count += 1
        return count

    @touches_disk
    def expire(self, days: float) -> int:
        """Delete the searches that are older than some days, with their events. Return their number."""
        if not 0 <= days <= 1e6:
            raise QueryError("Give the number of days to keep, which is 0 or more.")
        return self._store.searches.expire(int(time.time() - days * 86_400) + 1)

    @touches_disk
    def signing_key(self) -> bytes:
        """For a server: return the secret that it signs query ids with."""
        return self._store.searches.signing_key()

    @touches_disk
    def log(self, visits: Iterable[Visit], source: int | None) -> None:
        """For a server: store the pages that it showed. `source` is a public server's."""
        store = self._store
        with store.transaction():
            for page, visitor, worth_offering in visits:
                store.searches.save(page)
                if worth_offering:
                    store.past_queries.add({worth_offering: 1}, page.time, source or 0)
                if worth_offering and source:
                    store.past_queries.add_visitor(worth_offering, source, visitor)

    @touches_disk
    def key_of(self, item_id: str) -> int:
        """For a server: return the key of the item that has an id or, since it may have sold out, had it. None is 0."""
        return self._store.items.last_with_id(item_id) or 0

    @touches_disk
    def act(self, page: LoggedSearch, item: int, action: str, *, source: int | None, position: int | None) -> None:
        """For a server: store an event on a search, once. A public server's visitors act only on what it showed."""
        if (weight := weight_of(action)) is None:
            raise QueryError(f"There is no action {action!r}. Choose from {', '.join(ACTIONS)}.")
        store = self._store
        with store.transaction():
            if not page.time and not store.searches.get(page.key):
                raise UnknownItemError("That query_id is unknown or too old. Send the search's text as user_query.")
            store.searches.save(page)
            search = store.searches.get(page.key) or page
            positions = {
                key: rank for one in (search, page) for rank, key in enumerate(one.shown, one.offset + 1) if key
            }
            if source is not None and item not in positions:
                raise UnknownItemError("That search did not show that item.")
            positions.setdefault(item, UNKNOWN_POSITION if position is None else position)
            rows = [(page.key, key, rank, *(weight if key == item else (0, 0))) for key, rank in positions.items()]
            store.clicks.add([], rows)


def _records(search: LoggedSearch, interactions: list[Interaction], ids: dict[int, str]) -> Iterator[dict[str, Any]]:
    query_id = f"{STORED_KEY}{search.key}"
    query: dict[str, Any] = {"query_id": query_id, "user_query": search.query}
    query["timestamp"] = datetime.fromtimestamp(search.time, UTC).isoformat()
    if search.matches is not None:
        query["query_attributes"] = {"matches": search.matches}
    yield query | {"query_response_hit_ids": [ids.get(key, "") for key in search.shown]}
    for item, position, clicks, bonus in interactions:
        if clicks or item not in search.shown:
            attributes: dict[str, Any] = {"object": {"object_id": ids.get(item, "")}}
            if position != UNKNOWN_POSITION:
                attributes["position"] = {"ordinal": position}
            if clicks > 1:
                attributes["count"] = clicks
            yield {"action_name": action_of(clicks, bonus), "query_id": query_id, "event_attributes": attributes}
