"""The time of a filtered search with three facets on generated items that have regions, and what its shortcuts cost."""

from unittest import mock

import numpy as np

from benchmarks import generate
from benchmarks.data import default_encoder, labelled, photos, rows
from benchmarks.matches import mean_f1
from benchmarks.measure import CROSSLENS, run, side_by_side, table
from crosslens.index.snapshot import Snapshot
from crosslens.search.query import Query

FACETS = ("year", "brand", "price")


def search(collection, text):
    return collection.search(text, where=f"year>={2000 + len(text) % 20}", facets=FACETS)


def accuracy(collection, texts):
    """Compare the first ten hits and the match set with those from scoring every item."""

    def matches(text):
        searcher = collection._engine.searchers.get()
        return searcher._match_set(searcher._encode(Query(text=text)), searcher.snapshot.present)

    def answers():
        return [(collection.search(text), matches(text)) for text in texts]

    quick = answers()
    with mock.patch.object(Snapshot, "is_small", True):
        exact = answers()
    pairs = list(zip(quick, exact, strict=True))
    recall = np.mean(
        [len({hit.key for hit in one} & {hit.key for hit in other}) / 10 for (one, _), (other, _) in pairs]
    )
    matched, true = (np.array([mask for _, mask in found]) for found in (quick, exact))
    errors = abs(matched.sum(axis=1) - true.sum(axis=1)) / true.sum(axis=1).clip(1)
    return [float(recall), mean_f1(matched, true), f"{np.median(errors):.1%}, at most {errors.max():.0%}"]


def main(sizes=(10_000, 100_000, 1_000_000)):
    encoder, labels = default_encoder(), labelled(photos("coco"), "coco")[0]
    texts = labels + list(dict.fromkeys(row["captions"][0] for row in rows("flickr8k", "test")))[:42]
    lines = []
    for size in sizes:
        collection = generate.with_regions(size)
        for text in ("warm", "up", "the", "compiled", "kernels"):
            search(collection, text)
        contenders = {
            "encoding": lambda text: encoder.encode_texts([text]),
            "search": lambda text: search(collection, text),
        }
        encoding, searching = side_by_side(contenders, texts).values()
        options = [part for name in FACETS for part in ("--facet", name)]
        took, _, private, _ = run(*CROSSLENS, "search", "dog", "--where", "year>=2010", *options, "-c", collection.path)
        times = [f"{1000 * searching:.0f} ms", f"{searching / encoding:.1f}x", f"{took:.1f} s, {private:.0f} MB"]
        lines.append([f"{size:,}", *times, *accuracy(collection, labels[::4])])
    header = [
        "Items",
        "Warm",
        "Against encoding",
        "As a new process",
        "Recall@10",
        "F1 of the matches",
        "Error of the total",
    ]
    table("A filtered search with three facets", header, lines)
