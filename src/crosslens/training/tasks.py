"""A source of supervision: its training data, its validator and its test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.evaluation.click_ndcg import MEASURE, click_ndcg
from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.retrieval import Relevance, RetrievalTask, retrieval_task
from crosslens.models.pipeline import Pipeline
from crosslens.records import Integers
from crosslens.search.searcher import Searcher
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.pairs import Pairs
from crosslens.training.validator import PerQuery, RegressionCheck, Validator, no_regression

_VALIDATION_ITEMS = 1000
_TEST_ITEMS = 5000
_MIN_TRAINING_ITEMS = 5
_RELEVANCE: dict[str, Relevance] = {"labels": "label", "captions": "pair"}
_MEASURES = {"labels": "map", "captions": "mrr"}


@dataclass(frozen=True)
class TrainingTask:
    """What methods are fitted to and compared on."""

    source: str
    measure: str
    training_data: Callable[[Pipeline | None], Any]
    """Returns `Pairs` or `ClickData`. Methods that only rerank pass their first stage."""
    validator: Validator
    test: PerQuery | None
    """Is reported, and chooses nothing."""
    seen: Integers
    """The keys of the items whose labels or captions are trained on."""


def validation_task(data: Dataset, source: str, gallery: str = "split") -> RetrievalTask:
    """Return what validates a model that learns from `labels` or from `captions`."""
    return retrieval_task(data, "val", _RELEVANCE[source], gallery=gallery, at_most=_VALIDATION_ITEMS)


def from_pairs(
    data: Dataset, source: str, regression: RegressionCheck = no_regression, *, gallery: str = "split"
) -> TrainingTask:
    """Learn from `labels` or from `captions`."""
    measure = _MEASURES[source]
    usable = data.with_labels() if source == "labels" else data.with_captions()
    training = usable.part("train")
    if len(training) < _MIN_TRAINING_ITEMS or not len(usable.part("val")):
        raise ModelError(f"Only {len(usable)} items have {source}, too few to train on and hold some out. Add more.")
    pairs = Pairs(training)
    validator = Validator(partial(validation_task(data, source, gallery).per_item, name=measure), regression)
    test = None
    if len(usable.part("test")):
        test_task = retrieval_task(data, "test", _RELEVANCE[source], gallery=gallery, at_most=_TEST_ITEMS)
        test = partial(test_task.per_item, name=measure)
    return TrainingTask(source, measure, lambda first_stage: pairs, validator, test, training.keys)


def from_clicks(log: ClickLog, base: Searcher, regression: RegressionCheck) -> TrainingTask:
    """Learn from a log, on top of `base`."""
    training, validation, test = map(log.part, ("train", "val", "test"))

    def searcher(pipeline: Pipeline | None) -> Searcher:
        if pipeline is None:
            return base
        return base.with_pipeline(pipeline)

    def measured_on(held_out: ClickLog) -> PerQuery:
        return lambda pipeline: click_ndcg(held_out, searcher(pipeline))

    return TrainingTask(
        source="clicks",
        measure=MEASURE,
        training_data=lambda first_stage: ClickData(training, searcher(first_stage)),
        validator=Validator(measured_on(validation), regression),
        test=measured_on(test) if test.queries else None,
        seen=np.asarray(base.model.seen if base.model.pipeline.projects else [], np.int64),
    )
