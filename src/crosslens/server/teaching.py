"""Routes for labels and marks."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.responses import Response

from crosslens.records import Candidate, Item, Mark
from crosslens.server.context import Body, Json, Text, Texts, TheSite
from crosslens.server.policy import MAX_K
from crosslens.terms import fold

router = APIRouter(prefix="/api", tags=["teaching"])
Ids = Annotated[list[Text], Field(max_length=5000)]


class Labelling(Body):
    """Labels to add to and remove from the items with these ids. `counter_examples` are as `label --not`."""

    ids: Ids = []
    add: Texts = []
    remove: Texts = []
    counter_examples: Ids = []


class Marking(Body):
    """As in `crosslens mark`."""

    query: Text
    right: Ids = []
    wrong: Ids = []


@router.post("/labels", status_code=204, responses={200: {"model": list[Item]}})
def label_items(site: TheSite, labelling: Labelling, report: bool = False) -> Response:
    """Add and remove labels. With `report`, return the items whose labels that changed."""
    before = {item.key: _label_names(item) for item in map(site.collection.item, labelling.ids if report else ())}
    site.collection.label(**labelling.model_dump())
    if not report:
        return Response(status_code=204)
    return Json([item for item in site.items(list(before)).values() if _label_names(item) != before[item.key]])


def _label_names(item: Item) -> set[str]:
    """Another spelling is no change, or undoing it would take the label off."""
    return set(map(fold, item.labels))


@router.get("/labels/to-confirm", response_model=list[Candidate])
def list_candidates(
    site: TheSite, name: Annotated[Text, Query()], k: Annotated[int, Query(ge=1, le=MAX_K)] = 10
) -> Json:
    """Offer the unlabelled items that are most worth confirming for a label."""
    return Json(site.collection.to_confirm(name, k=k))


@router.get("/labels.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_labels(site: TheSite) -> Response:
    """Return a row for each item and label, as a table that `crosslens index` reads."""
    headers = {"content-disposition": "attachment; filename=labels.csv"}
    return Response(
        site.collection.label_table().encode("utf-8-sig", "replace"), media_type="text/csv", headers=headers
    )


@router.post("/marks", status_code=204)
def mark_items(site: TheSite, marking: Marking) -> None:
    """Put right hits first and leave wrong ones out, for one query."""
    site.collection.mark(**marking.model_dump())


@router.get("/marks", response_model=list[Mark])
def list_marks(site: TheSite, query: Annotated[Text | None, Query()] = None) -> Json:
    """List one query's marks, or all, newest first."""
    return Json(site.collection.marks(query))


@router.delete("/marks", status_code=204)
def unmark_items(
    site: TheSite,
    query: Annotated[Text, Query()],
    id: Annotated[list[Text], Query(max_length=200)] = [],  # noqa: B006
) -> None:
    """Undo some items' marks for a query or, with no `id`, all of its marks."""
    site.collection.unmark(query, id or None)
