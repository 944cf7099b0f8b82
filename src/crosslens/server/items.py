"""Routes that show and change items. An item is named by its key, never by a path."""

import mimetypes
import os
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.responses import FileResponse, Response, StreamingResponse

from crosslens.records import Item, content_hash, printable
from crosslens.server.context import Body, Json, Key, Text, Texts, TheSite
from crosslens.server.policy import MAX_K
from crosslens.server.searching import Search, find, image_bytes

previews, private = APIRouter(prefix="/api", tags=["items"]), APIRouter(prefix="/api", tags=["items"])
_BINARY: dict[int | str, dict[str, object]] = {200: {"content": {"image/*": {}, "video/*": {}}}}
_ZIP: dict[int | str, dict[str, object]] = {200: {"content": {"application/zip": {}}}}
Place = Annotated[int, Query(ge=0, le=10**6)]
Seconds = Annotated[float, Query(ge=0, le=10**6)]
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
def read_thumbnail(
    site: TheSite,
    request: Request,
    key: Key,
    size: Literal["small", "large"] = "small",
    picture: Place = 0,
    seconds: Seconds = 0,
) -> Response:
    """Return a JPEG preview with no metadata. `picture` and `seconds` are those of a hit's `segment`."""
    item = site.item(key)
    content = site.collection.thumbnail(item.key, size, picture=picture, seconds=seconds, source=site.source())
    # The owner's port may serve another collection in a minute, and a photo may be edited.
    lifetime = "max-age=300" if site.policy.public else "no-cache"
    headers = {"cache-control": f"private, {lifetime}", "etag": f'"{content_hash(content).hex()}"'}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, media_type="image/jpeg", headers=headers)


@previews.get("/items/{key}/group", response_model=list[Item])
def read_group(site: TheSite, key: Key) -> Json:
    """Return an item's variants or its stack, itself included."""
    members = site.collection.group_of(site.item(key).key, source=site.source(), within=site.policy.where)
    return Json([site.policy.show(item) for item in members])


@previews.get("/thumbnail", response_class=Response, responses=_BINARY)
def read_thumbnail_by_id(site: TheSite, request: Request, id: Annotated[Text, Query()]) -> Response:
    """Return the small preview of the item with this id."""
    return read_thumbnail(site, request, site.item_shown_as(id).key)


@private.get("/items/{key}/original", response_class=Response, responses=_BINARY)
def read_original(site: TheSite, key: Key, picture: Place = 0) -> Response:
    """Return the file as it is."""
    image, path = site.collection.original(key, picture=picture), site.item(key).paths[picture]
    kind = mimetypes.guess_type(path)[0] or ""
    kind = kind if kind.startswith(("image/", "video/")) and "xml" not in kind else "application/octet-stream"
    name = quote(printable(os.path.basename(path)), safe="")
    headers = {"content-disposition": f"inline; filename*=UTF-8''{name}", "cache-control": "private, no-cache"}
    if isinstance(image, bytes):
        return Response(image, media_type=kind, headers=headers)
    return FileResponse(image, media_type=kind, headers=headers)


@private.get("/originals.zip", response_class=Response, responses=_ZIP)
def download_items(
    site: TheSite, key: Annotated[list[Annotated[int, Field(ge=0, le=2**53)]], Query(max_length=MAX_K)]
) -> Response:
    """Return the files of some items and their stacks."""
    return _zip(site.collection.outputs.zipped([site.item(one).key for one in key]), "originals")


@private.get("/matches.zip", response_class=Response, responses=_ZIP)
def download_matches(site: TheSite, asked: Annotated[Search, Query()]) -> Response:
    """Return the files of all of a search's matches, or with `k` of the first."""
    count = asked.k if "k" in asked.model_fields_set else max(find(site, asked).total, 1)
    return _zip(
        site.collection.outputs.zipped([hit.key for hit in find(site, asked, matches=True, k=count)]), "matches"
    )


@private.get("/sidecars.zip", response_class=Response, responses=_ZIP)
def download_sidecars(site: TheSite) -> Response:
    """Return what `crosslens export-xmp` writes to a folder."""
    return _zip(site.collection.outputs.zipped_sidecars(), "sidecars")


def _zip(blocks: Iterator[bytes], name: str) -> Response:
    headers = {"content-disposition": f'attachment; filename="{name}.zip"'}
    return StreamingResponse(blocks, media_type="application/zip", headers=headers)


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
