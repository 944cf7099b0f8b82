"""A collection as one model sees it: projected vectors or codes, and a scorer's item states, all cached."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from crosslens.encoders.base import GRID, Encoder
from crosslens.index.codes import HammingIndex
from crosslens.index.flat import FlatIndex
from crosslens.index.mirror import Mirror
from crosslens.index.snapshot import Snapshot
from crosslens.index.tiles import pack
from crosslens.index.two_stage import vector_index
from crosslens.models.item_inputs import ItemInputs
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.models.saved import Model
from crosslens.records import Floats, Integers
from crosslens.search.bm25 import KeywordIndex
from crosslens.search.by_word import WordInputs


class ModelView:
    """Each part is brought up to date when first used, so images indexed after training are projected too."""

    def __init__(self, snapshot: Snapshot, model: Model, encoder: Callable[[], Encoder], words: KeywordIndex) -> None:
        self._snapshot, self.pipeline = snapshot, model.pipeline
        self._inputs = ItemInputs(snapshot, encoder, model.pipeline.wiring, model.seen)
        self._by_word = WordInputs(snapshot, words)

    @cached_property
    def images(self) -> FlatIndex:
        """The images, where text queries meet them."""
        return self._projected("image", self._snapshot.images, self._snapshot.item_mirror)

    @cached_property
    def captions(self) -> FlatIndex:
        """The captions, where image queries meet them."""
        return self._projected("text", self._snapshot.captions, self._snapshot.caption_mirror)

    def prepare(self) -> None:
        """Do now what the first search would otherwise wait for."""
        if self.images.live.any() and self.pipeline.scores_pairs and not self.pipeline.wiring.by_word:
            self.item_states(np.zeros(1, np.int64))

    def _place(self, base: Mirror, graph: str) -> Mirror | None:
        """Return where a saved graph's outputs are cached. One that is still in training has no such place."""
        saved = self.pipeline.graphs[graph]
        return base.child(saved.cache_name) if isinstance(saved, OnnxGraph) else None

    def _projected(self, side: str, untrained: FlatIndex, base: Mirror) -> FlatIndex:
        if not self.pipeline.projects or not untrained.live.any():
            return untrained
        project, place = partial(self.pipeline.project, side), self._place(base, side)
        assert place
        if bits := self.pipeline.wiring.bits:
            columns, _ = place.open(lambda keys: {"codes": pack(project(untrained.rows(keys)) > 0)})
            return HammingIndex(columns["codes"], untrained.live, bits)
        columns, _ = place.open(lambda keys: {"vectors": project(untrained.rows(keys))})
        return vector_index(place, columns["vectors"][: len(untrained.live)], untrained.live)

    @cached_property
    def item_states(self) -> Callable[[Integers], Floats]:
        """Looks up the scorer's work on some items."""
        compute = partial(self._inputs.states, partial(self.pipeline.run, "item_state"))
        if place := self._place(self._snapshot.item_mirror, "item_state"):
            return place.open(lambda keys: {"states": compute(keys)})[0]["states"].__getitem__
        known: dict[int, Floats] = {}

        def on_demand(keys: Integers) -> Floats:
            if new := [key for key in keys.tolist() if key not in known]:
                known.update(zip(new, compute(np.array(new)), strict=True))
            return np.stack([known[key] for key in keys.tolist()])

        return on_demand

    def _states(self, text: str, vector: Floats, keys: Integers) -> tuple[Floats, Floats]:
        run = self.pipeline.run
        if not self.pipeline.wiring.by_word:
            return run("query_state", vector[None]), self.item_states(keys)
        numbers, items = self._by_word.for_graphs(text, keys)
        return run("query_state", vector[None], numbers), run("item_state", *items)

    def score_items(self, text: str, vector: Floats, keys: Integers) -> Floats:
        """Run the scorer for one text."""
        return self.pipeline.score_pairs(*self._states(text, vector, keys)).ravel()

    def explain(self, text: str, vector: Floats, keys: Integers) -> list[dict[str, Any]]:
        """Return the scorer's attention for each item, or how surely it meets each word, if it has either."""
        _, *attention = self.pipeline.graphs["pair"](*self._states(text, vector, keys))
        if self.pipeline.wiring.by_word:
            words, chances = self._by_word.words(text).values(), np.round(attention[0][0].astype(float), 4).tolist()
            return [{"query_words": dict(zip(words, own, strict=False))} for own in chances]
        if not attention:
            return [{} for _ in keys]
        modalities, keywords, regions = (np.round(weights[0].astype(float), 4).tolist() for weights in attention)
        return [
            {"pixels": pixels, "words": words, "keywords": dict(zip(names, weights, strict=False))}
            | ({"regions": np.reshape(cells, (GRID, GRID)).tolist()} if self.pipeline.wiring.regions else {})
            for (pixels, words), names, weights, cells in zip(
                modalities, self._inputs.keywords(keys), keywords, regions, strict=True
            )
        ]
