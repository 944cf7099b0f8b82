"""Routes that show and change items. An item is named by its key, never by a path."""

import csv
import io
import mimetypes
import os
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import FileResponse, Response

from crosslens.errors import ImageError, UnknownItemError
from crosslens.media.thumbnails import thumbnail
from crosslens.records import Item
from crosslens.server.context import Body, Json, Key, Site, Text, Texts, TheSite
from crosslens.server.policy import MAX_K
from crosslens.server.searching import image_bytes
from crosslens.sources.places import container, file_hash, image_at, in_s3
from crosslens.store.items import items_of, labelled_keys

previews, private = APIRouter(prefix="/api", tags=["items"]), APIRouter(prefix="/api", tags=["items"])
_BINARY: dict[int | str, dict[str, object]] = {200: {"content": {"image/*": {}}}}


class Words(Body):
    """Parts that are left out stay as they are. A field set to null is removed."""

    captions: Annotated[list[Text], Field(max_length=32)] | None = None
    keywords: Texts | None = None
    labels: Texts | None = None
    fields: Annotated[dict[Text, Text | int | float | Texts | None], Field(max_length=200)] | None = None


class NewItem(Words):
    """`image` is a file's bytes in Base64."""

    image: str
    id: Text | None = None


class Labelling(Body):
    """Labels to add to and remove from the items with these ids."""

    ids: Annotated[list[Text], Field(max_length=5000)]
    add: Texts = []
    remove: Texts = []


@previews.get("/items", response_model=list[Item])
def list_items(
    site: TheSite,
    where: Annotated[list[Text], Query(max_length=16)] = [],  # noqa: B006
    k: Annotated[int, Query(ge=1, le=MAX_K)] = 60,
    offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
) -> Json:
    """List items, newest first. `where=id=NAME` finds one by its id."""
    site.policy.check_filters(where)
    items = site.collection.browse(where=where, k=k, offset=offset, source=site.source())
    return Json([site.policy.show(item) for item in items])


@previews.get("/items/{key}", response_model=Item)
def read_item(site: TheSite, key: Key) -> Json:
    """Return one item."""
    return Json(site.policy.show(site.item(key)))


def _file_of(site: Site, key: int) -> tuple[str, str, bytes]:
    """Return the path, stamp and hash. A file that has become a link since it was indexed could lead anywhere."""
    path, sql = site.item(key).path or "", "SELECT stamp, file_hash FROM items WHERE key = ?"
    stamp, digest = site.collection.database().execute(sql, key).fetchone() or ("", b"")
    holder = container(path, stamp)
    if not in_s3(path) and not (
        os.path.realpath(holder) == holder and os.path.isfile(holder) and os.access(holder, os.R_OK)
    ):
        raise UnknownItemError(f"The file of item {key} is not available.")
    return path, stamp, digest


def _image(path: str, stamp: str, digest: bytes) -> str | bytes:
    """A shard that was packed again has other bytes at the same place."""
    with suppress(OSError):
        if isinstance(image := image_at(path, stamp), str) or file_hash(image) == digest:
            return image
    raise UnknownItemError("The item's image has changed or cannot be reached.")


@previews.get("/items/{key}/thumbnail", response_class=Response, responses=_BINARY)
def read_thumbnail(site: TheSite, key: Key, size: Literal["small", "large"] = "small") -> Response:
    """Return a JPEG preview with no metadata."""
    path, stamp, digest = _file_of(site, key)
    cached = site.collection.thumbnails / str(key % 256) / f"{key}-{digest.hex().upper()}-{size}.jpg"
    try:
        content = thumbnail(lambda: _image(path, stamp, digest), path, size, cached)
    except (OSError, ImageError) as error:
        raise UnknownItemError(f"The file of item {key} is no longer a readable image.") from error
    return Response(content, media_type="image/jpeg", headers={"cache-control": "private, max-age=300"})


@previews.get("/thumbnail", response_class=Response, responses=_BINARY)
def read_thumbnail_by_id(site: TheSite, id: Annotated[Text, Query()]) -> Response:
    """Return the small preview of the item with this id."""
    return read_thumbnail(site, site.item_shown_as(id).key)


@private.get("/items/{key}/original", response_class=Response, responses=_BINARY)
def read_original(site: TheSite, key: Key) -> Response:
    """Return the file as it is."""
    path, stamp, digest = _file_of(site, key)
    image, kind = _image(path, stamp, digest), mimetypes.guess_type(path)[0] or ""
    kind = kind if kind.startswith("image/") and "xml" not in kind else "application/octet-stream"
    return Response(image, media_type=kind) if isinstance(image, bytes) else FileResponse(image, media_type=kind)


@private.post("/items", status_code=201, response_model=Item)
def add_item(site: TheSite, new: NewItem) -> Json:
    """Add an uploaded image."""
    return Json(site.collection.add(image_bytes(new.image), **new.model_dump(exclude={"image"})), 201)


@private.patch("/items/{key}", response_model=Item)
def update_item(site: TheSite, key: Key, words: Words) -> Json:
    """Change an item's words. The change outlasts indexing."""
    return Json(site.collection.update(site.item(key).id, **words.model_dump()))


@private.delete("/items/{key}", status_code=204)
def delete_item(site: TheSite, key: Key) -> None:
    """Take an item out of the collection. A source's file is not touched."""
    site.collection.delete(site.item(key).id)


@private.post("/labels", status_code=204)
def label_items(site: TheSite, labelling: Labelling) -> None:
    """Add and remove labels."""
    site.collection.label(labelling.ids, add=labelling.add, remove=labelling.remove)


@private.get("/labels.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_labels(site: TheSite) -> Response:
    """Return a row for each item and label, as a table that `crosslens index` reads."""
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(["file_name", "id", "label"])
    for item in items_of(database := site.collection.database(), labelled_keys(database)):
        for label in item.labels:
            # A spreadsheet would run a cell that starts like a formula.
            writer.writerow(
                f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) else cell for cell in (item.path or "", item.id, label)
            )
    headers = {"content-disposition": "attachment; filename=labels.csv"}
    return Response(buffer.getvalue().encode("utf-8-sig", "replace"), media_type="text/csv", headers=headers)


@private.get("/duplicates", response_model=list[list[Item]])
def list_duplicates(site: TheSite) -> Json:
    """Return the 500 largest groups of near-identical images."""
    return Json(site.collection.duplicates()[:500] if site.collection.has_images() else [])
