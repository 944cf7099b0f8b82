"""The measures against enumeration of tie orders, trec_eval and scikit-learn."""

import itertools
import tracemalloc

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from crosslens.errors import QueryError
from crosslens.evaluation.metrics import measure, shared_labels
from crosslens.evaluation.significance import compare


def measured(scores, grades, names, **options):
    scores, grades = np.atleast_2d(scores), np.atleast_2d(grades)
    return measure(scores.shape, scores.__getitem__, grades.__getitem__, names, **options)


def reference_measures(grades, k):
    """Every measure of one ranking that has no ties."""
    ranks = [rank for rank, grade in enumerate(grades, 1) if grade]
    precisions = [found / rank for found, rank in enumerate(ranks, 1)]
    within = sum(rank <= k for rank in ranks)
    total = len(ranks)

    def dcg(order):
        return sum(grade / np.log2(rank + 1) for rank, grade in enumerate(order[:k], 1))

    return {
        "map": sum(precisions) / total,
        f"map@{k}": sum(precisions[:within]) / total,
        f"map_min@{k}": sum(precisions[:within]) / min(k, total),
        f"map_found@{k}": sum(precisions[:within]) / max(within, 1),
        f"map_first@{k}": sum(precisions[:k]) / min(k, total),
        f"precision@{k}": within / k,
        f"recall@{k}": within / total,
        f"hit@{k}": within > 0,
        "mrr": 1 / ranks[0],
        f"dcg@{k}": dcg(grades),
        f"ndcg@{k}": dcg(grades) / dcg(sorted(grades, reverse=True)),
    }


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=6).filter(
        lambda items: any(g for _, g in items)
    ),
    st.integers(1, 7),
)
def test_ties_are_scored_by_their_expectation(items, k):
    orders = [
        order for order in itertools.permutations(items) if all(a[0] <= b[0] for a, b in itertools.pairwise(order))
    ]
    expected_by_order = [reference_measures([grade for _, grade in order], k) for order in orders]
    distances, grades = np.array(items).T
    for scores in (
        measured(1.0 - distances, grades, list(expected_by_order[0])),
        measured(distances, grades, list(expected_by_order[0]), bits=8),
    ):
        for name in expected_by_order[0]:
            expected = np.mean([values[name] for values in expected_by_order])
            assert scores.mean(name) == pytest.approx(expected), name


@pytest.mark.parametrize("seed", range(3))
def test_against_trec_eval_with_unreturned_items(seed):
    random = np.random.default_rng(seed)
    scores = random.standard_normal((40, 300), np.float32)
    grades = random.integers(4, size=(40, 300)) * (random.random((40, 300)) < 0.05)
    scores[scores < -0.5] = -np.inf
    names = {
        "map": "map",
        "map_cut_10": "map@10",
        "P_10": "precision@10",
        "recall_10": "recall@10",
        "ndcg_cut_10": "ndcg@10",
        "ndcg": "ndcg",
        "recip_rank": "mrr",
        "success_5": "hit@5",
    }
    qrels = {str(q): {str(d): int(grade) for d, grade in enumerate(row)} for q, row in enumerate(grades)}
    run = {
        str(q): {str(d): float(score) for d, score in enumerate(row) if score > -np.inf} for q, row in enumerate(scores)
    }
    expected = pytrec_eval.RelevanceEvaluator(qrels, set(names)).evaluate(run)
    ours = measured(scores, grades, list(names.values())).per_query
    for theirs, name in names.items():
        assert ours[name] == pytest.approx([expected[str(q)][theirs] for q in range(40)]), name


def test_against_scikit_learn():
    random = np.random.default_rng(0)
    scores = random.standard_normal(500).astype(np.float32)
    grades = random.integers(3, size=500)
    tied = scores.round(1)
    assert measured(scores, grades, ["map"]).mean("map") == pytest.approx(
        sklearn_metrics.average_precision_score(grades > 0, scores)
    )
    assert measured(tied, grades, ["auc"]).mean("auc") == pytest.approx(sklearn_metrics.roc_auc_score(grades > 0, tied))
    exponential = measured(tied, grades, ["ndcg@20"], exponential_gain=True).mean("ndcg@20")
    assert exponential == pytest.approx(sklearn_metrics.ndcg_score([2**grades - 1], [tied], k=20))
    fallout, recall, _ = sklearn_metrics.roc_curve(grades > 0, tied)
    assert measured(tied, grades, ["recall_at_fallout@0.3"]).mean("recall_at_fallout@0.3") == pytest.approx(
        np.interp(0.3, fallout, recall)
    )
    precision, recall, _ = sklearn_metrics.precision_recall_curve(grades > 0, scores)
    assert measured(scores, grades, ["precision_at_recall@0.5"]).mean("precision_at_recall@0.5") == pytest.approx(
        precision[recall >= 0.5][-1]
    )


def test_a_query_with_nothing_relevant_scores_zero_and_is_counted():
    summary = measured([[2.0, 1], [2, 1]], [[1, 0], [0, 0]], ["map", "auc"]).summary()
    assert summary == {
        "map": 0.5,
        "auc": 1,
        "chance": 0.25,
        "queries": 2,
        "queries_without_relevant": 1,
        "queries_kept": {"auc": 1},
    }


def test_precision_and_recall_by_radius():
    curves = measured([1, 1, 2, 3], [1, 0, 1, 0], ["map"], bits=3).by_radius
    assert curves == {"precision": [0, 0.5, 2 / 3, 0.5], "recall": [0, 0.5, 1, 1]}


def test_shared_labels_with_more_than_one_word_of_labels():
    first, second = np.random.default_rng(0).random((2, 50, 79)) < 0.05
    assert np.array_equal(shared_labels(first, second)(slice(None)), first @ second.T)


def test_memory_does_not_grow_with_the_number_of_queries():
    row = np.random.default_rng(0).standard_normal(120_000, np.float32)

    def rows(part):
        return np.tile(row, (part.stop - part.start, 1))

    tracemalloc.start()
    scores = measure((600, len(row)), rows, lambda part: rows(part) > 0, ["map"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.mean("map") == pytest.approx(1)
    assert peak < 200e6


@pytest.mark.parametrize("name", ["precision", "hit@0", "hit@1.5", "best", "map@x"])
def test_unknown_measures_are_refused(name):
    with pytest.raises(QueryError, match="no measure"):
        measured([1.0], [1], [name])


def test_nan_scores_are_refused():
    with pytest.raises(QueryError, match="NaN"):
        measured([np.nan, 1], [1, 0], ["map"])


def test_the_interval_is_paired_and_matches_the_t_interval():
    from scipy import stats

    random = np.random.default_rng(0)
    before = random.random(400)
    after = before + random.normal(0.01, 0.02, 400)
    expected = stats.ttest_rel(after, before).confidence_interval()
    found = compare(before, after)
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=3e-4)
