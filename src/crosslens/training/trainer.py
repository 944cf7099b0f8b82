"""`Collection.train`: fit, export, compare with the active model, save, and switch if it is better."""

import datetime
import functools
import shutil
import uuid
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from crosslens.engine import Engine
from crosslens.evaluation.regressions import Check, RegressionSuite
from crosslens.evaluation.served import EVALUATED, MEASURES, label_test
from crosslens.evaluation.significance import NO_COMPARISON, Comparison, compare
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.models.saved import Manifest, Model
from crosslens.training.context import TrainingContext
from crosslens.training.export import exported
from crosslens.training.finetune.space import Tuned, encoder_for, workspace
from crosslens.training.material import SOURCES
from crosslens.training.methods import check_settings, short_name, wants_codes
from crosslens.training.report import SourceUse, TrainingReport
from crosslens.training.settings import Finetuning
from crosslens.training.stages import StagedTraining
from crosslens.training.verdict import Finding, objection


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
    finetuning, settings = Finetuning.split_from(settings, method)
    engine.searchers.spec()  # an empty collection says so first
    models.free_name(name, method)
    check_settings(method, settings)
    context = TrainingContext(engine, method, source, wants_codes(method, settings), seed)
    tuned = encoder_for(context, finetuning, settings)
    training = StagedTraining(context, tuned.tuning, settings)
    training.run()
    model, report = _best_model(context, training, tuned, name)
    with engine.store.transaction():
        models.save(replace(model, manifest=replace(model.manifest, results=asdict(report))))
        if any(tuned.tuning):  # from now on, indexing keeps it up to date
            engine.store.spaces.activate(engine.searchers.space(tuned.tuning))
    if tuned.notes:
        engine.share_encoders()
        shutil.rmtree(workspace(engine), ignore_errors=True)
    if report.activated:
        engine.use_model(report.name)
    return report


def _best_model(
    context: TrainingContext, training: StagedTraining, tuned: Tuned, name: str | None
) -> tuple[Model, TrainingReport]:
    """Judge all the stages together. One stage must not cost the others their gain, so a part may get a second try."""
    model, checks = _checked_model(context, training, tuned, name)
    if len(training.kept) > 1 and not all(check.passed for check in checks):
        training.keep_top_alone("the model that had it spoiled other searches")
        model, checks = _checked_model(context, training, tuned, name)
    report = _judged(context, training, model, checks)
    if report.activated or len(training.kept) == 1:
        return model, report
    lower = training.without_top(f"that model failed: {report.reason}")
    lower_model, checks = _checked_model(context, lower, tuned, name)
    lower_report = _judged(context, lower, lower_model, checks, second_try=True)
    return (lower_model, lower_report) if lower_report.activated else (model, report)


def _checked_model(
    context: TrainingContext, training: StagedTraining, tuned: Tuned, name: str | None
) -> tuple[Model, list[Check]]:
    """Export the kept stages, and run the regression suite on them."""
    engine, top = context.engine, training.kept[-1]
    notes = (
        tuned.notes | context.notes | top.method.notes | {"seed": context.seed, "best_epoch": top.winner.fit.best_epoch}
    )
    manifest = Manifest(
        name=engine.models.free_name(name, short_name(top.winner.name)),
        uid=uuid.uuid4().hex,
        method=short_name(top.winner.name),
        learned_from=top.source,
        encoder=str(engine.searchers.spec()),
        tuning=tuned.tuning,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        settings=asdict(top.method.settings) | notes,
    )
    seen = functools.reduce(np.union1d, [stage.seen for stage in training.kept], tuned.seen)
    with engine.progress("Exporting and checking", None):
        model = Model(manifest, exported(top.method), seen)
        return model, _checks(context, model)


def _judged(
    context: TrainingContext, training: StagedTraining, model: Model, checks: list[Check], *, second_try: bool = False
) -> TrainingReport:
    """Run the new model through the real search, on every source that has held-out data."""
    searchers, material, manifest = context.searchers, context.material, model.manifest
    top, against = training.kept[-1], context.active.manifest.name
    before, after = (searchers.over(one, EVALUATED) for one in (context.active, model))
    with context.engine.progress("Searching for held-out queries", None):
        findings = {
            source: Finding.of(source, material.size(source), test, before, after)
            for source in _guarded(context)
            if (test := context.held_out(source, "val"))
        }
    main = findings.get(top.source) or Finding(top.source, material.size(top.source), NO_COMPARISON, [])
    reason = objection(
        main, [one for one in findings.values() if one is not main], checks, against, second_try=second_try
    )
    if not after.ranker.crosses_modalities:
        reason = "it only reorders a shortlist, which these two encoders cannot make; train dscmr, cca or residual"
    on_test = None
    if test := context.held_out(top.source, "test"):
        on_test = Finding.of(top.source, 0, test, searchers.get(ZERO_SHOT, EVALUATED), after).comparison
    assert manifest.created
    return TrainingReport(
        name=manifest.name,
        method=manifest.method,
        learned_from=top.source,
        measure=MEASURES[top.source],
        against=against,
        validation=main.comparison,
        test=on_test,
        activated=not reason,
        reason=reason or f"it beats {against} on validation data",
        candidates=[
            {"method": one.name, "source": stage.source, "validation": one.fit.score, "spoils": one.regression}
            for stage in training.stages
            for one in stage.tried
        ],
        date=manifest.created,
        used=_uses(context, training, findings),
        concepts=_concepts(context),
        checks=checks,
        gained=main.gained,
        lost=main.lost,
    )


def _concepts(context: TrainingContext) -> Comparison | None:
    """Measure what the labels do with no model. Nothing is chosen by this, so it has all the held-out items."""
    data = context.data
    held_out = data.labelled & (data.splits != "train")
    if not (held_out.any() and data.aligned):
        return None
    untrained = context.searchers.get(ZERO_SHOT, EVALUATED)
    tests = (label_test(data, held_out, taught=taught, by_captions=False) for taught in (False, True))
    return compare(*(test(untrained).by_unit() for test in tests))


def _guarded(context: TrainingContext) -> list[str]:
    """Return the sources on which the new model must not be worse: its own, and those that the active one learned."""
    active = context.active.manifest
    learned = {active.learned_from, *(use["source"] for use in active.results.get("used", ()) if use["method"])}
    if context.active.pipeline.config.keeps_first_hits:  # it has a projector of labels, perhaps inherited
        learned.add("labels")
    return [one for one in SOURCES if one in context.sources or (one in learned and not context.material.refusal(one))]


def _checks(context: TrainingContext, model: Model) -> list[Check]:
    searchers = context.searchers
    if not searchers.spec().aligned:  # there is no untrained search to compare with
        return []
    log = context.log.part("train") if "clicks" in context.sources else None
    return RegressionSuite(searchers.get(ZERO_SHOT), context.data, log).run(searchers.over(model))


def _uses(context: TrainingContext, training: StagedTraining, findings: dict[str, Finding]) -> list[SourceUse]:
    methods = {stage.source: stage.winner.name for stage in training.kept}
    dropped = {
        one.source: f"{one.winner.name} was tried, but {one.objection}" for one in training.stages if one.objection
    }
    reasons = context.unused | dropped
    comparisons = {source: finding.comparison for source, finding in findings.items()}
    return [
        SourceUse(source, amount, methods.get(source), reasons.get(source), comparisons.get(source))
        for source in SOURCES
        if (amount := context.material.describe(source))
    ]
