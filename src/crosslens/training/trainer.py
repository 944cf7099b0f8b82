"""`Collection.train`: fit, export, compare with the active model, save, and switch if it is better."""

import datetime
import uuid
from dataclasses import asdict, dataclass, replace
from typing import Any

from crosslens.errors import ModelError
from crosslens.evaluation.significance import Comparison, compare
from crosslens.ingest.regions import fill_in_regions
from crosslens.models.pipeline import PROJECTOR, ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.progress import Progress
from crosslens.protocols.clicks import read_log
from crosslens.protocols.dataset import Dataset
from crosslens.protocols.free_text import FreeTextCheck
from crosslens.protocols.from_collection import dataset_of
from crosslens.search.searcher import Searcher
from crosslens.search.searchers import Searchers
from crosslens.store.clicks import has_clicks
from crosslens.training import lessons
from crosslens.training.export import exported
from crosslens.training.lessons import Lesson
from crosslens.training.methods import recipe
from crosslens.training.selection import Contest

SOURCES = ("clicks", "labels", "captions")


@dataclass(frozen=True)
class TrainingReport:
    """`validation` compares with the model named `against`, and decided. `test` compares with zero-shot search."""

    name: str
    method: str
    learned_from: str
    measure: str
    against: str
    validation: Comparison
    test: Comparison | None
    activated: bool
    reason: str
    candidates: list[dict[str, Any]]


def contest_for(
    searchers: Searchers, method: str, source: str | None, *, hashing: bool, seed: int, progress: Progress
) -> Contest:
    """Gather what a method is to learn from: by default the first of clicks, labels and captions that there is."""
    zero_shot, active = searchers.get(ZERO_SHOT), searchers.get()
    data = dataset_of(zero_shot.snapshot, searchers.encoder, seed=seed)
    source = source or _default_source(zero_shot, data, method, hashing)
    if source not in SOURCES:
        raise ModelError(f"Models learn from {', '.join(SOURCES)}, not from {source!r}.")
    spoils = FreeTextCheck(data, zero_shot)
    if source == "clicks":
        # Clicks build on what labels taught, and replace what earlier clicks did.
        kept = {} if active.view.pipeline.wiring.bits else active.view.pipeline.only(*PROJECTOR)
        lesson = lessons.from_clicks(searchers.over(replace(active.model, pipeline=Pipeline(kept))), spoils)
    else:
        lesson = lessons.from_pairs(data, source, spoils, gallery="rest" if hashing and source == "labels" else "split")
    return Contest(lesson, seed, progress, lambda: store_regions(searchers, progress))


def store_regions(searchers: Searchers, progress: Progress) -> None:
    """Give every item its regions. From then on, indexing stores them too."""
    snapshot = searchers.snapshot()
    fill_in_regions(snapshot.database, snapshot.vectors, searchers.encoder(), progress)


def _default_source(searcher: Searcher, data: Dataset, method: str, hashing: bool) -> str:
    possible = [source for source in SOURCES if method == "auto" or source in recipe(method).learns_from]
    found = {
        "clicks": not hashing and _enough_clicks(searcher),
        "labels": data.labelled.any(),
        "captions": data.captioned.any(),
    }
    if method == "auto" and not any(found.values()) and not has_clicks(searcher.snapshot.database):
        raise ModelError(
            "There are no labels, clicks or captions to learn from. "
            "Add a label column, index with --folder-labels, or pass --clicks."
        )
    return next((source for source in possible if found[source]), possible[0])


def _enough_clicks(searcher: Searcher) -> bool:
    try:
        return has_clicks(searcher.snapshot.database) and bool(read_log(searcher.snapshot).queries)
    except ModelError:
        return False


def train(
    searchers: Searchers,
    method: str,
    source: str | None,
    settings: dict[str, Any],
    *,
    name: str | None,
    seed: int,
    progress: Progress,
) -> TrainingReport:
    """Nothing that a search uses changes until the last step."""
    models = searchers.models
    models.free_name(name, method)
    if method != "auto":
        recipe(method).settings(settings)
    hashing = "bits" in settings or (method != "auto" and recipe(method).hashes)
    contest = contest_for(searchers, method, source, hashing=hashing, seed=seed, progress=progress)
    lesson, (winner, tried) = contest.lesson, contest.winner(method, settings)
    with progress("Exporting and checking", None):
        pipeline, active = exported(winner.fit.method), searchers.get().model
        validation = compare(lesson.judge.per_query(active.pipeline), lesson.judge.per_query(pipeline))
        test = compare(lesson.test(Pipeline()), lesson.test(pipeline)) if lesson.test else None
        objection = _objection(searchers, lesson, active, pipeline, validation)
    report = TrainingReport(
        name=models.free_name(name, winner.name),
        method=winner.name,
        learned_from=lesson.source,
        measure=lesson.measure,
        against=active.manifest.name,
        validation=validation,
        test=test,
        activated=not objection,
        reason=objection or f"it beats {active.manifest.name} on validation data",
        candidates=[{"method": one.name, "validation": one.fit.score, "spoils": one.spoils} for one in tried],
    )
    trained = winner.fit.method
    manifest = Manifest(
        name=report.name,
        uid=uuid.uuid4().hex,
        method=winner.name,
        learned_from=lesson.source,
        encoder=str(searchers.spec()),
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        settings=asdict(trained.settings) | trained.notes | {"seed": seed, "best_epoch": winner.fit.best_epoch},
        results=asdict(report),
    )
    models.save(Model(manifest, pipeline, lesson.seen))
    if report.activated:
        with progress("Projecting the collection", None):
            searchers.get(report.name).view.prepare()
        models.use(report.name)
    return report


def _objection(
    searchers: Searchers, lesson: Lesson, active: Model, pipeline: Pipeline, validation: Comparison
) -> str | None:
    if harm := lesson.judge.spoils(pipeline):
        return f"it spoils free-text search: {harm}"
    if validation.low <= 0:
        return f"it does not clearly beat {active.manifest.name} on validation data"
    if active.manifest.learned_from == "clicks" != lesson.source and _enough_clicks(searchers.get(ZERO_SHOT)):
        judge = lessons.from_clicks(searchers.get(ZERO_SHOT), lesson.judge.spoils).judge
        if judge.score(pipeline) < judge.score(active.pipeline):
            return "it loses what was learned from clicks; switch to it, then train on the clicks again"
    return None
