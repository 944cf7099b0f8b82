"""Measures a search against held-out clicks."""

import numpy as np

from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.metrics import measure
from crosslens.search.query import Mode, Query
from crosslens.search.searcher import Searcher

MEASURE = "ndcg@10"
_MAX_QUERIES = 500
_RANDOM_NEGATIVES = 100
_GRADES_PER_CTR = 20


def click_ndcg(log: ClickLog, searcher: Searcher) -> Doubles:
    """Search for up to 500 of the log's queries, and return each one's nDCG@10 with debiased CTRs as gains.

    Only the results that users saw, and some random items, are ranked. A good result that was never
    shown could not be clicked, and would otherwise count against whichever model finds it.
    """
    present = np.flatnonzero(searcher.snapshot.present)
    mode: Mode = "hybrid" if searcher.ranker.crosses_modalities else "keyword"
    count = len(log.queries)
    values = []
    for query in np.linspace(0, count - 1, min(count, _MAX_QUERIES), dtype=int).tolist():
        logged = slice(log.starts[query], log.starts[query + 1])
        negatives = np.random.default_rng(query).choice(present, _RANDOM_NEGATIVES)
        among = np.union1d(log.items[logged], negatives)
        ranking = searcher.ranking(Query(text=log.queries[query], k=len(among), mode=mode), among)
        scores = np.full((1, len(among)), -np.inf)
        scores[0, np.searchsorted(among, ranking.keys)] = ranking.scores
        grades = np.zeros((1, len(among)), np.uint8)
        grades[0, np.searchsorted(among, log.items[logged])] = np.ceil(_GRADES_PER_CTR * log.debiased_ctr[logged])
        values.append(measure(scores.shape, scores.__getitem__, grades.__getitem__, [MEASURE]).per_query[MEASURE][0])
    return np.array(values)
