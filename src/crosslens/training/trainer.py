"""`Collection.train`: fit, export, compare with the active model, save, and switch if it is better."""

import datetime
import shutil
import uuid
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from crosslens.evaluation.significance import Comparison, compare
from crosslens.models.pipeline import Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.progress import Progress
from crosslens.records import UNTUNED, Tuning
from crosslens.search.searchers import Searchers
from crosslens.training.context import TrainingContext
from crosslens.training.export import exported
from crosslens.training.finetune.space import encoder_for, workspace
from crosslens.training.methods import check_settings, wants_codes
from crosslens.training.settings import Finetuning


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
    models, (plan, settings) = searchers.models, Finetuning.taken_from(settings, method)
    models.free_name(name, method)
    check_settings(method, settings)
    course = TrainingContext(searchers, method, source, wants_codes(method, settings), seed, progress)
    active = searchers.get().model
    tuned = encoder_for(course, active, plan, settings)
    contest = course.contest(tuned.tuning)
    lesson, (winner, tried) = contest.lesson, contest.winner(method, settings)
    with progress("Exporting and checking", None):
        pipeline = exported(trained := winner.fit.method)
        earlier, untuned = course.lesson(active.manifest.tuning, base=active), course.lesson(UNTUNED)
        validation = compare(earlier.judge.per_query(active.pipeline), lesson.judge.per_query(pipeline))
        test = compare(untuned.test(Pipeline()), lesson.test(pipeline)) if lesson.test and untuned.test else None
        objection = _objection(course, active, tuned.tuning, pipeline, validation)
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
    notes = tuned.notes | course.notes | trained.notes | {"seed": seed, "best_epoch": winner.fit.best_epoch}
    manifest = Manifest(
        name=report.name,
        uid=uuid.uuid4().hex,
        method=winner.name,
        learned_from=lesson.source,
        encoder=str(searchers.spec()),
        tuning=tuned.tuning,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        settings=asdict(trained.settings) | notes,
        results=asdict(report),
    )
    models.save(Model(manifest, pipeline, np.union1d(lesson.seen, tuned.seen)))
    if tuned.notes:
        shutil.rmtree(workspace(searchers), ignore_errors=True)
    if report.activated:
        models.use(report.name)
    return report


def _objection(
    course: TrainingContext, active: Model, tuning: Tuning, pipeline: Pipeline, validation: Comparison
) -> str | None:
    if harm := course.spoils(tuning, pipeline):
        return f"it spoils free-text search: {harm}"
    if not course.searchers.spec().aligned and not pipeline.projects:
        return "it only reorders a shortlist, which these two encoders cannot make; train dscmr, cca or residual"
    if validation.low <= 0:
        return f"it does not clearly beat {active.manifest.name} on validation data"
    if active.manifest.learned_from == "clicks" != course.source and course.enough_clicks():
        new, old = course.lesson(tuning, "clicks").judge, course.lesson(active.manifest.tuning, "clicks", active).judge
        if new.score(pipeline) < old.score(active.pipeline):
            return "it loses what was learned from clicks; switch to it, then train on the clicks again"
    return None
