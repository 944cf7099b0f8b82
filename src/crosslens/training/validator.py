"""Measures a pipeline on validation data."""

from collections.abc import Callable
from dataclasses import dataclass

from crosslens.evaluation.formulas import Doubles
from crosslens.models.pipeline import Pipeline

PerQuery = Callable[[Pipeline], Doubles]
"""Returns a measure's value for each held-out query."""
RegressionCheck = Callable[[Pipeline], str | None]
"""Describes how a pipeline makes free-text search worse, if it does."""


def no_regression(pipeline: Pipeline) -> None:
    """Accept any pipeline, where there is no free-text search to protect."""


@dataclass(frozen=True)
class Validator:
    """The measure that chooses among pipelines, and the check that can rule one out."""

    per_query: PerQuery
    regression: RegressionCheck = no_regression

    def score(self, pipeline: Pipeline) -> float:
        """Return the mean of the measure."""
        values = self.per_query(pipeline)
        return float(values.mean()) if len(values) else 0.0
