"""Why each hit ranks where it does: the first stage's terms, and the outputs that a scorer declares by name."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crosslens.encoders.base import GRID
from crosslens.models.pipeline import PipelineConfig
from crosslens.records import Floats, Integers
from crosslens.search.scorer_inputs import Batch, keywords_of
from crosslens.search.top_k import Plan

Explanation = dict[str, Any]
OutputRows = list[list[float]]
"""One output of a `pair` graph for one query, with a row for each item."""


def _modality_weights(rows: OutputRows, items: Batch, config: PipelineConfig) -> list[Explanation]:
    return [{"pixels": pixels, "words": words} for pixels, words in rows]


def _keyword_weights(rows: OutputRows, items: Batch, config: PipelineConfig) -> list[Explanation]:
    keywords = keywords_of(config.item_inputs, items)
    return [{"keywords": dict(zip(words, row, strict=False))} for words, row in zip(keywords, rows, strict=True)]


def _region_weights(rows: OutputRows, items: Batch, config: PipelineConfig) -> list[Explanation]:
    if "clusters" in config.item_inputs:
        rows = _rounded(items.features.on_the_grid(items.keys, np.array(rows, np.float32)))
    return [{"regions": np.reshape(row, (GRID, GRID)).tolist()} for row in rows]


def _word_probabilities(rows: OutputRows, items: Batch, config: PipelineConfig) -> list[Explanation]:
    words = items.features.query_words(items.query_text).values()
    return [{"query_words": dict(zip(words, row, strict=False))} for row in rows]


PAIR_OUTPUTS: dict[str, Callable[[OutputRows, Batch, PipelineConfig], list[Explanation]]] = {
    "modality_weights": _modality_weights,
    "keyword_weights": _keyword_weights,
    "region_weights": _region_weights,
    "word_probabilities": _word_probabilities,
}


def explain_scorer(outputs: Sequence[Floats], items: Batch, config: PipelineConfig) -> list[Explanation]:
    """Describe each item by the `outputs` of a `pair` graph that follow its scores, for one query."""
    explanations: list[Explanation] = [{} for _ in items.keys]
    for name, output in zip(config.pair_outputs, outputs, strict=False):
        described = PAIR_OUTPUTS[name](_rounded(output[0]), items, config)
        for explanation, entries in zip(explanations, described, strict=True):
            explanation.update(entries)
    return explanations


def explain_first_stage(plan: Plan, keys: Integers) -> list[Explanation]:
    """Give each key's terms, and the shares of the positive ones that come from pixels and from words."""
    ascending, positions = np.unique(keys, return_inverse=True)
    columns = {name: _rounded(values[positions]) for name, values in plan.terms(ascending).items()}
    explanations = []
    for row in range(len(keys)):
        terms = {name: column[row] for name, column in columns.items()}
        positive = sum(max(value, 0) for value in terms.values())
        pixels = max(terms.get("pixels", 0), 0) + max(terms.get("concept", 0), 0)
        share = round(pixels / positive, 4) if positive else float("pixels" in terms or "concept" in terms)
        explanations.append({"pixels": share, "words": round(1 - share, 4), "terms": terms})
    return explanations


def _rounded(values: Floats) -> Any:
    return values.astype(float).round(4).tolist()
