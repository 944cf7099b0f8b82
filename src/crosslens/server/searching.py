"""Routes that search, and the clicks that follow."""

import base64
import uuid
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, BeforeValidator, Field
from starlette.responses import Response

from crosslens.errors import QueryError, UnknownItemError
from crosslens.records import FacetValue, Hit, Results
from crosslens.search.facets import FacetRequest
from crosslens.search.paging import Cursor
from crosslens.search.query import MAX_EXAMPLES, Mode, SortOrder, Target
from crosslens.server.context import Body, Json, Site, Text, TheSite
from crosslens.server.policy import MAX_K, MAX_OFFSET

searches, clicks = APIRouter(prefix="/api", tags=["search"]), APIRouter(prefix="/api", tags=["clicks"])
QueryId = Annotated[str, Field(min_length=1, max_length=100)]
_LONGEST_CURSOR = 200_000
_MOST_SHOWN = 20 * MAX_OFFSET  # items, counting all of each group


def _listed(given: Any) -> list[Any]:
    """Take one value, or a list of them."""
    return [one for one in (given if isinstance(given, list) else [given]) if one not in (None, "")]


def _corners(given: Any) -> list[Any]:
    """A URL has the four numbers in one parameter."""
    return [part for one in _listed(given) for part in (one.split(",") if isinstance(one, str) else [one])]


class Search(Body):
    """As `crosslens search`. For a later page, pass the last one's `query_id`, and its `next` as `cursor`."""

    q: Text | None = None
    like: Annotated[list[Text], Field(max_length=MAX_EXAMPLES), BeforeValidator(_listed)] = []
    box: Annotated[list[float], Field(max_length=4), BeforeValidator(_corners)] = []
    exclude: Annotated[list[Text], Field(max_length=8)] = []
    where: Annotated[list[Text], Field(max_length=16)] = []
    mode: Mode = "hybrid"
    target: Target = "images"
    literal: bool = False
    matches: bool = False
    group: bool = True
    facet: Annotated[list[Text], Field(max_length=16), BeforeValidator(_listed)] = []
    sort: Text | None = None
    k: int = Field(default=10, ge=1, le=MAX_K)
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET)
    cursor: Annotated[str, Field(max_length=_LONGEST_CURSOR)] | None = None
    model: Text | None = None
    explain: bool = False
    rescore: bool = False
    query_id: QueryId | None = None


class SearchByExample(Search):
    """`image` is a file's bytes in Base64, or a list of those."""

    image: Annotated[list[str], Field(max_length=MAX_EXAMPLES), BeforeValidator(_listed)] = []
    vector: Annotated[list[float], Field(max_length=8192)] | None = None


class Answer(BaseModel):
    """What `crosslens search --json` prints."""

    query_id: str
    hits: list[Hit]
    total: int
    facets: dict[str, list[FacetValue]]
    understood: list[str]
    concepts: list[str]
    hints: list[str]
    next: str | None


def image_bytes(text: str) -> bytes:
    """Decode Base64, with or without a `data:` prefix."""
    try:
        return base64.b64decode(text.rpartition(",")[2])
    except ValueError as error:
        raise QueryError("The image is not valid Base64.") from error


def find(site: Site, asked: Search, images: Sequence[str] = (), vector: list[float] | None = None) -> Results:
    """Search within what the policy allows."""
    policy = site.policy
    options = asked.model_dump(include=set(Search.model_fields) - {"q", "like", "box", "facet", "query_id"})
    policy.check_filters(asked.where)
    policy.check_fields([FacetRequest.parse(one).name for one in asked.facet])
    policy.check_fields([SortOrder.parse(asked.sort).name] if asked.sort else [])
    if policy.public and (asked.model or (asked.target == "texts" and "captions" not in policy.visible)):
        raise QueryError("This server does not offer that search.")
    cursor = Cursor.loads(asked.cursor) if asked.cursor else None
    if cursor and (cursor.offset > MAX_OFFSET or len(cursor.shown) > _MOST_SHOWN):
        raise QueryError(f"A search can be followed for {MAX_OFFSET:,} hits. Narrow it with a filter.")
    if not policy.columns:
        options["mode"] = "visual"
    likes = [site.item_shown_as(like).id for like in asked.like]
    if not site.collection.encoder:
        return Results()
    results = site.collection.search(
        asked.q,
        image=[image_bytes(image) for image in images],
        like=likes,
        box=asked.box or None,
        vector=vector,
        facets=asked.facet,
        columns=policy.columns,
        fields=policy.fields,
        source=site.source(),
        **options,
    )
    if asked.mode == "keyword" and not policy.columns:
        results.hints.append("This server searches pictures only, not words.")
    return results


def _answer(site: Site, asked: Search, images: Sequence[str] = (), vector: list[float] | None = None) -> Json:
    results, query_id = find(site, asked, images, vector), asked.query_id or uuid.uuid4().hex
    by_words_alone = asked.target == "images" and not (images or vector or asked.like)
    text = (by_words_alone and asked.q) or ""
    site.recent.remember(query_id, text, results.offset, [hit.key for hit in results])
    return Json({"query_id": query_id, "hits": list(map(site.policy.show, results)), **results.summary()})


@searches.get("/search", response_model=Answer)
def search(site: TheSite, asked: Annotated[Search, Query()]) -> Json:
    """Search by words or by items of the collection, or browse."""
    return _answer(site, asked)


@searches.post("/search", response_model=Answer)
def search_by_example(site: TheSite, asked: SearchByExample) -> Json:
    """Search by any of words, items, uploaded images and a vector."""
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
