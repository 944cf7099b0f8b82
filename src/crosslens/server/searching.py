"""Routes that search, and the clicks that follow."""

import base64
import secrets
import time
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, BeforeValidator, Field
from starlette.responses import Response

from crosslens.errors import QueryError
from crosslens.records import Completion, FacetValue, Hit, LoggedSearch, Results, Visit
from crosslens.search.facets import FacetRequest
from crosslens.search.paging import Cursor
from crosslens.search.query import MAX_EXAMPLES, Mode, SortOrder, Target
from crosslens.server.context import Body, Json, QueryId, Site, Text, TheSite
from crosslens.server.policy import MAX_K, MAX_OFFSET
from crosslens.sources.click_values import tidy_query
from crosslens.sources.ubi import key_of
from crosslens.store.past_queries import VISITOR_BYTES

router = APIRouter(prefix="/api", tags=["search"])
_LONGEST_CURSOR = 200_000
_MOST_SHOWN = 20 * MAX_OFFSET  # items, counting all of each group


def _listed(given: Any) -> list[Any]:
    """Take one value, or a list of them."""
    return [one for one in (given if isinstance(given, list) else [given]) if one not in (None, "")]


def _corners(given: Any) -> list[Any]:
    """A URL has the four numbers in one parameter."""
    return [part for one in _listed(given) for part in (one.split(",") if isinstance(one, str) else [one])]


class Search(Body):
    """As `crosslens search`. For a later page, pass the last one's `query_id`, and its `next` as `cursor`.

    With `log=false`, as for a search at each keystroke, it is stored only if it gets an event.
    """

    q: Text | None = None
    like: Annotated[list[Text], Field(max_length=MAX_EXAMPLES), BeforeValidator(_listed)] = []
    box: Annotated[list[float], Field(max_length=4), BeforeValidator(_corners)] = []
    exclude: Annotated[list[Text], Field(max_length=8)] = []
    where: Annotated[list[Text], Field(max_length=16)] = []
    mode: Mode = "hybrid"
    target: Target = "images"
    literal: bool = False
    matches: bool = False
    matches_first: bool = False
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
    log: bool = True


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
    understood_without: list[str]
    corrected: str | None
    concepts: list[str]
    hints: list[str]
    undated: int
    next: str | None


def image_bytes(text: str) -> bytes:
    """Decode Base64, with or without a `data:` prefix."""
    try:
        return base64.b64decode(text.rpartition(",")[2])
    except ValueError as error:
        raise QueryError("The image is not valid Base64.") from error


def find(
    site: Site, asked: Search, images: Sequence[str] = (), vector: list[float] | None = None, **overriding: Any
) -> Results:
    """Search within what the policy allows. `overriding` are the server's own options."""
    policy = site.policy
    options = asked.model_dump(include=set(Search.model_fields) - {"q", "like", "box", "facet", "query_id", "log"})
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
        **site.limits(),
        **options | overriding,
    )
    if asked.mode == "keyword" and not policy.columns:
        results.hints.append("This server searches pictures only, not words.")
    return results


def _answer(
    site: Site, request: Request, asked: Search, images: Sequence[str] = (), vector: list[float] | None = None
) -> Json:
    policy, source = site.policy, site.source()
    by_words_alone = not (images or vector or asked.like)
    search = _continued(site, asked.query_id, tidy_query((by_words_alone and asked.q) or ""), source)
    is_logged = bool(policy.takes_clicks and search.query)
    comparison = site.collection.models.comparison if is_logged and not (asked.model or asked.rescore) else None
    models = {"model": comparison.first, "rival": comparison.second, "seed": search.key} if comparison else {}
    results = find(site, asked, images, vector, **models)
    page = search._replace(
        matches=None if asked.where and not results.total else results.total,
        offset=results.offset,
        shown=tuple(hit.key for hit in results),
        teams=tuple(results.teams),
        comparison=comparison.key if comparison and results.teams else 0,
    )
    if is_logged and asked.log:
        address = request.client.host if request.client else ""
        offered = tidy_query(results.corrected or page.query) if results.total and not results.offset else ""
        visitor = site.signer.digest(f"visitor {address}", offered.encode())[:VISITOR_BYTES]
        site.journal.note(Visit(page, visitor, offered))
    is_callers_id = asked.query_id and site.takes_own_id(asked.query_id)
    query_id = asked.query_id if is_callers_id else site.signer.dumps(page, source)
    return Json({"query_id": query_id, "hits": list(map(policy.show, results)), **results.summary()})


def _continued(site: Site, query_id: str | None, text: str, source: int | None) -> LoggedSearch:
    """Return the search that a page belongs to, which is a new one unless the id is that of the same text."""
    new = LoggedSearch(secrets.randbits(64) - 2**63, text, int(time.time()))
    if not query_id:
        return new
    if site.takes_own_id(query_id):
        return new._replace(key=key_of(query_id))
    if not (earlier := site.signer.loads(query_id, source)):
        raise QueryError("That query_id was not given out by this server. Pass the last page's, or none.")
    return earlier if earlier.query == text else new


@router.get("/search", response_model=Answer)
def search(site: TheSite, request: Request, asked: Annotated[Search, Query()]) -> Json:
    """Search by words or by items of the collection, or browse."""
    return _answer(site, request, asked)


@router.post("/search", response_model=Answer)
def search_by_example(site: TheSite, request: Request, asked: SearchByExample) -> Json:
    """Search by any of words, items, uploaded images and a vector."""
    return _answer(site, request, asked, asked.image, asked.vector)


class Example(Body):
    """`image` is a file's bytes in Base64."""

    image: str


@router.post("/example", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def shrink_example(example: Example) -> Response:
    """Return any image as a small JPEG, which a page can show and keep in its address. Nothing is stored."""
    from crosslens.media.thumbnails import example_jpeg

    return Response(example_jpeg(image_bytes(example.image)), media_type="image/jpeg")


class Completions(BaseModel):
    """What `crosslens complete --json` prints."""

    completions: list[Completion]


@router.get("/complete", response_model=Completions)
def complete(site: TheSite, q: Text = "", k: Annotated[int, Query(ge=1, le=50)] = 8) -> Json:
    """Offer ways to finish a query that is being typed."""
    collection = site.collection
    return Json({"completions": collection.complete(q, k=k, **site.limits()) if collection.encoder else []})
