"""The route for clicks, carts and purchases."""

import time
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.responses import Response

from crosslens.errors import UnknownItemError
from crosslens.records import LoggedSearch
from crosslens.server.context import QueryId, Text, TheSite
from crosslens.sources.click_values import tidy_query
from crosslens.sources.ubi import key_of

router = APIRouter(prefix="/api", tags=["events"])


class EventObject(BaseModel):
    """What was clicked."""

    object_id: Text | int


class EventPosition(BaseModel):
    """Where it stood, counted from 1."""

    ordinal: Annotated[int, Field(ge=0, le=10**6)] | None = None


class EventAttributes(BaseModel):
    """The parts of a UBI event that are used."""

    object: EventObject
    position: EventPosition | None = None


class Event(BaseModel):
    """A User Behavior Insights 1.3 event. `user_query` is needed only with a `query_id` that no server gave out."""

    action_name: Annotated[str, Field(max_length=100)]
    query_id: QueryId
    user_query: Text | None = None
    event_attributes: EventAttributes


@router.post("/events", status_code=204)
def record_event(site: TheSite, event: Event) -> Response:
    """Store a `click`, `add_to_cart` or `purchase` with what its search showed. The answer comes once it is on disk."""
    attributes, source = event.event_attributes, site.source()
    page = site.signer.loads(event.query_id, source)
    if not page and not site.takes_own_id(event.query_id):
        raise UnknownItemError("That query_id was not given out by this server. Send that of the search's answer.")
    item = site.key_shown_as(str(attributes.object.object_id))  # its purchase may have sold it out, and so hidden it
    if not page or item not in page.shown:
        site.journal.flush()  # which may know more of the search
    if not page:
        text = tidy_query(event.user_query or "")
        page = LoggedSearch(key_of(event.query_id), text, int(time.time()) if text else 0)
    position = attributes.position.ordinal if attributes.position else None
    site.collection.events.act(page, item, event.action_name, source=source, position=position)
    return Response(status_code=204)
