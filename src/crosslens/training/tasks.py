"""What there is to learn from: its training rows, its judge and its test."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.evaluation import clicks
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.retrieval import Relevance, Task, task
from crosslens.models.pipeline import Pipeline
from crosslens.models.saved import Model
from crosslens.records import Integers
from crosslens.search.searcher import Searcher
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Validator

_JUDGED_ITEMS = 1000
_FEWEST = 5
_RELEVANCE: dict[str, Relevance] = {"labels": "label", "captions": "pair"}
Check = Callable[[Pipeline], str | None]


@dataclass(frozen=True)
class TrainingTask:
    """`rows` makes the training rows, given the first stage for methods that only rerank. `test` chooses nothing."""

    source: str
    measure: str
    rows: Callable[[Pipeline | None], Any]
    judge: Validator
    test: Callable[[Pipeline], Doubles] | None
    seen: Integers


def validation_task(data: Dataset, source: str, gallery: str = "split") -> Task:
    """Return what judges a model that learns from `labels` or from `captions`."""
    return task(data, "val", _RELEVANCE[source], gallery=gallery, at_most=_JUDGED_ITEMS)


def from_pairs(
    data: Dataset, source: str, spoils: Check = lambda pipeline: None, *, gallery: str = "split"
) -> TrainingTask:
    """Learn from `labels` or from `captions`."""
    relevance, measure = _RELEVANCE[source], "map" if source == "labels" else "mrr"
    usable = data.with_labels() if source == "labels" else data.with_captions()
    training = usable.part("train")
    if len(training) < _FEWEST or not len(usable.part("val")):
        raise ModelError(f"Only {len(usable)} items have {source}, too few to train on and hold some out. Add more.")
    pairs = Pairs(training)

    def held_out(chosen: Task) -> Callable[[Pipeline], Doubles]:
        return lambda pipeline: chosen.per_item(pipeline, measure)

    judge = Validator(held_out(validation_task(data, source, gallery)), spoils)
    test = (
        held_out(task(data, "test", relevance, gallery=gallery, at_most=5 * _JUDGED_ITEMS))
        if len(usable.part("test"))
        else None
    )
    return TrainingTask(source, measure, lambda _: pairs, judge, test, training.keys)


def from_clicks(log: clicks.ClickLog, base: Searcher, spoils: Check) -> TrainingTask:
    """Learn from a log, on top of `base`."""
    training, validation, test = map(log.part, ("train", "val", "test"))

    def searcher(pipeline: Pipeline | None) -> Searcher:
        return (
            Searcher(base.snapshot, base.encoder, Model(base.model.manifest, pipeline, base.model.seen))
            if pipeline
            else base
        )

    return TrainingTask(
        "clicks",
        clicks.MEASURE,
        lambda first_stage: ClickData(training, searcher(first_stage)),
        Validator(lambda pipeline: validation.per_query(searcher(pipeline)), spoils),
        (lambda pipeline: test.per_query(searcher(pipeline))) if test.queries else None,
        np.asarray(base.model.seen if base.view.pipeline.projects else [], np.int64),
    )
