"""Tries settings and methods, and chooses among them on validation data."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.models.pipeline import Pipeline
from crosslens.progress import Progress
from crosslens.search.scorer_inputs import Need, needs_of
from crosslens.training.export import exported
from crosslens.training.loop import Fit, fit
from crosslens.training.method import Method, Schedule
from crosslens.training.methods import METHODS, method_spec
from crosslens.training.tasks import TrainingTask
from crosslens.training.validator import Validator

_FIRST_STAGE = "adapter"
_RATE_FACTORS = (1, 3, 1 / 3, 10, 1 / 10, 2, 1 / 2, 5, 1 / 5)


@dataclass(frozen=True)
class Candidate:
    """A fitted method, and its regression in free-text search, if it has one."""

    name: str
    fit: Fit
    regression: str | None
    seconds: float = 0.0
    trials: int = 1


def _preference(candidate: Candidate) -> tuple[bool, float]:
    return not candidate.regression, candidate.fit.score


@dataclass
class ModelSelector:
    """Fits methods to one task. `store_grid` is called before a method that needs them.

    With `trials`, each method that has epochs is fitted that often: with its own choices, then with other rates.
    """

    task: TrainingTask
    seed: int
    progress: Progress
    store_grid: Callable[[], object] | None = None
    trials: int | None = None
    _candidates: dict[str, Candidate] = field(default_factory=dict)

    def select(self, method: str, settings: dict[str, Any]) -> tuple[Candidate, list[Candidate]]:
        """Return the best candidate, preferring any without a regression, and all that were tried."""
        if method != "auto":
            only = self.candidate(method, settings)
            return only, [only]
        tried = []
        refusals = []
        for name, spec in METHODS.items():
            if spec.auto and self.task.source in spec.learns_from and spec.hashes == ("bits" in settings):
                try:
                    tried.append(self.candidate(name, spec.own_settings(settings)))
                except ModelError as error:  # such as quadruplets on two classes
                    refusals.append(error)
        if not tried:
            raise refusals[0]
        return max(tried, key=_preference), tried

    def candidate(self, name: str, given: dict[str, Any]) -> Candidate:
        """Fit one method with each of its `choices` that the user has not fixed, and keep the best."""
        key = repr((name, given))
        if key not in self._candidates:
            self._candidates[key] = self._grid_search(name, given)
        return self._candidates[key]

    def _grid_search(self, name: str, given: dict[str, Any]) -> Candidate:
        spec = method_spec(name)
        spec.check_source(name, self.task.source)
        if self.store_grid and Need.GRID in needs_of(spec.method.required_inputs(spec.settings(given))):
            self.store_grid()
        data, validator = self._data_for(name, self.task), self.task.validator
        choices = spec.method.choices_for(data, spec.settings(given))
        open_choices = {setting: values for setting, values in choices.items() if setting not in given}
        grid = [given | dict(zip(open_choices, one, strict=True)) for one in itertools.product(*open_choices.values())]

        def fitted(point: dict[str, Any]) -> Candidate:
            build = partial(spec.method, data, spec.settings(point))
            result = fit(build, validator, seed=self.seed, progress=self.progress, title=f"Training {name}")
            return Candidate(name, result, validator.regression(result.method.pipeline()))

        start, points = time.perf_counter(), self._within_budget(grid, spec.settings(given))
        best = max(map(fitted, points), key=_preference)
        return replace(best, seconds=time.perf_counter() - start, trials=len(points))

    def _data_for(self, name: str, task: TrainingTask) -> Any:
        reranks_clicks = task.source == "clicks" and name != _FIRST_STAGE
        data = task.training_data(self._first_stage if reranks_clicks else None)
        return data.with_regions() if method_spec(name).method.reads_regions else data

    def _within_budget(self, grid: list[dict[str, Any]], settings: Schedule) -> list[dict[str, Any]]:
        if not (self.trials and settings.epochs):
            return grid
        if "learning_rate" not in grid[0]:
            rates = [factor * settings.learning_rate for factor in _RATE_FACTORS]
            grid = [point | {"learning_rate": rate} for rate in rates for point in grid]
        return grid[: self.trials]

    def refitted(self, chosen: Candidate, task: TrainingTask) -> Method:
        """Fit a candidate again to a larger task, for the epochs and with the settings that were chosen for it."""
        old, epochs = chosen.fit.method, chosen.fit.best_epoch
        refined = {name: value for name, value in old.notes.items() if hasattr(old.settings, name)}
        settings = replace(old.settings, epochs=epochs, patience=epochs, **refined)

        def build() -> Method:
            method = type(old)(self._data_for(chosen.name, task), settings)
            method.chooses_epoch = False
            return method

        unvalidated = Validator(lambda pipeline: np.zeros(0))
        return fit(build, unvalidated, seed=self.seed, progress=self.progress, title=f"Refitting {chosen.name}").method

    @cached_property
    def _first_stage(self) -> Pipeline:
        """Every click model's shortlist comes from a first stage that has learned from the same clicks."""
        return exported(self.candidate(_FIRST_STAGE, {}).fit.method)
