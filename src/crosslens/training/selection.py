"""Tries settings and methods, and chooses among them on validation data."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from crosslens.errors import ModelError
from crosslens.models.pipeline import Pipeline
from crosslens.progress import Progress
from crosslens.search.scorer_inputs import Need, needs_of
from crosslens.training.export import exported
from crosslens.training.loop import Fit, fit
from crosslens.training.methods import METHODS, method_spec
from crosslens.training.tasks import TrainingTask

_FIRST_STAGE = "adapter"


@dataclass(frozen=True)
class Candidate:
    """A fitted method, and its regression in free-text search, if it has one."""

    name: str
    fit: Fit
    regression: str | None
    seconds: float = 0.0


def _preference(candidate: Candidate) -> tuple[bool, float]:
    return not candidate.regression, candidate.fit.score


@dataclass
class ModelSelector:
    """Fits methods to one task. `store_grid` is called before a method that needs them."""

    task: TrainingTask
    seed: int
    progress: Progress
    store_grid: Callable[[], object] | None = None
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
        reranks_clicks = self.task.source == "clicks" and name != _FIRST_STAGE
        data = self.task.training_data(self._first_stage if reranks_clicks else None)
        if spec.method.reads_regions:
            data = data.with_regions()
        validator = self.task.validator
        choices = spec.method.choices_for(data, spec.settings(given))
        open_choices = {setting: values for setting, values in choices.items() if setting not in given}

        def fitted(values: tuple[Any, ...]) -> Candidate:
            settings = spec.settings(given | dict(zip(open_choices, values, strict=True)))
            build = partial(spec.method, data, settings)
            result = fit(build, validator, seed=self.seed, progress=self.progress, title=f"Training {name}")
            return Candidate(name, result, validator.regression(result.method.pipeline()))

        start = time.perf_counter()
        best = max(map(fitted, itertools.product(*open_choices.values())), key=_preference)
        return replace(best, seconds=time.perf_counter() - start)

    @cached_property
    def _first_stage(self) -> Pipeline:
        """Every click model's shortlist comes from a first stage that has learned from the same clicks."""
        return exported(self.candidate(_FIRST_STAGE, {}).fit.method)
