"""What the routes share."""

import json
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import JSONResponse

from crosslens.collection import Collection
from crosslens.errors import UnknownItemError
from crosslens.records import Item, printable
from crosslens.server.jobs import Jobs
from crosslens.server.policy import MAX_TEXT, Policy
from crosslens.server.scope import PublicSource

_REMEMBERED_SEARCHES = 10_000
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Texts = Annotated[list[Text], Field(max_length=200)]
Key = Annotated[int, Path(ge=0, le=2**53)]


class Body(BaseModel):
    """A request's JSON, in which a misspelt name is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Json(JSONResponse):
    """Escapes everything but ASCII, since a file's name need not be valid text."""

    def render(self, content: Any) -> bytes:
        """Serialise."""
        return json.dumps(content, default=asdict).encode()


class RecentSearches:
    """What recent searches showed. It is stored only once a click refers to it."""

    def __init__(self) -> None:
        self._searches: OrderedDict[str, tuple[str, list[int]]] = OrderedDict()
        self._lock = threading.Lock()

    def remember(self, query_id: str, text: str, offset: int, keys: list[int]) -> None:
        """Note a page of results, after any earlier pages of the same search."""
        with self._lock:
            earlier_text, earlier = self._searches.get(query_id, (text, []))
            if earlier_text == text:
                self._searches[query_id] = (
                    text,
                    (earlier + [0] * offset)[:offset] + keys if offset < 1000 else earlier,
                )
            if len(self._searches) > _REMEMBERED_SEARCHES:
                self._searches.popitem(last=False)

    def get(self, query_id: str) -> tuple[str, list[int]] | None:
        """Return a search's text and the keys that it showed, in order."""
        return self._searches.get(query_id)


@dataclass
class Site:
    """One served collection."""

    collection: Collection
    policy: Policy
    jobs: Jobs
    public_source: PublicSource | None = None
    recent: RecentSearches = field(default_factory=RecentSearches)

    def source(self) -> int | None:
        """Return the key of the only source that is served, or None if all are."""
        return self.public_source.key() if self.public_source else None

    def items(self, keys: list[int]) -> dict[int, Item]:
        """Return those of the items that are present and served."""
        return self.collection.by_keys(keys, source=self.source())

    def item(self, key: int) -> Item:
        """Return a present item."""
        if not (found := self.items([key])):
            raise UnknownItemError(f"There is no item {key}.")
        return found[key]

    def item_shown_as(self, shown_id: str) -> Item:
        """Return the served item that a response named by this id."""
        if not self.policy.public:
            return self.collection.item(shown_id)
        key = 0
        if "id" not in self.policy.visible:
            key = int(shown_id) if shown_id.isdecimal() and len(shown_id) < 16 else 0
        else:
            with suppress(UnknownItemError):
                item = self.collection.item(shown_id)
                key = item.key if item.id == shown_id else 0  # a visitor cannot ask by path
        # One message for both causes, so that it does not tell whether a private item has the id.
        if not (found := self.items([key])):
            raise UnknownItemError(f"There is no item {printable(shown_id)!r}. Use an id from a search.")
        return found[key]


async def _site(request: Request) -> Site:
    return request.app.state.site  # type: ignore[no-any-return]


TheSite = Annotated[Site, Depends(_site)]
