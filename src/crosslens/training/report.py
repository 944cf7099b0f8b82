"""What a training reports, and stores with its model."""

from dataclasses import dataclass
from typing import Any

from crosslens.evaluation.regressions import Check
from crosslens.evaluation.significance import Comparison
from crosslens.training.verdict import QueryChange


@dataclass(frozen=True)
class SourceUse:
    """What became of the labels, the captions, or the clicks and marks."""

    source: str
    amount: str
    method: str | None
    """The method that learned from it, if that is a part of the model."""
    reason: str | None
    """Why none is."""
    validation: Comparison | None
    """How its held-out part fares, whether or not it was learned from."""


@dataclass(frozen=True)
class TrainingReport:
    """`validation` compares with the model named `against`, and decided. `test` compares with zero-shot search.

    Both are on the source `learned_from`, which the model's last stage, `method`, was fitted to.
    """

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
    date: str
    used: list[SourceUse]
    concepts: Comparison | None
    """Searches for the labels' names, without and with their concepts, which need no model."""
    checks: list[Check]
    gained: list[QueryChange]
    lost: list[QueryChange]
