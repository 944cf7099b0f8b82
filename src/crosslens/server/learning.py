"""Routes for the collection's state, its models, its log and its jobs."""

import uuid
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import Field
from starlette.background import BackgroundTask
from starlette.responses import FileResponse, Response

from crosslens.errors import QueryError, missing_extra
from crosslens.plug_ins import names_a_file
from crosslens.records import Job
from crosslens.report import SearchReport
from crosslens.server.context import Body, Json, Key, Text, TheSite
from crosslens.server.policy import MAX_K
from crosslens.status import Status
from crosslens.store.postgres.address import PostgresAddress

router = APIRouter(prefix="/api", tags=["learning"])
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]


class Training(Body):
    """As in `crosslens train`."""

    method: Name = "auto"
    learn_from: Literal["clicks", "labels", "captions"] | None = None
    bits: Annotated[int, Field(ge=8, le=1024)] | None = None
    finetune: Annotated[int, Field(ge=0, le=999)] | Literal["all"] | None = None
    name: Name | None = None
    seed: int = Field(0, ge=0, lt=2**32)


class Reencoding(Body):
    """As in `crosslens reencode`. The server fetches nothing, so `encoder` must be on its machine already."""

    encoder: Annotated[str, Field(min_length=1, max_length=2000, pattern=r"^[^\x00]*$")] | None = None
    preset: Literal["default", "fast"] | None = None
    force: bool = False


class Backup(Body):
    """The copy goes to the folder `backups/NAME` of the collection or, in PostgreSQL, to `COLLECTION-NAME`."""

    name: Name


class Choice(Body):
    """A model's name, or `previous` to roll back. With `expected`, it is refused unless that model is active."""

    name: Name
    expected: Text | None = None


@router.get("/status", response_model=Status)
def read_status(site: TheSite) -> Json:
    """Return what `crosslens status --json` prints."""
    return Json(site.collection.status())


@router.get("/models", response_model=dict[str, Any])
def list_models(site: TheSite) -> Json:
    """List the models. `cannot_train` gives the install command if the `train` extra is missing."""
    models, missing = site.collection.models, missing_extra("train")
    names = {"active": models.active, "previous": models.previous, "is_comparing": bool(models.comparison)}
    return Json({**names, "models": models.manifests(), "cannot_train": missing and str(missing)})


@router.put("/models/active", status_code=204)
def use_model(site: TheSite, choice: Choice) -> None:
    """Switch models."""
    site.collection.models.use(choice.name, expected=choice.expected)


@router.delete("/models/{name}", status_code=204)
def remove_model(site: TheSite, name: Text) -> None:
    """Delete a model."""
    site.collection.models.remove(name)


class Pair(Body):
    """The names of two models."""

    first: Name
    second: Name


@router.put("/comparison", status_code=204)
def compare_models(site: TheSite, pair: Pair) -> None:
    """Start comparing two models live."""
    site.collection.models.compare(pair.first, pair.second)


@router.delete("/comparison", status_code=204)
def stop_comparing(site: TheSite) -> None:
    """End the live comparison."""
    site.collection.models.stop()


@router.get("/report", response_model=SearchReport)
def read_report(
    site: TheSite, days: Annotated[float, Query(gt=0, le=1e6)] = 30, k: Annotated[int, Query(ge=1, le=MAX_K)] = 10
) -> Json:
    """Return what `crosslens report --json` prints."""
    site.journal.flush()
    return Json(site.collection.report(days=days, k=k))


@router.get("/events.jsonl", response_class=Response, responses={200: {"content": {"application/x-ndjson": {}}}})
def export_events(site: TheSite) -> Response:
    """Return what `crosslens events export` writes."""
    site.journal.flush()
    path = site.collection.path / "cache" / f"events-{uuid.uuid4().hex}.jsonl"
    site.collection.events.export(path)
    return FileResponse(path, media_type="application/x-ndjson", background=BackgroundTask(path.unlink))


@router.delete("/events", response_model=dict[str, int])
def expire_events(site: TheSite, days: Annotated[float, Query(ge=0, le=1e6)]) -> Json:
    """Delete the searches that are older than `days`, with their events."""
    site.journal.flush()
    return Json({"expired": site.collection.events.expire(days)})


@router.get("/jobs", response_model=list[Job])
def list_jobs(site: TheSite) -> Json:
    """List the recent background jobs."""
    return Json(site.jobs.recent())


@router.post("/jobs/train", status_code=202, response_model=Job)
def start_training(site: TheSite, training: Training) -> Json:
    """Train in the background."""
    if missing := missing_extra("train"):
        raise missing
    options = training.model_dump(exclude_none=True)
    return Json(
        site.jobs.start("train", [f"--{name.removeprefix('learn_')}={value}" for name, value in options.items()]), 202
    )


@router.post("/jobs/reencode", status_code=202, response_model=Job)
def start_reencoding(site: TheSite, reencoding: Reencoding) -> Json:
    """Move the collection to another encoder or preset in the background."""
    if names_a_file(reencoding.encoder or ""):
        raise QueryError("No request runs a file's code. Use `crosslens reencode`, or install it as an entry point.")
    options = reencoding.model_dump(exclude_none=True, exclude={"force"})
    arguments = [f"--{name}={value}" for name, value in options.items()]
    if reencoding.force:
        arguments.append("--force")
    return Json(site.jobs.start("reencode", arguments, {"HF_HUB_OFFLINE": "1"}), 202)


@router.post("/jobs/copy", status_code=202, response_model=Job)
def start_backup(site: TheSite, backup: Backup) -> Json:
    """Copy the collection in the background."""
    address = site.collection.address
    if isinstance(address, PostgresAddress):
        target = address.for_collection(f"{address.collection}-{backup.name}").url
    else:
        target = str(address / "backups" / backup.name)
    return Json(site.jobs.start("copy", [], {"CROSSLENS_COPY_TO": target}), 202)


@router.delete("/jobs/{key}", status_code=204)
def stop_job(site: TheSite, key: Key) -> None:
    """Stop a job."""
    site.jobs.stop(key)
