"""What a collection has to teach, as its encoder or a tuned form of it sees that."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.evaluation.clicks import ClickLog, read_log
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.free_text import FreeTextCheck
from crosslens.evaluation.from_collection import clicked_pairs, dataset_of
from crosslens.models.pipeline import PROJECTOR, ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.progress import Progress
from crosslens.records import UNTUNED, Tuning
from crosslens.search.searcher import Searcher
from crosslens.search.searchers import Searchers
from crosslens.store.clicks import has_clicks
from crosslens.training import tasks
from crosslens.training.export import exported
from crosslens.training.methods import recipe
from crosslens.training.selection import ModelSelector
from crosslens.training.tasks import TrainingTask

SOURCES = ("clicks", "labels", "captions")
_SPACE = "space_from_clicks"


@dataclass
class TrainingContext:
    """`asked` is the source that the user named, if any."""

    searchers: Searchers
    method: str
    asked: str | None
    hashing: bool
    seed: int
    progress: Progress
    notes: dict[str, Any] = field(default_factory=dict)
    """Saved with the model's settings."""
    _views: dict[Tuning, tuple[Searcher, Dataset, FreeTextCheck]] = field(default_factory=dict)

    @cached_property
    def source(self) -> str:
        """What is learned from: by default the first of clicks, labels and captions that there is."""
        if self.asked not in (None, *SOURCES):
            raise ModelError(f"Models learn from {', '.join(SOURCES)}, not from {self.asked!r}.")
        source = self.asked or self._default_source()
        if self.method != "auto":
            recipe(self.method).check_source(self.method, source)
        if self.hashing and source == "clicks":
            raise ModelError("Codes are learned from labels or captions, not from clicks. Add --from labels.")
        return source

    @property
    def data(self) -> Dataset:
        """The items that have labels or captions, as the untuned encoder sees them."""
        return self._view(UNTUNED)[1]

    def _default_source(self) -> str:
        searcher, data, _ = self._view(UNTUNED)
        possible = [source for source in SOURCES if self.method == "auto" or source in recipe(self.method).learns_from]
        found = {
            "clicks": not self.hashing and self.enough_clicks(),
            "labels": data.labelled.any(),
            "captions": data.captioned.any(),
        }
        if self.method == "auto" and not any(found.values()) and not has_clicks(searcher.snapshot.database):
            raise ModelError(
                "There are no labels, clicks or captions to learn from. "
                "Add a label column, index with --folder-labels, or pass --clicks."
            )
        return next((source for source in possible if found[source]), possible[0])

    def enough_clicks(self) -> bool:
        """Say whether the stored clicks can be divided into training and validation."""
        try:
            return has_clicks(self.searchers.snapshot().database) and bool(self.log.queries)
        except ModelError:
            return False

    def _view(self, tuning: Tuning) -> tuple[Searcher, Dataset, FreeTextCheck]:
        if tuning not in self._views:
            searcher = self.searchers.over(Model(Manifest(name=ZERO_SHOT, tuning=tuning)))
            data = dataset_of(searcher.snapshot, searcher.encoder.load, seed=self.seed)
            if any(tuning):  # the same rows, so that models can be compared query by query
                _, plain, standard = self._view(UNTUNED)
                data = data.where(np.isin(data.keys, plain.keys))
            self._views[tuning] = searcher, data, FreeTextCheck(data, searcher, standard if any(tuning) else None)
        return self._views[tuning]

    def spoils(self, tuning: Tuning, pipeline: Pipeline) -> str | None:
        """Say how a pipeline on one encoder's vectors harms free-text search, if it does."""
        return self._view(tuning)[2](pipeline)

    @cached_property
    def log(self) -> ClickLog:
        """The stored clicks, read once so that every model is judged on the same."""
        return read_log(self.searchers.snapshot())

    def lesson(self, tuning: Tuning, source: str | None = None, base: Model | None = None) -> TrainingTask:
        """Return the lesson on one encoder's vectors. Clicks are learned on top of `base`."""
        (searcher, data, spoils), source = self._view(tuning), source or self.source
        if source == "clicks":
            return tasks.from_clicks(
                self.log, self.searchers.over(base, snapshot=searcher.snapshot) if base else searcher, spoils
            )
        return tasks.from_pairs(
            data, source, spoils, gallery="rest" if self.hashing and source == "labels" else "split"
        )

    def contest(self, tuning: Tuning) -> ModelSelector:
        """Return the contest among methods, on one encoder's vectors."""
        lesson = self.lesson(tuning, base=self._base_for_clicks(tuning) if self.source == "clicks" else None)
        return ModelSelector(lesson, self.seed, self.progress, self.searchers.reencoder(tuning).fill_in_regions)

    def _base_for_clicks(self, tuning: Tuning) -> Model:
        """Clicks build on what labels taught, and replace what earlier clicks did."""
        active, (searcher, *_) = self.searchers.get().model, self._view(tuning)
        usable = active.pipeline.projects and not active.pipeline.wiring.bits and _SPACE not in active.manifest.settings
        if usable and active.manifest.tuning == tuning:
            return replace(active, pipeline=Pipeline(active.pipeline.only(*PROJECTOR)))
        if self.searchers.spec().aligned:
            return searcher.model
        # Two encoders first need a shared space, which clicked queries can teach as captions do.
        self.notes[_SPACE] = True
        pairs = clicked_pairs(self.log.part("train"), searcher.snapshot, searcher.encoder.load)
        shared = ModelSelector(tasks.from_pairs(pairs, "captions"), self.seed, self.progress).candidate("residual", {})
        return replace(searcher.model, pipeline=exported(shared.fit.method))
