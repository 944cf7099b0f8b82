"""Builds training tasks from a collection, on the vectors of its encoder or of a tuned one."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from crosslens.engine import Engine
from crosslens.errors import ModelError
from crosslens.evaluation.clicks import ClickLog, read_log
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.free_text import FreeTextCheck
from crosslens.evaluation.from_collection import clicked_pairs, dataset_of
from crosslens.models.pipeline import PROJECTOR, ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.records import UNTUNED, Tuning
from crosslens.search.searcher import Searcher
from crosslens.search.searchers import Searchers
from crosslens.training import tasks
from crosslens.training.export import exported
from crosslens.training.methods import method_spec
from crosslens.training.selection import ModelSelector
from crosslens.training.tasks import TrainingTask

SOURCES = ("clicks", "labels", "captions")
_SPACE_FROM_CLICKS = "space_from_clicks"


class _Encoded(NamedTuple):
    """The collection under one encoder, with no model."""

    searcher: Searcher
    data: Dataset
    regression: FreeTextCheck


@dataclass
class TrainingContext:
    """What one call of `train` shares between its steps. `requested_source` is the one that the user named, if any."""

    engine: Engine
    method: str
    requested_source: str | None
    hashing: bool
    seed: int
    notes: dict[str, Any] = field(default_factory=dict)
    """Saved with the model's settings."""
    _by_tuning: dict[Tuning, _Encoded] = field(default_factory=dict)

    @property
    def searchers(self) -> Searchers:
        """The collection's searchers."""
        return self.engine.searchers

    @cached_property
    def source(self) -> str:
        """What is learned from: by default the first of clicks, labels and captions that there is."""
        if self.requested_source not in (None, *SOURCES):
            raise ModelError(f"Models learn from {', '.join(SOURCES)}, not from {self.requested_source!r}.")
        source = self.requested_source or self._default_source()
        if self.method != "auto":
            method_spec(self.method).check_source(self.method, source)
        if self.hashing and source == "clicks":
            raise ModelError("Codes are learned from labels or captions, not from clicks. Add --from labels.")
        return source

    @property
    def data(self) -> Dataset:
        """The items that have labels or captions, with the untuned encoder's vectors."""
        return self._encoded(UNTUNED).data

    def _default_source(self) -> str:
        data = self.data
        possible = [
            source for source in SOURCES if self.method == "auto" or source in method_spec(self.method).learns_from
        ]
        found = {
            "clicks": not self.hashing and self.enough_clicks(),
            "labels": data.labelled.any(),
            "captions": data.captioned.any(),
        }
        if self.method == "auto" and not any(found.values()) and not self.engine.store.clicks.any():
            raise ModelError(
                "There are no labels, clicks or captions to learn from. "
                "Add a label column, index with --folder-labels, or pass --clicks."
            )
        return next((source for source in possible if found[source]), possible[0])

    def enough_clicks(self) -> bool:
        """Say whether the stored clicks can be divided into training and validation."""
        try:
            return self.engine.store.clicks.any() and bool(self.log.queries)
        except ModelError:
            return False

    def _encoded(self, tuning: Tuning) -> _Encoded:
        if tuning not in self._by_tuning:
            searcher = self.searchers.over(Model(Manifest(name=ZERO_SHOT, tuning=tuning)))
            data = dataset_of(searcher.snapshot, searcher.encoder.load, seed=self.seed)
            baseline = None
            if any(tuning):  # the same rows, so that models can be compared query by query
                untuned = self._encoded(UNTUNED)
                data = data.where(np.isin(data.keys, untuned.data.keys))
                baseline = untuned.regression
            self._by_tuning[tuning] = _Encoded(searcher, data, FreeTextCheck(data, searcher, baseline))
        return self._by_tuning[tuning]

    def regression(self, tuning: Tuning, pipeline: Pipeline) -> str | None:
        """Say how a pipeline on one encoder's vectors makes free-text search worse, if it does."""
        return self._encoded(tuning).regression(pipeline)

    @cached_property
    def log(self) -> ClickLog:
        """The stored clicks, read once so that every model is validated on the same ones."""
        return read_log(self.searchers.snapshot())

    def task(self, tuning: Tuning, source: str | None = None, base: Model | None = None) -> TrainingTask:
        """Return the task on one encoder's vectors. Clicks are learned on top of `base`."""
        searcher, data, regression = self._encoded(tuning)
        source = source or self.source
        if source != "clicks":
            gallery = "rest" if self.hashing and source == "labels" else "split"
            return tasks.from_pairs(data, source, regression, gallery=gallery)
        if base:
            searcher = self.searchers.over(base, snapshot=searcher.snapshot)
        return tasks.from_clicks(self.log, searcher, regression)

    def selector(self, tuning: Tuning) -> ModelSelector:
        """Return what chooses among methods, on one encoder's vectors."""
        base = self._base_for_clicks(tuning) if self.source == "clicks" else None
        store_grid = partial(self.engine.fill_in_grid, tuning)
        return ModelSelector(self.task(tuning, base=base), self.seed, self.engine.progress, store_grid)

    def _base_for_clicks(self, tuning: Tuning) -> Model:
        """A click model keeps a projector learned from labels or captions, and replaces any earlier click model."""
        active = self.searchers.get().model
        searcher = self._encoded(tuning).searcher
        projects_floats = active.pipeline.projects and not active.pipeline.config.bits
        if projects_floats and _SPACE_FROM_CLICKS not in active.manifest.settings and active.manifest.tuning == tuning:
            return replace(active, pipeline=Pipeline(active.pipeline.only(*PROJECTOR)))
        if self.searchers.spec().aligned:
            return searcher.model
        # Two encoders first need a shared space, which is learned with clicked queries as captions.
        self.notes[_SPACE_FROM_CLICKS] = True
        pairs = clicked_pairs(self.log.part("train"), searcher.snapshot, searcher.encoder.load)
        shared = ModelSelector(tasks.from_pairs(pairs, "captions"), self.seed, self.engine.progress).candidate(
            "residual", {}
        )
        return replace(searcher.model, pipeline=exported(shared.fit.method))
