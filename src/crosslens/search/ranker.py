"""Ranks a collection for one encoded query: the first stage, then the model's scorer if it applies.

`gallery.py` scores many queries at once with the same projector, scorer and formulas.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from crosslens.errors import UNALIGNED, ModelError, QueryError
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Mask
from crosslens.search.encoded_query import EncodedQuery
from crosslens.search.explanations import Explanation, explain_first_stage, explain_scorer
from crosslens.search.first_stage import FirstStage
from crosslens.search.fusion import total
from crosslens.search.model_view import ModelView
from crosslens.search.protection import PROTECTED_RANKS, with_ranks_kept
from crosslens.search.query import Part, Query
from crosslens.search.scorer_inputs import Batch
from crosslens.search.top_k import SHORTLIST, Plan, Reranker, rerank, top_k

_RESCORED = 2000


class Ranking(NamedTuple):
    """The keys of items or captions, best first, with scores that never rise."""

    keys: Integers
    scores: Floats


@dataclass(frozen=True)
class QueryRanker:
    """Ranks the `allowed` items, or captions, for one query."""

    ranker: Ranker
    encoded: EncodedQuery
    allowed: Mask
    protection: Protection | None = None

    @cached_property
    def _plan(self) -> Plan:
        return self.ranker.first_stage.plan(self.encoded, self.allowed)

    def first(self, count: int) -> Ranking:
        """Return the first results, which are the same however many are asked for."""
        depth = max(count, SHORTLIST) if self.protection else count
        if reranker := self.ranker.reranker(self.encoded):
            keys, scores = rerank(*top_k(self._plan, max(depth, reranker.depth)), reranker)
        else:
            keys, scores = top_k(self._plan, depth)
        if self.protection:
            keys, scores = self.protection.applied(Ranking(keys, scores))
        return Ranking(keys[:count], scores[:count])

    def scores(self, keys: Integers) -> Floats:
        """Return the first stage's scores of any keys, for results that are in another order."""
        if self.encoded.browses or not len(keys):
            return np.zeros(len(keys), np.float32)
        ascending, positions = np.unique(keys, return_inverse=True)
        return np.asarray(total(self._plan.terms(ascending))[positions])

    def explain(self, keys: Integers) -> list[Explanation]:
        """Say why some keys rank where they do."""
        return self.ranker.explain(self.encoded, self._plan, keys)


class Protection(NamedTuple):
    """The `first` hits of the `untrained` search, and those that are among `items`, keep at least their ranks there."""

    untrained: QueryRanker
    items: Mask
    first: int

    def applied(self, ranking: Ranking) -> Ranking:
        """Reorder a model's ranking. A key that moves up takes the score of the one that it displaces."""
        untrained = self.untrained.first(PROTECTED_RANKS).keys
        kept = self.items[untrained] | (np.arange(len(untrained)) < self.first)
        keys = with_ranks_kept(ranking.keys, untrained, kept)
        scores = np.full(len(keys), ranking.scores.min(initial=np.inf), np.float32)
        _, new, old = np.intersect1d(keys, ranking.keys, assume_unique=True, return_indices=True)
        scores[new] = ranking.scores[old]
        return Ranking(keys, np.maximum.accumulate(scores[::-1])[::-1])


class Ranker:
    """Ranks one snapshot with one model. It only reads. Without `reads_words`, no scorer sees an item's words."""

    def __init__(self, snapshot: Snapshot, view: ModelView, *, reads_words: bool = True) -> None:
        self._reads_words = reads_words
        self._snapshot = snapshot
        self._view = view
        self._pipeline = view.pipeline
        self._scorer = view.scorer
        self.first_stage = FirstStage(snapshot, view)

    @property
    def crosses_modalities(self) -> bool:
        """Whether texts and images share a space, through the encoder or the model's projector."""
        return self._snapshot.vectors.spec.aligned or self._pipeline.projects

    def score_items(self, text: str, vector: Floats, keys: Integers) -> Floats:
        """Return the scorer's output for a query's text and vector, and some items."""
        return self._pipeline.score_pairs(*self._states(text, vector, keys)).ravel()

    def _score_captions(self, image: Floats, keys: Integers) -> Floats:
        captions = self._scorer.query_states(Batch(self._snapshot.captions.rows(keys)))
        return self._pipeline.score_pairs(captions, self._scorer.item_states(Batch(image[None])))[:, 0]

    def _states(self, text: str, vector: Floats, keys: Integers) -> tuple[Floats, Floats]:
        query = Batch(vector[None], stored=self._view.features, query_text=text)
        return self._scorer.query_states(query), self._view.item_states(keys, text)

    def check(self, query: Query, parts: list[Part]) -> None:
        """Refuse a query that this model cannot answer."""
        if query.rescore and not (self._pipeline.config.bits and self._snapshot.vectors.spec.aligned):
            raise QueryError(
                "Rescoring is for hashing models on CLIP or SigLIP. Name one with --model, or leave out --rescore."
            )
        if not self.crosses_modalities and any(part.crosses(query.target) for part in parts):
            raise ModelError(UNALIGNED)

    def _scorer_applies(self, encoded: EncodedQuery) -> bool:
        """A scorer compares one text with one image. One that replaces the first stage would discard a concept."""
        query, parts = encoded.query, encoded.parts
        if encoded.feedback.concepts and not self._pipeline.config.adds_to_first_stage:
            return False
        if len(parts) != 1 or parts[0].weight < 0 or not parts[0].crosses(query.target):
            return False
        if query.target == "texts":
            return self._scorer.applies(stored_images=False, own_words=False, query_text=False)
        own_words = self._reads_words and query.mode != "visual"
        return self._scorer.applies(stored_images=True, own_words=own_words, query_text=True)

    def reranker(self, encoded: EncodedQuery) -> Reranker | None:
        """Return what reorders the first ranks, if anything does."""
        query, parts = encoded.query, encoded.parts
        if query.rescore and parts:
            return Reranker(self.first_stage.untrained_signal(query.target, parts).scores, _RESCORED, adds=False)
        if not self._scorer_applies(encoded):
            return None
        if query.target == "texts":
            scores = partial(self._score_captions, parts[0].vector)
        else:
            scores = partial(self.score_items, query.text or "", parts[0].vector)
        return Reranker(scores, SHORTLIST, adds=self._pipeline.config.adds_to_first_stage)

    def explain(self, encoded: EncodedQuery, plan: Plan, keys: Integers) -> list[Explanation]:
        """Give the first stage's terms for some keys, and what the scorer attended to."""
        query, parts = encoded.query, encoded.parts
        explanations = explain_first_stage(plan, keys)
        config = self._pipeline.config
        if query.target == "texts" or not config.pair_outputs or not self._scorer_applies(encoded):
            return explanations
        text = query.text or ""
        _, *outputs = self._pipeline.graphs["pair"](*self._states(text, parts[0].vector, keys))
        from_scorer = explain_scorer(outputs, self._view.items(keys, text), config)
        return [first | second for first, second in zip(explanations, from_scorer, strict=True)]
