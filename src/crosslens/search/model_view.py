"""What a model derives from a collection and caches: projected vectors or codes, and a scorer's item states."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from crosslens.bits import pack
from crosslens.index.codes import HammingIndex
from crosslens.index.flat import FlatIndex
from crosslens.index.mirror import Mirror
from crosslens.index.rows import Rows
from crosslens.index.snapshot import Snapshot
from crosslens.index.two_stage import vector_index
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats, Integers
from crosslens.search.item_features import ItemFeatures
from crosslens.search.query import Part
from crosslens.search.region_scores import RegionScorer
from crosslens.search.scorer import Scorer
from crosslens.search.scorer_inputs import Batch
from crosslens.store.changes import Mirrored


class ModelView:
    """Each part is brought up to date when first used, so images indexed after training are projected too."""

    def __init__(self, snapshot: Snapshot, pipeline: Pipeline, features: ItemFeatures) -> None:
        self._snapshot = snapshot
        self.pipeline = pipeline
        self.features = features
        self.scorer = Scorer(pipeline)

    @cached_property
    def images(self) -> FlatIndex:
        """The projected image vectors, which text queries are scored against."""
        return self._projected("items", self._snapshot.images, self._snapshot.item_mirror)

    @cached_property
    def extra_images(self) -> FlatIndex:
        """The projected vectors of items' further pictures."""
        return self._projected("extra_segments", self._snapshot.extra_images, self._snapshot.extra_mirror)

    @cached_property
    def captions(self) -> FlatIndex:
        """The projected caption vectors, which image queries are scored against."""
        return self._projected("captions", self._snapshot.captions, self._snapshot.caption_mirror)

    @cached_property
    def _region_scorer(self) -> RegionScorer | None:
        words = self.pipeline.config.region_words
        return self.features.region_scorer(words) if words else None

    def project_example(self, example: Part) -> Floats:
        """Return an example image's vector for scoring against projected captions."""
        vectors, scorer = example.vector[None], self._region_scorer
        scores = scorer.of(example.regions() if example.regions else None, vectors) if scorer else None
        return np.asarray(self.pipeline.project("image", vectors, scores)[0])

    def prepare(self) -> None:
        """Fill the caches that the first search would otherwise wait for."""
        if self.images.live.any() and self.scorer.caches_items:
            self._cached_states(np.zeros(1, np.int64))

    def items(self, keys: Integers, query_text: str = "") -> Batch:
        """Return stored items as a scorer's inputs are computed from them."""
        return Batch(self.features.images(keys), keys, self.features, query_text)

    def item_states(self, keys: Integers, query_text: str) -> Floats:
        """Return the scorer's states of some items, from the cache unless they depend on the query."""
        if self.scorer.caches_items:
            return self._cached_states(keys)
        return self.scorer.item_states(self.items(keys, query_text))

    def _cache(self, base: Mirror, role: str) -> Mirror | None:
        """Return where a saved graph's outputs are cached. A graph that is still in training has no cache."""
        graph = self.pipeline.graphs[role]
        return base.child(graph.cache_name) if isinstance(graph, OnnxGraph) else None

    def _projected(self, table: Mirrored, untrained: FlatIndex, base: Mirror) -> FlatIndex:
        if not self.pipeline.projects or not untrained.live.any():
            return untrained

        def project(keys: Integers) -> Floats:
            vectors = untrained.rows(keys)
            if table == "captions":
                return self.pipeline.project("text", vectors)
            scorer = self._region_scorer
            return self.pipeline.project("image", vectors, scorer.of_stored(table, keys, vectors) if scorer else None)

        cache = self._cache(base, "text" if table == "captions" else "image")
        assert cache
        if bits := self.pipeline.config.bits:
            columns, _ = cache.open(lambda keys: {"codes": pack(project(keys) > 0)})
            return HammingIndex(columns["codes"], untrained.live, bits)
        columns, _ = cache.open(lambda keys: {"vectors": project(keys)})
        return vector_index(cache, columns["vectors"].resized(len(untrained.live)), untrained.live)

    @cached_property
    def _cached_states(self) -> Callable[[Integers], Floats]:
        def compute(keys: Integers) -> Floats:
            return self.scorer.item_states(self.items(keys))

        if cache := self._cache(self._snapshot.item_mirror, "item_state"):
            columns, _ = cache.open(lambda keys: {"states": compute(keys)})
            states: Rows = columns["states"]
            return states.__getitem__
        known: dict[int, Floats] = {}

        def on_demand(keys: Integers) -> Floats:
            if new := [key for key in keys.tolist() if key not in known]:
                known.update(zip(new, compute(np.array(new)), strict=True))
            return np.stack([known[key] for key in keys.tolist()])

        return on_demand
