"""Learns from each source in turn: captions correct the space, labels add to it, and clicks and marks rank on top."""

from dataclasses import dataclass, field, replace
from typing import Any

from crosslens.evaluation.significance import compare
from crosslens.models.pipeline import Pipeline
from crosslens.records import Integers, Tuning
from crosslens.training.context import TrainingContext
from crosslens.training.export import exported
from crosslens.training.method import Method
from crosslens.training.selection import Candidate, ModelSelector
from crosslens.training.stacked import Stacked, projected

_ORDER = ("captions", "labels", "clicks")


@dataclass(frozen=True)
class Stage:
    """One source's best method. `method` includes the stages below it that were kept."""

    source: str
    winner: Candidate
    tried: list[Candidate]
    method: Method
    seen: Integers
    objection: str | None = None
    """Why it is no part of the model, if it is not."""


@dataclass
class StagedTraining:
    """Among several sources, a stage is kept only if it helps on the data that settings are chosen on."""

    context: TrainingContext
    tuning: Tuning
    settings: dict[str, Any]
    stages: list[Stage] = field(default_factory=list)

    @property
    def kept(self) -> list[Stage]:
        """The stages of the model, from the bottom up."""
        return [stage for stage in self.stages if not stage.objection]

    def run(self) -> None:
        """Train the stages. If none helps, the last is the model all the same, for the verdict to judge."""
        for source in (source for source in _ORDER if source in self.context.sources):
            self.stages.append(self._stage(source))
        if not self.kept:
            self.stages[-1] = replace(self.stages[-1], objection=None)

    def keep_top_alone(self, objection: str) -> None:
        """Train the top stage again, with nothing below it."""
        top = self.kept[-1]
        others = [replace(one, objection=one.objection or objection) for one in self.stages if one is not top]
        self.stages = others
        self.stages.append(replace(self._stage(top.source), objection=None))

    def without_top(self, objection: str) -> StagedTraining:
        """Return this training with its top stage left out."""
        top = self.kept[-1]
        return replace(self, stages=[replace(one, objection=objection) if one is top else one for one in self.stages])

    def _stage(self, source: str) -> Stage:
        below = self.kept[-1].method if self.kept else None
        selector, before = self._selector(source, below)
        winner, tried = selector.select(self.context.method, self.settings)
        method = winner.fit.method
        objection = self._objection(selector, winner, before) if len(self.context.sources) > 1 else None
        if below and source == "labels":
            method = Stacked(below, method)
        return Stage(source, winner, tried, method, selector.task.seen, objection)

    def _selector(self, source: str, below: Method | None) -> tuple[ModelSelector, Pipeline]:
        """Also return what the stage must beat, as its validator takes it."""
        context = self.context
        if source == "clicks":
            seen = self.kept[-1].seen if self.kept else None
            base = context.base_for_clicks(self.tuning, exported(below).projector() if below else None, seen)
            return context.selector(self.tuning, source, base=base), base.pipeline
        data = context.fitting_data(self.tuning)
        if below:
            data = projected(data, below.pipeline())
        return context.selector(self.tuning, source, data=data), Pipeline()

    def _objection(self, selector: ModelSelector, winner: Candidate, before: Pipeline) -> str | None:
        if not self.context.searchers.spec().aligned and selector.task.source != "clicks":
            return None  # two encoders have no space without it
        if winner.regression:
            return winner.regression
        if selector.task.source == "clicks":  # too noisy to judge on so few queries, so that is left to the verdict
            return None
        per_query = selector.task.validator.per_query
        gain = compare(per_query(before), per_query(winner.fit.method.pipeline()))
        # One standard error will do, since the verdict is the strict test. But captions seldom add to the encoder.
        needed = (gain.high - gain.low) / (2 if selector.task.source == "captions" else 4)
        return None if gain.after - gain.before > needed else "it showed no gain on held-out data"
