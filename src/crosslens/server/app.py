"""Puts the application together. A public one simply lacks the private routes."""

import importlib.metadata
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse, Response

from crosslens.collection import Collection
from crosslens.errors import (
    BusyError,
    CrosslensError,
    EncoderError,
    ImageError,
    QueryError,
    StoreError,
    UnavailableError,
    UnknownFieldError,
    UnknownItemError,
)
from crosslens.server import clip_retrieval, events, health, items, learning, page, searching, teaching
from crosslens.server.context import Json, Site
from crosslens.server.guard import Guard
from crosslens.server.jobs import Jobs
from crosslens.server.metrics import Metrics
from crosslens.server.policy import Policy
from crosslens.server.scope import PublicSource
from crosslens.server.shown import checked

log = logging.getLogger(__name__)

_THREADS = 16
_STATUSES = {
    UnknownItemError: 404,
    BusyError: 409,
    StoreError: 503,
    EncoderError: 503,
    OSError: 503,
    CrosslensError: 400,
}


def create_app(collection: Collection, policy: Policy | None = None) -> FastAPI:
    """Serve a collection, which is created if need be. `app.state.site.jobs` starts jobs behind it."""
    collection.create()
    policy = checked(policy or Policy(), collection)
    public_source = PublicSource(collection, policy.source) if policy.public else None
    site = Site(collection, policy, Jobs(collection), public_source)
    readiness = health.Readiness(collection, lambda: collection.search("warm up", **site.limits()))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
        readiness.start()
        yield
        readiness.stop()
        site.jobs.close()
        site.journal.flush()

    # FastAPI's own documentation pages would load scripts from a CDN.
    app = FastAPI(
        title="crosslens",
        version=importlib.metadata.version("crosslens"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.site, app.state.readiness = site, readiness
    routers = [health.router, page.router, searching.router, items.previews, clip_retrieval.router]
    if policy.takes_clicks:
        routers.append(events.router)
    if not policy.public:
        routers += [items.private, teaching.router, learning.router]
    for router in routers:
        app.include_router(router)
    app.mount("/static", page.Static())
    _add_errors(app, site.policy)
    app.add_middleware(Guard, policy=policy)
    if policy.origins:
        app.add_middleware(CORSMiddleware, allow_origins=policy.allowed_origins, allow_methods=("GET", "POST"))
    if policy.token or not policy.public:
        registry = CollectorRegistry()
        app.add_middleware(Metrics, registry=registry)  # outermost, so that it counts the refusals too
        app.get("/metrics", response_class=PlainTextResponse)(
            lambda: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
        )
    return app


def _add_errors(app: FastAPI, policy: Policy) -> None:
    async def known(request: Request, error: Any) -> Response:
        status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
        if isinstance(error, UnavailableError):  # `Readiness` logs it, once
            detail = "The server cannot reach its database." if policy.public else str(error)
            return page.for_the_reader(request, Json({"detail": detail}, status, {"retry-after": "1"}))
        if status == 503:
            log.warning("%s", error)
        # Other messages can name the server's folders, models and hidden fields.
        is_safe = not policy.public or (
            isinstance(error, QueryError | ImageError) and not isinstance(error, UnknownFieldError)
        )
        answer = Json({"detail": str(error) if is_safe else "The server cannot answer this now."}, status)
        return page.for_the_reader(request, answer)

    async def invalid(request: Request, error: Any) -> Response:
        """Leave out the input, which may be large or not even text."""
        return Json(
            {"detail": [{name: problem[name] for name in ("loc", "msg", "type")} for problem in error.errors()[:10]]},
            422,
        )

    for kind in _STATUSES:
        app.add_exception_handler(kind, known)
    app.add_exception_handler(RequestValidationError, invalid)
