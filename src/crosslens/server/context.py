"""What the routes share."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import JSONResponse

from crosslens.collection import Collection
from crosslens.errors import UnknownItemError
from crosslens.records import Item, printable
from crosslens.server.jobs import Jobs
from crosslens.server.journal import Journal
from crosslens.server.policy import MAX_TEXT, Policy
from crosslens.server.query_ids import PREFIX, Signer
from crosslens.server.scope import PublicSource

QueryId = Annotated[str, Field(min_length=1, max_length=20_000)]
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


@dataclass
class Site:
    """One served collection."""

    collection: Collection
    policy: Policy
    jobs: Jobs
    public_source: PublicSource | None = None

    def __post_init__(self) -> None:
        self.signer = Signer(self.collection.events.signing_key())
        self.journal = Journal(self.collection, self.source)

    def source(self) -> int | None:
        """Return the key of the only source that is served, or None if all are."""
        return self.public_source.key() if self.public_source else None

    def limits(self) -> dict[str, Any]:
        """Return the arguments that keep a search to what may be seen."""
        policy = self.policy
        return {"columns": policy.columns, "fields": policy.fields, "source": self.source(), "within": policy.where}

    def takes_own_id(self, query_id: str) -> bool:
        """Say whether a query id may be the caller's own. Only the owner's programs name their searches."""
        return not self.policy.public and not query_id.startswith(PREFIX)

    def items(self, keys: list[int]) -> dict[int, Item]:
        """Return those of the items that are present and served."""
        return self.collection.by_keys(keys, source=self.source(), within=self.policy.where)

    def item(self, key: int) -> Item:
        """Return a present item."""
        if not (found := self.items([key])):
            raise UnknownItemError(f"There is no item {key}.")
        return found[key]

    def item_shown_as(self, shown_id: str) -> Item:
        """Return the served item that a response named by this id."""
        if not self.policy.public:
            return self.collection.item(shown_id)
        key = self.key_shown_as(shown_id)
        # One message for both causes, so that it does not tell whether a private item has the id.
        if not (found := self.items([key])):
            raise UnknownItemError(f"There is no item {printable(shown_id)!r}. Use an id from a search.")
        return found[key]

    def key_shown_as(self, shown_id: str) -> int:
        """Return the key for an id in a response, whether or not its item is served. On a public server, none is 0."""
        if not self.policy.public:
            return self.collection.events.key_of(shown_id) or self.collection.item(shown_id).key
        if "id" not in self.policy.visible:
            return int(shown_id) if shown_id.isdecimal() and len(shown_id) < 16 else 0
        return self.collection.events.key_of(shown_id)


async def _site(request: Request) -> Site:
    request.app.state.readiness.refuse_if_stalled()
    return request.app.state.site  # type: ignore[no-any-return]


TheSite = Annotated[Site, Depends(_site)]
