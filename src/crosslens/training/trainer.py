"""`Collection.train`: fit, export, compare with the active model, save, and switch if it is better."""

import datetime
import shutil
import uuid
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from crosslens.engine import Engine
from crosslens.evaluation.significance import Comparison, compare
from crosslens.models.pipeline import Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.records import UNTUNED, Tuning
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
    engine: Engine,
    method: str,
    source: str | None,
    settings: dict[str, Any],
    *,
    name: str | None,
    seed: int,
) -> TrainingReport:
    """Nothing that a search uses changes until the last step."""
    models = engine.models
    spec = engine.searchers.spec()
    finetuning, settings = Finetuning.split_from(settings, method)
    models.free_name(name, method)
    check_settings(method, settings)
    context = TrainingContext(engine, method, source, wants_codes(method, settings), seed)
    active = engine.searchers.get().model
    tuned = encoder_for(context, active, finetuning, settings)
    selector = context.selector(tuned.tuning)
    task = selector.task
    winner, tried = selector.select(method, settings)
    trained = winner.fit.method
    with engine.progress("Exporting and checking", None):
        pipeline = exported(trained)
        active_task = context.task(active.manifest.tuning, base=active)
        validation = compare(active_task.validator.per_query(active.pipeline), task.validator.per_query(pipeline))
        zero_shot_task = context.task(UNTUNED)
        test = None
        if task.test and zero_shot_task.test:
            test = compare(zero_shot_task.test(Pipeline()), task.test(pipeline))
        rejection = _rejection(context, active, tuned.tuning, pipeline, validation)
    report = TrainingReport(
        name=models.free_name(name, winner.name),
        method=winner.name,
        learned_from=task.source,
        measure=task.measure,
        against=active.manifest.name,
        validation=validation,
        test=test,
        activated=not rejection,
        reason=rejection or f"it beats {active.manifest.name} on validation data",
        candidates=[
            {"method": candidate.name, "validation": candidate.fit.score, "spoils": candidate.regression}
            for candidate in tried
        ],
    )
    notes = tuned.notes | context.notes | trained.notes | {"seed": seed, "best_epoch": winner.fit.best_epoch}
    manifest = Manifest(
        name=report.name,
        uid=uuid.uuid4().hex,
        method=winner.name,
        learned_from=task.source,
        encoder=str(spec),
        tuning=tuned.tuning,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        settings=asdict(trained.settings) | notes,
        results=asdict(report),
    )
    with engine.store.transaction():
        models.save(Model(manifest, pipeline, np.union1d(task.seen, tuned.seen)))
        if any(tuned.tuning):  # from now on, indexing keeps it up to date
            engine.store.spaces.activate(engine.searchers.space(tuned.tuning))
    if tuned.notes:
        shutil.rmtree(workspace(engine), ignore_errors=True)
    if report.activated:
        engine.use_model(report.name)
    return report


def _rejection(
    context: TrainingContext, active: Model, tuning: Tuning, pipeline: Pipeline, validation: Comparison
) -> str | None:
    """Return why the new model must not become active, if there is a reason."""
    if regression := context.regression(tuning, pipeline):
        return f"it spoils free-text search: {regression}"
    if not context.searchers.spec().aligned and not pipeline.projects:
        return "it only reorders a shortlist, which these two encoders cannot make; train dscmr, cca or residual"
    if validation.low <= 0:
        return f"it does not clearly beat {active.manifest.name} on validation data"
    replaces_click_model = active.manifest.learned_from == "clicks" and context.source != "clicks"
    if replaces_click_model and context.enough_clicks():
        after = context.task(tuning, "clicks").validator.score(pipeline)
        before = context.task(active.manifest.tuning, "clicks", active).validator.score(active.pipeline)
        if after < before:
            return "it loses what was learned from clicks; switch to it, then train on the clicks again"
    return None
