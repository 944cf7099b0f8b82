"""A model's graphs, and the part that each plays in a search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crosslens.encoders.base import unit
from crosslens.records import Floats

Graph = Callable[..., tuple[Floats, ...]]
ZERO_SHOT = "zero-shot"
PROJECTOR, ADAPTER, SCORER = ("image", "text"), ("adapt",), ("item_state", "query_state", "pair")
_ROWS, _PAIRS = 2048, 16_384


@dataclass(frozen=True)
class Weights:
    """How much each signal counts beside the pixels' z-score. docs/results.md says where the defaults come from."""

    captions: float = 0.5
    keywords: float = 4.0
    wordless: float = 0.5
    """An item with no caption gets this much more of its pixel score, in place of what words would add."""


@dataclass(frozen=True, kw_only=True)
class PipelineConfig:
    """What the graphs alone do not say."""

    weights: Weights = field(default_factory=Weights)
    bits: int | None = None
    """If set, the signs of the projector's outputs are a binary code."""
    keywords: str | None = None
    """Whether the scorer reads each item's `own` keywords, `suggested` ones, or none."""
    regions: bool = False
    attends: bool = False
    """Whether the scorer's item graph takes regions and keywords, and its pair graph also gives their weights."""
    by_word: bool = False
    """Whether the scorer takes the inputs of `search/by_word.py`, and its pair graph also gives each word's chance."""
    adds_to_first_stage: bool = False
    """Otherwise the scorer alone orders the shortlist."""


@dataclass(frozen=True)
class Pipeline:
    """Any of three groups of graphs. With none, this is zero-shot search.

    - Projector: `image` and `text` map each side into a space that is searched by inner product.
    - Adapter: `adapt` takes a text and its projection, and gives the queries for pixels and for captions.
    - Scorer: `item_state` and `query_state` do each side's work once; `pair` scores (queries, items).
    """

    graphs: Mapping[str, Graph] = field(default_factory=dict)
    wiring: PipelineConfig = field(default_factory=PipelineConfig)

    @property
    def projects(self) -> bool:
        """Whether there is a projector."""
        return "image" in self.graphs

    @property
    def scores_pairs(self) -> bool:
        """Whether there is a scorer."""
        return "pair" in self.graphs

    def run(self, name: str, *inputs: Floats) -> Floats:
        """Return a graph's first output, for any number of rows."""
        blocks = ([array[start : start + _ROWS] for array in inputs] for start in range(0, len(inputs[0]), _ROWS))
        return np.concatenate([self.graphs[name](*block)[0] for block in blocks])

    def project(self, side: str, vectors: Floats) -> Floats:
        """Map the `image` or `text` side. A code comes out as ±1/√bits, with 0 counted as positive."""
        if not self.projects:
            return vectors
        projected = self.run(side, vectors)
        return unit(np.where(projected >= 0, 1, -1).astype(np.float32)) if self.wiring.bits else projected

    def adapt(self, texts: Floats, projected: Floats) -> tuple[Floats, ...]:
        """Return what to compare with the projected images, and what to compare with the captions."""
        return self.graphs["adapt"](texts, projected) if "adapt" in self.graphs else (projected, texts)

    def queries(self, texts: Floats) -> Floats:
        """Return texts as they meet the projected images."""
        return self.adapt(texts, self.project("text", texts))[0]

    def score_pairs(self, query_states: Floats, item_states: Floats) -> Floats:
        """Score every query against every item, a block at a time."""
        width = min(len(item_states), 512)
        height = max(1, _PAIRS // width)
        return np.block(
            [
                [
                    self.graphs["pair"](query_states[top : top + height], item_states[left : left + width])[0]
                    for left in range(0, len(item_states), width)
                ]
                for top in range(0, len(query_states), height)
            ]
        )

    def only(self, *names: str) -> dict[str, Any]:
        """Return those of the named graphs that exist."""
        return {name: self.graphs[name] for name in names if name in self.graphs}
