"""Runs judged queries through the real search path."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crosslens.errors import QueryError
from crosslens.evaluation.metrics import Scores, measure
from crosslens.search.query import Mode, Query
from crosslens.search.searcher import Searcher
from crosslens.sources.judgements import Judgements, read_judgements
from crosslens.sources.queries import read_queries
from crosslens.store import Store

log = logging.getLogger(__name__)

DEPTH = 1000
_CUTS = (5, 10, 15, 20, 25)
MEASURES = (
    *(f"ndcg@{k}" for k in _CUTS),
    *(f"dcg@{k}" for k in _CUTS),
    *("map", "mrr", "auc", "precision@5", "precision@10", "hit@1", "hit@10"),
    *(f"recall@{k}" for k in (1, *_CUTS[:-1])),
)


@dataclass(frozen=True, kw_only=True)
class JudgedTask:
    """With `judged_only`, this is Clickture's protocol.

    Each query then ranks just its judged items, a grade g gains 2^g − 1, and a measure at k leaves out
    the queries with fewer than k of them.
    """

    queries: Mapping[str, str]
    judgements: Judgements
    judged_only: bool = False
    mode: Mode = "hybrid"

    @property
    def texts(self) -> list[str]:
        """The queries that are judged, in the order of their scores."""
        return [self.queries[name] for name in self.judgements if name in self.queries]

    def run(self, searcher: Searcher, names: Sequence[str] = MEASURES, *, warn: bool = True) -> Scores:
        """Measure the first 1,000 hits of each judged query. `dcg@k` is given as a share of k top grades."""
        query_ids = [name for name in self.judgements if name in self.queries]
        if not query_ids:
            raise QueryError(
                "No query id appears in both the queries and the judgements. Check that they belong together."
            )
        ids = {id_ for name in query_ids for id_ in self.judgements[name]}
        keys = {id_: searcher.snapshot.store.items.key_of(id_) for id_ in ids}
        if not any(keys.values()):
            raise QueryError(
                f"No judged id, such as {min(ids)!r}, is in the collection. Use the ids that search prints."
            )
        if warn and (unknown := sum(key is None for key in keys.values())):
            log.warning("%d judged ids are not in the collection, and count as not found.", unknown)
        width = max(len(self.judgements[name]) for name in query_ids) + (0 if self.judged_only else DEPTH)
        scores = np.full((len(query_ids), width), -np.inf, np.float32)
        grades = np.zeros((len(query_ids), width), np.uint8)
        for row, name in enumerate(query_ids):
            # An unknown id gets a key that no item has, so that it counts as not found.
            graded = {keys[id_] or -number: grade for number, (id_, grade) in enumerate(self.judgements[name].items())}
            among = np.array([key for key in graded if key > 0], np.int64) if self.judged_only else None
            k = width if self.judged_only else DEPTH
            query = Query(text=self.queries[name], mode=self.mode, k=k, literal=self.judged_only, uses_marks=False)
            ranking = searcher.ranking(query, among)
            scores[row, : len(ranking.keys)] = ranking.scores
            retrieved = [graded.pop(key, 0) for key in ranking.keys.tolist()]
            missed = list(graded.values())
            grades[row, : len(retrieved) + len(missed)] = retrieved + missed
        result = measure(scores.shape, scores.__getitem__, grades.__getitem__, names, exponential_gain=self.judged_only)
        return self._by_protocol(result, int(grades.max()))

    def _by_protocol(self, result: Scores, top_grade: int) -> Scores:
        values = dict(result.per_query)
        for name in values:
            kind, _, k = name.partition("@")
            if kind == "dcg":
                top_gain = max(2**top_grade - 1 if self.judged_only else top_grade, 1)
                values[name] = values[name] / (top_gain * np.sum(1 / np.log2(np.arange(int(k or DEPTH)) + 2)))
            if self.judged_only and k and kind in ("dcg", "ndcg", "precision"):
                values[name] = np.where(result.ranked >= int(k), values[name], np.nan)
        return replace(result, per_query=values)


def judged_task(store: Store, queries: Path | None, qrels: Path, *, judged_only: bool, mode: Mode | None) -> JudgedTask:
    """Read the files. Queries that are the collection's own captions are compared with pixels only."""
    judgements = read_judgements(qrels)
    if not queries and not any(" " in name or name.isalpha() for name in judgements):
        raise QueryError("TREC qrels name their queries by id. Give the texts with --queries.")
    texts = read_queries(queries) if queries else {name: name for name in judgements}
    judged_texts = {" ".join(texts[name].split()) for name in judgements if name in texts}
    if store.captions.count_known(list(judged_texts)) > len(judged_texts) / 2:
        log.info("The queries are the items' own captions, so the items' words are not searched.")
        mode = "visual"
    return JudgedTask(queries=texts, judgements=judgements, judged_only=judged_only, mode=mode or "hybrid")
