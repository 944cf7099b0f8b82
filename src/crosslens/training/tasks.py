"""A source of supervision: its training data and its validator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.retrieval import Relevance, RetrievalTask, retrieval_task
from crosslens.evaluation.served import MEASURES, click_test
from crosslens.models.pipeline import Pipeline
from crosslens.records import Integers
from crosslens.search.searcher import Searcher
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.pairs import Pairs
from crosslens.training.validator import RegressionCheck, Validator, no_regression

_VALIDATION_ITEMS = 1000
_MIN_TRAINING_ITEMS = 5
_RELEVANCE: dict[str, Relevance] = {"labels": "label", "captions": "pair"}


@dataclass(frozen=True)
class TrainingTask:
    """What methods are fitted to and compared on."""

    source: str
    training_data: Callable[[Pipeline | None], Any]
    """Returns `Pairs` or `ClickData`. Methods that only rerank pass their first stage."""
    validator: Validator
    seen: Integers
    """The keys of the items whose labels or captions are trained on."""


def validation_task(data: Dataset, source: str, gallery: str = "split") -> RetrievalTask:
    """Return what validates a model that learns from `labels` or from `captions`."""
    return retrieval_task(data, "val", _RELEVANCE[source], gallery=gallery, at_most=_VALIDATION_ITEMS)


def usable_rows(data: Dataset, source: str) -> Dataset:
    """Return the rows that have `labels` or `captions`, having checked that they are enough to train on."""
    usable = data.with_labels() if source == "labels" else data.with_captions()
    if len(usable.part("train")) < _MIN_TRAINING_ITEMS or not len(usable.part("val")):
        raise ModelError(
            f"Of the {len(usable)} items that have {source}, {len(usable.part('train'))} are for training and "
            f"{len(usable.part('val'))} for validation, which is too few. A verdict takes about 100 different pictures."
        )
    return usable


def from_pairs(
    data: Dataset, source: str, regression: RegressionCheck = no_regression, *, gallery: str = "split"
) -> TrainingTask:
    """Learn from `labels` or from `captions`."""
    training = usable_rows(data, source).part("train")
    pairs = Pairs(training, from_labels=source == "labels")
    validator = Validator(partial(validation_task(data, source, gallery).per_item, name=MEASURES[source]), regression)
    return TrainingTask(source, lambda first_stage: pairs, validator, training.keys)


def with_validation_items(task: TrainingTask, data: Dataset) -> TrainingTask:
    """Return a task of pairs that trains on its validation items too, for refitting once everything is chosen."""
    training = usable_rows(data, task.source).part("train", "val")
    pairs = Pairs(training, from_labels=task.source == "labels")
    return replace(task, training_data=lambda first_stage: pairs, seen=training.keys)


def from_clicks(log: ClickLog, base: Searcher, regression: RegressionCheck) -> TrainingTask:
    """Learn from a log, on top of `base`."""
    training, test = log.part("train"), click_test(log.part("choosing"))

    def searcher(pipeline: Pipeline | None) -> Searcher:
        if pipeline is None:
            return base
        return base.with_pipeline(pipeline)

    return TrainingTask(
        source="clicks",
        training_data=lambda first_stage: ClickData(training, searcher(first_stage)),
        validator=Validator(lambda pipeline: test(searcher(pipeline)).by_unit(), regression),
        seen=np.asarray(base.model.seen if base.model.pipeline.projects else [], np.int64),
    )
