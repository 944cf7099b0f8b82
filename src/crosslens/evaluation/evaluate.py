"""`Collection.evaluate`: a saved model's measures, beside zero-shot search."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.errors import UNALIGNED, ModelError, QueryError
from crosslens.evaluation.clicks import is_in_split, query_stems
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.judged import MEASURES, judged_task
from crosslens.evaluation.metrics import STANDARD
from crosslens.evaluation.retrieval import Relevance, retrieval_task
from crosslens.evaluation.served import EVALUATED
from crosslens.evaluation.significance import compare
from crosslens.evaluation.splits import SPLITS
from crosslens.models.pipeline import ZERO_SHOT, Pipeline
from crosslens.search.query import Mode
from crosslens.search.searchers import Searchers
from crosslens.store import Store

log = logging.getLogger(__name__)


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
    searcher = searchers.get(model, EVALUATED)
    task = judged_task(searcher.snapshot.store, queries, qrels, judged_only=judged_only, mode=mode)
    names = list(measures or MEASURES)
    scores = task.run(searcher, names)
    name = "ndcg@10" if "ndcg@10" in names else names[0]
    result = {"model": searcher.model.manifest.name, "mode": task.mode, "text_to_image": scores.summary()}
    if searcher.model.manifest.name != ZERO_SHOT and searchers.spec().aligned:
        before = task.run(searchers.get(ZERO_SHOT, EVALUATED), [name], warn=False)
        result |= _beside_zero_shot(name, before.per_query[name], scores.per_query[name])
    if searcher.model.manifest.learned_from == "clicks":
        result["training_log"] = _in_training_log(searcher.snapshot.store, task.texts, name, scores.per_query[name])
    return result


def _in_training_log(store: Store, texts: list[str], name: str, values: Doubles) -> dict[str, Any]:
    """Count the judged queries whose stems a click model may have trained on, and measure the others apart."""
    logged = {query_stems(query) for query in (*store.clicks.queries(), *(mark.query for mark in store.marks.all()))}
    trained = np.array([query_stems(text) in logged and is_in_split(text, "train") for text in texts])
    others = values[~trained & ~np.isnan(values)]
    return {"queries": int(trained.sum()), "measure": name, "others": float(others.mean()) if len(others) else None}


def _beside_zero_shot(name: str, before: Doubles, after: Doubles) -> dict[str, Any]:
    return {"against_zero_shot": {"measure": name, **asdict(compare(before, after))}}
