"""A benchmark's numbers as files, for one's own tables and plots."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.retrieval import RetrievalTask, fused_outputs, texts_of
from crosslens.files import replacing
from crosslens.models.pipeline import Pipeline
from crosslens.research.results import CURVES, Results, Run


def export_results(results: Results, folder: Path) -> None:
    """Write the summary, each query's scores, and the curves."""
    with replacing(folder / "results.json") as draft:
        draft.write_text(json.dumps(results.as_json(), indent=1))
    for name, rows in (("scores.csv", _scores(results)), ("curves.csv", _curves(results))):
        with replacing(folder / name) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


def _measures(run: Run) -> list[str]:
    return [name for name in run.scores["text_to_image"].per_query if "_at_" not in name]


def _scores(results: Results) -> Iterator[list[Any]]:
    names = _measures(results.runs[0])
    yield ["method", "seed", "direction", "query", *names]
    for run in results.runs:
        for direction, scores in run.scores.items():
            rows = np.transpose([scores.per_query[name] for name in names]).tolist()
            yield from ([run.title, run.seed, direction, query, *row] for query, row in enumerate(rows))


def _curves(results: Results) -> Iterator[list[Any]]:
    yield ["method", "seed", "direction", "curve", "x", "y"]
    for run in results.runs:
        for direction, scores in run.scores.items():
            start = [run.title, run.seed, direction]
            yield from ([*start, *name.split("@"), scores.mean(name)] for name in CURVES)
            for name, values in scores.by_radius.items():
                yield from ([*start, f"{name}_at_radius", *point] for point in enumerate(values))


def export_vectors(run: Run, task: RetrievalTask, pipeline: Pipeline, folder: Path) -> None:
    """Write a run's vectors, or its codes as ±1, as `crosslens score` takes them. A scorer's output is no vector."""
    if pipeline.scores_pairs or not (pipeline.projects or task.queries.aligned):
        return

    def arrays_of(data: Dataset) -> dict[str, Any]:
        images = pipeline.project("image", data.images, data.scores_for(pipeline))
        texts = pipeline.project("text", texts_of(data, task.relevance).vectors)
        if task.fused and data is task.gallery:
            images = texts = fused_outputs(pipeline, data)
        sides: dict[str, Any] = {"images": images, "texts": texts}
        if pipeline.config.bits:
            sides = {name: np.where(side >= 0, 1, -1).astype(np.int8) for name, side in sides.items()}
        relevance = {"labels": data.labels} if task.relevance == "label" else {"owners": data.owners}
        return sides | {"keys": data.keys} | relevance

    arrays = arrays_of(task.queries)
    if task.gallery is not task.queries:
        arrays |= {f"gallery_{name}": array for name, array in arrays_of(task.gallery).items()}
    with replacing(folder / f"{re.sub(r'[^\w.=]+', '-', run.title)}-seed-{run.seed}.npz") as draft:
        np.savez(draft, **arrays)
