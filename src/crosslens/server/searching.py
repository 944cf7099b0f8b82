"""Routes that search, and the clicks that follow."""

import base64
import uuid
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from crosslens.errors import QueryError, UnknownItemError
from crosslens.records import Hit
from crosslens.search.query import Mode, Target
from crosslens.server.context import Body, Json, Site, Text, TheSite
from crosslens.server.policy import MAX_K, MAX_OFFSET

searches, clicks = APIRouter(prefix="/api", tags=["search"]), APIRouter(prefix="/api", tags=["clicks"])
QueryId = Annotated[str, Field(min_length=1, max_length=100)]


class Search(Body):
    """A search, as in `crosslens search`. Pass a first page's `query_id` with the later ones."""

    q: Text | None = None
    like: Text | None = None
    exclude: Annotated[list[Text], Field(max_length=8)] = []
    where: Annotated[list[Text], Field(max_length=16)] = []
    mode: Mode = "hybrid"
    target: Target = "images"
    k: int = Field(default=10, ge=1, le=MAX_K)
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET)
    model: Text | None = None
    explain: bool = False
    rescore: bool = False
    query_id: QueryId | None = None


class SearchByExample(Search):
    """`image` is a file's bytes in Base64."""

    image: str | None = None
    vector: Annotated[list[float], Field(max_length=8192)] | None = None


class Answer(BaseModel):
    """What `crosslens search --json` prints."""

    query_id: str
    hits: list[Hit]
    hints: list[str]


def image_bytes(text: str) -> bytes:
    """Decode Base64, with or without a `data:` prefix."""
    try:
        return base64.b64decode(text.rpartition(",")[2])
    except ValueError as error:
        raise QueryError("The image is not valid Base64.") from error


def find(site: Site, asked: Search, image: str | None = None, vector: list[float] | None = None) -> list[Hit]:
    """Search within what the policy allows."""
    policy, options = site.policy, asked.model_dump(include=set(Search.model_fields) - {"q", "query_id"})
    policy.check_filters(asked.where)
    if policy.public and (asked.model or (asked.target == "texts" and "captions" not in policy.visible)):
        raise QueryError("This server does not offer that search.")
    options["source"] = site.source()
    if asked.like:
        options["like"] = site.item_shown_as(asked.like).id
    if not policy.columns:
        options["mode"] = "visual"
    if not site.collection.encoder:
        return []
    return site.collection.search(
        asked.q, image=None if image is None else image_bytes(image), vector=vector, columns=policy.columns, **options
    )


def _answer(site: Site, asked: Search, image: str | None = None, vector: list[float] | None = None) -> Json:
    hits, query_id = find(site, asked, image, vector), asked.query_id or uuid.uuid4().hex
    by_words_alone = asked.target == "images" and not (image or vector or asked.like)
    site.recent.remember(query_id, (by_words_alone and asked.q) or "", asked.offset, [hit.key for hit in hits])
    # Hints draw on the whole collection, so visitors get none.
    hints = [] if hits or site.policy.public else site.collection.filter_hints(asked.where)
    return Json({"query_id": query_id, "hits": list(map(site.policy.show, hits)), "hints": hints})


@searches.get("/search", response_model=Answer)
def search(site: TheSite, asked: Annotated[Search, Query()]) -> Json:
    """Search by words, or by an item of the collection."""
    return _answer(site, asked)


@searches.post("/search", response_model=Answer)
def search_by_example(site: TheSite, asked: SearchByExample) -> Json:
    """Search by any of words, an item, an uploaded image and a vector."""
    return _answer(site, asked, asked.image, asked.vector)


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
    """A User Behavior Insights 1.3 event. `user_query` lets a click count even if the server has restarted."""

    action_name: Annotated[str, Field(max_length=100)]
    query_id: QueryId
    user_query: Text | None = None
    event_attributes: EventAttributes


@clicks.post("/events", status_code=204)
def record_event(site: TheSite, event: Event) -> Response:
    """Store a click with what its search showed. The answer comes once it is on disk."""
    clicked = site.item_shown_as(str(event.event_attributes.object.object_id))
    remembered = site.recent.get(event.query_id)
    if site.policy.public and not (remembered and clicked.key in remembered[1]):
        raise UnknownItemError("That search did not show that item.")
    if not remembered and not event.user_query:
        raise UnknownItemError("That query_id is unknown or too old. Send the search's text as user_query.")
    text, keys = remembered or (event.user_query, [])
    shown = site.items(keys)
    query = {
        "query_id": event.query_id,
        "user_query": text,
        "query_response_hit_ids": [shown[key].id if key in shown else "" for key in keys],
    }
    click: dict[str, Any] = event.model_dump(exclude={"user_query"})
    click["event_attributes"]["object"]["object_id"] = clicked.id
    if clicked.key in keys:
        click["event_attributes"]["position"] = None
    site.collection.record_events([query, click])
    return Response(status_code=204)
