"""Routes that show and change items. An item is named by its key, never by a path."""

import mimetypes
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import FileResponse, Response

from crosslens.records import Item
from crosslens.server.context import Body, Json, Key, Text, Texts, TheSite
from crosslens.server.policy import MAX_K
from crosslens.server.searching import image_bytes

previews, private = APIRouter(prefix="/api", tags=["items"]), APIRouter(prefix="/api", tags=["items"])
_BINARY: dict[int | str, dict[str, object]] = {200: {"content": {"image/*": {}}}}
FieldValue = Text | bool | int | float


class ItemUpdate(Body):
    """Parts that are left out stay as they are. A field set to null is removed."""

    captions: Annotated[list[Text], Field(max_length=32)] | None = None
    keywords: Texts | None = None
    labels: Texts | None = None
    fields: (
        Annotated[
            dict[Text, FieldValue | Annotated[list[FieldValue], Field(max_length=200)] | None], Field(max_length=200)
        ]
        | None
    ) = None


class NewItem(ItemUpdate):
    """`image` is a file's bytes in Base64."""

    image: str
    id: Text | None = None


class Reversion(Body):
    """As in `crosslens revert`. A deleted item has no key in any answer, so this takes its id."""

    id: Text
    parts: Texts = []


@previews.get("/items", response_model=list[Item])
def list_items(
    site: TheSite,
    where: Annotated[list[Text], Query(max_length=16)] = [],  # noqa: B006
    k: Annotated[int, Query(ge=1, le=MAX_K)] = 60,
    offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
) -> Json:
    """List items, newest first. `where=id=NAME` finds one by its id."""
    site.policy.check_filters(where)
    items = site.collection.browse(where=where, k=k, offset=offset, **site.limits())
    return Json([site.policy.show(item) for item in items])


@previews.get("/items/{key}", response_model=Item)
def read_item(site: TheSite, key: Key) -> Json:
    """Return one item."""
    return Json(site.policy.show(site.item(key)))


@previews.get("/items/{key}/thumbnail", response_class=Response, responses=_BINARY)
def read_thumbnail(site: TheSite, key: Key, size: Literal["small", "large"] = "small") -> Response:
    """Return a JPEG preview with no metadata."""
    content = site.collection.thumbnail(site.item(key).key, size, source=site.source())
    return Response(content, media_type="image/jpeg", headers={"cache-control": "private, max-age=300"})


@previews.get("/thumbnail", response_class=Response, responses=_BINARY)
def read_thumbnail_by_id(site: TheSite, id: Annotated[Text, Query()]) -> Response:
    """Return the small preview of the item with this id."""
    return read_thumbnail(site, site.item_shown_as(id).key)


@private.get("/items/{key}/original", response_class=Response, responses=_BINARY)
def read_original(site: TheSite, key: Key) -> Response:
    """Return the file as it is."""
    image = site.collection.original(key)
    kind = mimetypes.guess_type(site.item(key).path or "")[0] or ""
    kind = kind if kind.startswith("image/") and "xml" not in kind else "application/octet-stream"
    return Response(image, media_type=kind) if isinstance(image, bytes) else FileResponse(image, media_type=kind)


@private.post("/items", status_code=201, response_model=Item)
def add_item(site: TheSite, new: NewItem) -> Json:
    """Add an uploaded image."""
    return Json(site.collection.add(image_bytes(new.image), **new.model_dump(exclude={"image"})), 201)


@private.patch("/items/{key}", response_model=Item)
def update_item(site: TheSite, key: Key, update: ItemUpdate) -> Json:
    """Change an item's words. The change outlasts indexing."""
    return Json(site.collection.update(site.item(key).id, **update.model_dump()))


@private.delete("/items/{key}", status_code=204)
def delete_item(site: TheSite, key: Key) -> None:
    """Take an item out of the collection. A source's file is not touched."""
    site.collection.delete(site.item(key).id)


@private.post("/revert", response_model=Item)
def revert_item(site: TheSite, reversion: Reversion) -> Json:
    """Undo a deletion, or hand edited parts back to the source."""
    return Json(site.collection.revert(reversion.id, parts=reversion.parts))


@private.get("/filter-hints", response_model=list[str])
def read_filter_hints(site: TheSite, where: Annotated[list[Text], Query(max_length=16)]) -> Json:
    """Offer the nearest values, for each filter whose value no item has."""
    return Json(site.collection.filter_hints(where))


@private.get("/duplicates", response_model=list[list[Item]])
def list_duplicates(site: TheSite) -> Json:
    """Return the 500 largest groups of near-identical images."""
    return Json(site.collection.duplicates()[:500] if site.collection.encoder else [])
