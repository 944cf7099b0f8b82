"""A model's graphs, and the role of each in a search."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from crosslens.encoders.base import Side, unit
from crosslens.records import Floats

Graph = Callable[..., tuple[Floats, ...]]
ZERO_SHOT = "zero-shot"
PROJECTOR = ("image", "text")
ADAPTER = ("adapt",)
SCORER = ("item_state", "query_state", "pair")
_ROWS_PER_CALL = 2048
_PAIRS_PER_CALL = 16_384
_ITEMS_PER_CALL = 512


@dataclass(frozen=True)
class Weights:
    """Each signal's weight, relative to the pixels' z-score. docs/results.md says where the defaults come from."""

    captions: float = 0.5
    keywords: float = 4.0
    wordless: float = 0.5
    """An item with no caption gets this much more of its pixel score, in place of a caption score."""


@dataclass(frozen=True, kw_only=True)
class PipelineConfig:
    """How a model's graphs are fed and read. `search/scorer_inputs.py` defines the names of inputs and outputs."""

    weights: Weights = field(default_factory=Weights)
    bits: int | None = None
    """If set, the signs of the projector's outputs are a binary code."""
    query_inputs: tuple[str, ...] = ("text",)
    """The inputs of the `query_state` graph, in order."""
    item_inputs: tuple[str, ...] = ("image",)
    """The inputs of the `item_state` graph, in order."""
    pair_outputs: tuple[str, ...] = ()
    """The outputs of the `pair` graph that follow the scores, in order. Any further ones are ignored."""
    adds_to_first_stage: bool = False
    """Otherwise the scorer alone orders the shortlist."""
    region_words: tuple[str, ...] = ()
    """The `image` graph takes, after a picture's vector, its regions' score for each of these."""
    learned_stems: frozenset[str] = frozenset()
    """The stems of the query words that training has seen often enough to know."""
    keeps_first_hits: bool = False
    """Whether it has learned nothing finer than labels, so that a description's first hits stay the untrained ones."""
    last_item: int = 0
    """The key of the newest item at the time of training."""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> PipelineConfig:
        """Read what `to_json` gave, in this release or an earlier one."""
        return cls(
            weights=Weights(**stored["weights"]),
            bits=stored["bits"],
            query_inputs=tuple(stored["query_inputs"]),
            item_inputs=tuple(stored["item_inputs"]),
            pair_outputs=tuple(stored["pair_outputs"]),
            adds_to_first_stage=stored["adds_to_first_stage"],
            region_words=tuple(stored.get("region_words", ())),
            learned_stems=frozenset(stored.get("learned_stems", ())),
            keeps_first_hits=stored.get("keeps_first_hits", False),
            last_item=stored.get("last_item", 0),
        )

    def to_json(self) -> dict[str, Any]:
        """Return plain values."""
        return asdict(self) | {"learned_stems": sorted(self.learned_stems)}


class TextQueries(NamedTuple):
    """Text vectors after the projector and the adapter, one row for each text."""

    for_pixels: Floats
    """Scored against projected image vectors."""
    for_captions: Floats
    """Scored against the encoder's caption vectors."""
    projected: Floats
    """`for_pixels` before the adapter."""


@dataclass(frozen=True)
class Pipeline:
    """Any of three groups of graphs. With none, this is zero-shot search.

    - Projector: `image` and `text` map each side into a space that is searched by inner product.
    - Adapter: `adapt` takes a text and its projection, and gives the queries for pixels and for captions.
    - Scorer: `item_state` and `query_state` run once for each item and query; `pair` scores (queries, items).
    """

    graphs: Mapping[str, Graph] = field(default_factory=dict)
    config: PipelineConfig = field(default_factory=PipelineConfig)

    @property
    def projects(self) -> bool:
        """Whether there is a projector."""
        return "image" in self.graphs

    @property
    def scores_pairs(self) -> bool:
        """Whether there is a scorer."""
        return "pair" in self.graphs

    def run(self, role: str, *inputs: Floats) -> Floats:
        """Return a graph's first output, for any number of rows."""
        outputs = []
        for start in range(0, len(inputs[0]), _ROWS_PER_CALL):
            block = [array[start : start + _ROWS_PER_CALL] for array in inputs]
            outputs.append(self.graphs[role](*block)[0])
        return np.concatenate(outputs)

    def project(self, side: Side, vectors: Floats, region_scores: Floats | None = None) -> Floats:
        """Map the `image` or `text` side. A code comes out as ±1/√bits, with 0 counted as positive.

        Images come with their `region_scores` if the config has `region_words`.
        """
        if not self.projects:
            return vectors
        if side == "image" and self.config.region_words:
            assert region_scores is not None
            vectors = np.concatenate([vectors, region_scores], axis=1)
        projected = self.run(side, vectors)
        if self.config.bits:
            return unit(np.where(projected >= 0, 1, -1).astype(np.float32))
        return projected

    def text_queries(self, texts: Floats) -> TextQueries:
        """Project and adapt the encoder's vectors of some queries."""
        projected = self.project("text", texts)
        if "adapt" not in self.graphs:
            return TextQueries(projected, texts, projected)
        for_pixels, for_captions = self.graphs["adapt"](texts, projected)
        return TextQueries(for_pixels, for_captions, projected)

    def score_pairs(self, query_states: Floats, item_states: Floats) -> Floats:
        """Score every query against every item, a block at a time."""
        width = min(len(item_states), _ITEMS_PER_CALL)
        height = max(1, _PAIRS_PER_CALL // width)
        item_blocks = [item_states[left : left + width] for left in range(0, len(item_states), width)]
        rows = []
        for top in range(0, len(query_states), height):
            queries = query_states[top : top + height]
            rows.append([self.graphs["pair"](queries, items)[0] for items in item_blocks])
        return np.block(rows)

    def only(self, *roles: str) -> dict[str, Graph]:
        """Return the graphs that have the given roles, if they exist."""
        return {role: self.graphs[role] for role in roles if role in self.graphs}

    def first_stage(self) -> Pipeline:
        """Return this pipeline without its scorer."""
        plain = PipelineConfig()
        config = replace(
            self.config,
            query_inputs=plain.query_inputs,
            item_inputs=plain.item_inputs,
            pair_outputs=(),
            adds_to_first_stage=False,
        )
        return Pipeline(self.only(*PROJECTOR, *ADAPTER), config)

    def projector(self) -> Pipeline:
        """Return the projector alone."""
        own = self.config
        config = PipelineConfig(bits=own.bits, region_words=own.region_words, keeps_first_hits=own.keeps_first_hits)
        return Pipeline(self.only(*PROJECTOR), config)
