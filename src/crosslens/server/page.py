"""Serves the page, and tells it what there is and when that changes."""

import html
import json
import mimetypes
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from crosslens.records import Job
from crosslens.server.context import Json, TheSite

router = APIRouter(tags=["page"])
_STATIC = Path(__file__).with_name("static")
_ERROR_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>crosslens</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<main><h1>{title}</h1><p>{message}</p></main>"""
_TITLES = {401: "This server needs its token", 404: "That is not here"}


class Static(StaticFiles):
    """The page's files. A browser asks about each every time, so that it never mixes two releases."""

    def __init__(self) -> None:
        mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which no browser runs
        super().__init__(directory=_STATIC)

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        """Add the header that says so."""
        response = super().file_response(*arguments, **options)
        response.headers["cache-control"] = "no-cache"
        return response


def for_the_reader(request: Request, answer: Response) -> Response:
    """Turn an error's JSON into a page, if a browser is about to show it."""
    if answer.status_code < 400 or not request.headers.get("accept", "").startswith("text/html"):
        return answer
    title, message = _TITLES.get(answer.status_code, "That did not work"), json.loads(bytes(answer.body))["detail"]
    page = _ERROR_PAGE.format(title=title, message=html.escape(message)).encode(errors="replace")
    headers = {name: value for name, value in answer.headers.items() if not name.startswith("content-")}
    return HTMLResponse(page, answer.status_code, headers)


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    """Return the page."""
    return FileResponse(_STATIC / "index.html", headers={"cache-control": "no-cache"})


@router.get("/api/about")
async def about(site: TheSite) -> dict[str, bool]:
    """Say what this server offers."""
    policy = site.policy
    return {
        "public": policy.public,
        "clicks": policy.takes_clicks,
        "captions": not policy.public or "captions" in policy.visible,
    }


class Pulse(BaseModel):
    """`collection` differs between collections, and `revision` changes with their items and the active model."""

    collection: str
    revision: str
    fields: list[str]
    jobs: list[Job]


@router.get("/api/pulse", response_model=Pulse)
def pulse(site: TheSite) -> Json:
    """Say in a few bytes whether anything has changed, and what can be filtered on."""
    collection, shown = site.collection, site.policy.fields
    return Json(
        {
            "collection": site.signer.digest(
                "collection", b"" if collection.is_shared else bytes(collection.path)
            ).hex(),
            "revision": site.signer.digest("revision", collection.revision.encode()).hex(),
            "fields": [name for name in collection.field_names() if shown is None or name in shown],
            "jobs": [] if site.policy.public else site.jobs.latest(),
        }
    )
