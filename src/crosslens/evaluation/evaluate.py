"""`Collection.evaluate`: a saved model's measures, beside zero-shot search."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.errors import UNALIGNED, ModelError, QueryError
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.judged import MEASURES, judged_task
from crosslens.evaluation.metrics import STANDARD
from crosslens.evaluation.retrieval import Relevance, retrieval_task
from crosslens.evaluation.significance import compare
from crosslens.evaluation.splits import SPLITS
from crosslens.models.pipeline import ZERO_SHOT, Pipeline
from crosslens.search.query import Mode
from crosslens.search.searchers import Searchers

log = logging.getLogger(__name__)

EVALUATED_COLUMNS = ("text", "fields")
"""Labels, folder names and file names would give answers away, so evaluation does not search them."""


def on_split(
    searchers: Searchers,
    model: str | None,
    *,
    split: str,
    relevance: Relevance | None,
    gallery: str,
    measures: Sequence[str] | None,
) -> dict[str, Any]:
    """Measure a model with the label or pair protocol. `Collection.evaluate` has the same arguments."""
    if split not in (*SPLITS, "all") or gallery not in ("split", "rest") or relevance not in (None, "label", "pair"):
        raise QueryError(
            "The split is train, val, test or all; the relevance is label or pair; the gallery is split or rest."
        )
    searcher = searchers.get(model)
    data = dataset_of(searcher.snapshot, searcher.encoder.load)
    saved = searcher.model
    if not data.aligned and not saved.pipeline.graphs:
        raise ModelError(UNALIGNED)
    leaked = np.isin(data.keys, saved.seen) & (data.splits == split) & (split != "train")
    if leaked.any():
        log.warning("%d items of this split were in the model's training data, and are left out.", leaked.sum())
        data = data.where(~leaked)
    relevance = relevance or ("label" if data.labelled.any() else "pair")
    task = retrieval_task(data, split, relevance, gallery=gallery)
    result: dict[str, Any] = {"model": saved.manifest.name, "split": split, "relevance": relevance}
    result |= {
        direction: scores.summary() for direction, scores in task.run(saved.pipeline, measures or STANDARD).items()
    }
    if saved.manifest.name != ZERO_SHOT:
        name = "map" if relevance == "label" else "hit@1"
        baseline = task
        if any(saved.manifest.tuning):
            untuned_data = dataset_of(searchers.snapshot(), searchers.encoder)
            baseline = retrieval_task(
                untuned_data.where(np.isin(untuned_data.keys, data.keys)), split, relevance, gallery=gallery
            )
        result |= _beside_zero_shot(name, baseline.per_item(Pipeline(), name), task.per_item(saved.pipeline, name))
    return result


def on_judgements(
    searchers: Searchers,
    model: str | None,
    *,
    queries: Path | None,
    qrels: Path,
    judged_only: bool,
    mode: Mode | None,
    measures: Sequence[str] | None,
) -> dict[str, Any]:
    """Search for judged queries."""
    searcher = searchers.get(model, EVALUATED_COLUMNS)
    task = judged_task(searcher.snapshot.store, queries, qrels, judged_only=judged_only, mode=mode)
    names = list(measures or MEASURES)
    scores = task.run(searcher, names)
    name = "ndcg@10" if "ndcg@10" in names else names[0]
    result = {"model": searcher.model.manifest.name, "mode": task.mode, "text_to_image": scores.summary()}
    if searcher.model.manifest.name != ZERO_SHOT and searchers.spec().aligned:
        before = task.run(searchers.get(ZERO_SHOT, EVALUATED_COLUMNS), [name], warn=False)
        result |= _beside_zero_shot(name, before.per_query[name], scores.per_query[name])
    return result


def _beside_zero_shot(name: str, before: Doubles, after: Doubles) -> dict[str, Any]:
    return {"against_zero_shot": {"measure": name, **asdict(compare(before, after))}}
