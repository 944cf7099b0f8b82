"""The three routes that clip-retrieval's clients call."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from crosslens.errors import QueryError
from crosslens.records import Item
from crosslens.server.context import Json, Site, Text, TheSite
from crosslens.server.policy import MAX_OFFSET
from crosslens.server.proxies import base_url
from crosslens.server.searching import Search, find

router = APIRouter(tags=["clip-retrieval"])


class Neighbours(BaseModel):
    """Its other options, such as the aesthetic and safety filters, are accepted and ignored."""

    text: Text | None = None
    image: str | None = None
    image_url: str | None = None
    embedding_input: Annotated[list[float], Field(max_length=8192)] | None = None
    modality: Literal["image", "text"] = "image"
    num_images: int = Field(40, ge=1, le=MAX_OFFSET)
    num_result_ids: Annotated[int, Field(ge=1, le=MAX_OFFSET)] | None = None


class Keys(BaseModel):
    """The `id`s of an earlier answer."""

    ids: Annotated[list[Annotated[int, Field(ge=0, le=2**53)]], Field(max_length=MAX_OFFSET)]


def _metadata(site: Site, item: Item, request: Request) -> dict[str, Any]:
    shown = site.policy.show(item)
    caption = shown.get("text") or next(iter(shown["captions"]), "")
    own = f"{base_url(request)}/api/items/{item.key}/thumbnail?size=large"
    return {"caption": caption, "url": own if item.path else shown["fields"].get("url", own)}


@router.post("/knn-service", response_model=list[dict[str, Any]])
def knn_service(site: TheSite, asked: Neighbours, request: Request) -> Json:
    """Search. `id` is the item's key, and `similarity` is on a cosine's scale, as those clients expect."""
    if asked.image_url:
        raise QueryError("This server fetches nothing. Send the image itself, in Base64.")
    if not (asked.text or asked.image or asked.embedding_input):
        raise QueryError("There is nothing to search for. Give some words, an image, or both.")
    search = Search(
        q=asked.text,
        mode="visual",
        target="texts" if asked.modality == "text" else "images",
        literal=True,
        group=False,
    )
    count = asked.num_result_ids or asked.num_images
    hits = find(site, search, [asked.image] if asked.image else [], asked.embedding_input, k=count)
    results = [{"id": hit.key, "similarity": hit.score} for hit in hits]
    for result, hit in zip(results[: asked.num_images], hits, strict=False):  # the client asks for the rest later
        result |= _metadata(site, hit, request)
    return Json(results)


@router.get("/indices-list")
def indices_list() -> list[str]:
    """Name the one index."""
    return ["crosslens"]


@router.post("/metadata", response_model=list[dict[str, Any]])
def metadata(site: TheSite, asked: Keys, request: Request) -> Json:
    """Describe items."""
    items = site.items(asked.ids)
    return Json([{"id": key, "metadata": _metadata(site, items[key], request)} for key in asked.ids if key in items])
