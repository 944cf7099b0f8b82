"""Tries settings and methods, and lets validation data choose among them."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from crosslens.errors import ModelError
from crosslens.models.pipeline import Pipeline
from crosslens.progress import Progress
from crosslens.training.export import exported
from crosslens.training.loop import Fit, fit
from crosslens.training.methods import METHODS, recipe
from crosslens.training.tasks import TrainingTask

_FIRST_STAGE = "adapter"


@dataclass(frozen=True)
class Candidate:
    """A fitted method, and how it spoils free-text search, if it does."""

    name: str
    fit: Fit
    spoils: str | None
    seconds: float = 0.0


def _merit(candidate: Candidate) -> tuple[bool, float]:
    return not candidate.spoils, candidate.fit.score


@dataclass
class ModelSelector:
    """Fits methods to one lesson. `store_regions` is called before a method that needs them."""

    lesson: TrainingTask
    seed: int
    progress: Progress
    store_regions: Callable[[], object] = int
    _fits: dict[str, Candidate] = field(default_factory=dict)

    def winner(self, name: str, settings: dict[str, Any]) -> tuple[Candidate, list[Candidate]]:
        """Return the best candidate, preferring any that leaves free-text search intact, and all that were tried."""
        if name != "auto":
            return (only := self.candidate(name, settings)), [only]
        names = [
            name
            for name, entry in METHODS.items()
            if entry.auto and self.lesson.source in entry.learns_from and entry.hashes == ("bits" in settings)
        ]
        tried, refusals = [], []
        for name in names:
            try:
                tried.append(self.candidate(name, METHODS[name].takes(settings)))
            except ModelError as error:  # such as quadruplets on two classes
                refusals.append(error)
        if not tried:
            raise refusals[0]
        return max(tried, key=_merit), tried

    def candidate(self, name: str, given: dict[str, Any]) -> Candidate:
        """Fit one method with each of its `choices` that the user has not fixed, and keep the best."""
        entry, lesson = recipe(name), self.lesson
        entry.check_source(name, lesson.source)
        if (key := repr((name, given))) in self._fits:
            return self._fits[key]
        if entry.method.needs_regions(entry.settings(given)):
            self.store_regions()
        reranks_clicks = lesson.source == "clicks" and name != _FIRST_STAGE
        rows = lesson.rows(self._first_stage if reranks_clicks else None)
        start = time.perf_counter()
        open_choices = {setting: values for setting, values in entry.method.choices.items() if setting not in given}
        grid = [dict(zip(open_choices, values, strict=True)) for values in itertools.product(*open_choices.values())]
        fits = (
            fit(
                partial(entry.method, rows, entry.settings(given | point)),
                lesson.judge,
                seed=self.seed,
                progress=self.progress,
                title=f"Training {name}",
            )
            for point in grid
        )
        best = max((Candidate(name, one, lesson.judge.spoils(one.method.pipeline())) for one in fits), key=_merit)
        self._fits[key] = replace(best, seconds=time.perf_counter() - start)
        return self._fits[key]

    @cached_property
    def _first_stage(self) -> Pipeline:
        """Every click model's shortlist comes from a first stage that has learned from the same clicks."""
        return exported(self.candidate(_FIRST_STAGE, {}).fit.method)
