"""Builds training tasks from a collection, on the vectors of its encoder or of a tuned one.

Validation data is cut in two. One half chooses epochs, settings and methods. The other decides whether the chosen model
becomes active, so that its figure is not flattered by the choice.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from crosslens.engine import Engine
from crosslens.errors import ModelError
from crosslens.evaluation import served
from crosslens.evaluation.clicks import ClickLog, read_log
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.free_text import FreeTextCheck
from crosslens.evaluation.from_collection import clicked_pairs, dataset_of
from crosslens.evaluation.splits import second_half
from crosslens.models.pipeline import ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.records import UNTUNED, Integers, Mask, Tuning
from crosslens.search.searcher import Searcher
from crosslens.search.searchers import Searchers
from crosslens.training import tasks
from crosslens.training.export import exported
from crosslens.training.material import Material
from crosslens.training.selection import ModelSelector

_SPACE_FROM_CLICKS = "space_from_clicks"


class _Encoded(NamedTuple):
    """The collection under one encoder, with no model. `data` lacks the items that decide."""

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
    def active(self) -> Model:
        """The model that a new one must beat."""
        return self.searchers.get().model

    @cached_property
    def data(self) -> Dataset:
        """The items that have labels or captions, with the untuned encoder's vectors.

        What the active model or its tuned encoder has seen is not held out, whatever split it has now.
        """
        data = dataset_of(self.searchers.snapshot(), self.searchers.encoder, seed=self.seed)
        return replace(data, splits=np.where(np.isin(data.keys, self.active.seen), "train", data.splits))

    @cached_property
    def _deciding(self) -> Mask:
        return second_half(self.data.splits == "val", self.data.labels, self.data.copies)

    @cached_property
    def material(self) -> Material:
        """All that there is. The clicks are read once, so that every model is validated on the same ones."""
        store = self.engine.store
        log: ClickLog | ModelError
        try:
            log = read_log(self.searchers.snapshot())
        except ModelError as error:
            log = error
        return Material(self.data, log, store.clicks.total(), len(store.marks.all()))

    @cached_property
    def _choice(self) -> tuple[list[str], dict[str, str]]:
        return self.material.choose(self.method, self.requested_source, hashing=self.hashing)

    @property
    def sources(self) -> list[str]:
        """What is learned from, the most telling first."""
        return self._choice[0]

    @property
    def unused(self) -> dict[str, str]:
        """Why each other source is not."""
        return self._choice[1]

    @property
    def log(self) -> ClickLog:
        """The clicks and marks."""
        if isinstance(self.material.log, ModelError):
            raise self.material.log
        return self.material.log

    def fitting_data(self, tuning: Tuning = UNTUNED) -> Dataset:
        """Return the items that methods are fitted to and chosen on, with one encoder's vectors."""
        return self._encoded(tuning).data

    def _encoded(self, tuning: Tuning) -> _Encoded:
        if tuning not in self._by_tuning:
            searcher = self.searchers.over(Model(Manifest(name=ZERO_SHOT, tuning=tuning)), served.EVALUATED)
            data, baseline = self.data.where(~self._deciding & (self.data.splits != "test")), None
            if any(tuning):  # the same rows, so that models can be compared query by query
                tuned = dataset_of(searcher.snapshot, searcher.encoder.load, assign_splits=False)
                tuned = tuned.where(np.isin(tuned.keys, data.keys))
                data = replace(tuned, splits=data.splits[np.isin(data.keys, tuned.keys)])
                baseline = self._encoded(UNTUNED).regression
            self._by_tuning[tuning] = _Encoded(searcher, data, FreeTextCheck(data, searcher, baseline))
        return self._by_tuning[tuning]

    def held_out(self, source: str, split: str) -> served.ServedTest | None:
        """Return a source's test on the deciding half of `val`, or on `test`, if that has any of it."""
        if source == "clicks":
            log = self.log.part("deciding" if split == "val" else split)
            return served.click_test(log) if log.queries else None
        data = self.data
        rows = self._deciding if split == "val" else data.splits == split
        if not (rows & (data.labelled if source == "labels" else data.captioned)).any():
            return None
        return served.label_test(data, rows) if source == "labels" else served.caption_test(data, rows)

    def selector(
        self, tuning: Tuning, source: str, *, data: Dataset | None = None, base: Model | None = None
    ) -> ModelSelector:
        """Return what chooses among methods for one source: on `data`, or for clicks on top of `base`."""
        searcher, own_data, regression = self._encoded(tuning)
        if source == "clicks":
            base = base or self.base_for_clicks(tuning)
            searcher = self.searchers.over(base, served.EVALUATED, searcher.snapshot)
            task = tasks.from_clicks(self.log, searcher, regression)
        else:
            if data is not None and data is not own_data:
                regression = FreeTextCheck(data, searcher, regression.baseline)
            gallery = "rest" if self.hashing and source == "labels" else "split"
            task = tasks.from_pairs(own_data if data is None else data, source, regression, gallery=gallery)
        return ModelSelector(task, self.seed, self.engine.progress, partial(self.engine.fill_in_grid, tuning))

    def base_for_clicks(self, tuning: Tuning, projector: Pipeline | None = None, seen: Integers | None = None) -> Model:
        """Return what a click model builds on: a new `projector`, or if clicks alone are learned the active model's."""
        active, searcher = self.active, self._encoded(tuning).searcher
        if projector and seen is not None:
            return replace(searcher.model, pipeline=projector, seen=seen)
        projects_floats = active.pipeline.projects and not active.pipeline.config.bits
        inherits = self.sources == ["clicks"] and _SPACE_FROM_CLICKS not in active.manifest.settings
        if projects_floats and inherits and active.manifest.tuning == tuning:
            return replace(active, pipeline=active.pipeline.projector())
        if self.searchers.spec().aligned:
            return searcher.model
        # Two encoders first need a shared space, which is learned with clicked queries as captions.
        self.notes[_SPACE_FROM_CLICKS] = True
        pairs = clicked_pairs(self.log.part("train"), searcher.snapshot, searcher.encoder.load)
        selector = ModelSelector(tasks.from_pairs(pairs, "captions"), self.seed, self.engine.progress)
        return replace(searcher.model, pipeline=exported(selector.candidate("residual", {}).fit.method))
