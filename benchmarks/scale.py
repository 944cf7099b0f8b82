"""Hamming search, a million vectors, and the speed of mAP."""

import statistics
import sys

import faiss
import numpy as np
import scipy.io
import torch

from benchmarks import generate
from benchmarks.data import DATA, WORK, encoded
from benchmarks.measure import CROSSLENS, run, side_by_side, table
from crosslens.bits import pack
from crosslens.evaluation.metrics import measure, shared_labels
from crosslens.index.hamming import all_distances, nearest
from crosslens.index.tiles import to_tiles

RANDOM = np.random.default_rng(0)
GRAPH_SIZE = 100_000
SEARCH = """
import sys, numpy, crosslens
collection = crosslens.Collection(sys.argv[1])
for query in numpy.load(sys.argv[2]): collection.search(vector=query)
"""


def hamming():
    for size, count in ((10**6, 1), (10**6, 200), (10**7, 1), (10**7, 200)):
        codes, allowed = RANDOM.integers(2**64, size=(size, 1), dtype=np.uint64), np.ones(size, bool)
        tiles, peer = to_tiles(codes), faiss.IndexBinaryFlat(64)
        peer.add(codes.view(np.uint8))
        batches = list(RANDOM.integers(2**64, size=(91 if count == 1 else 7, count, 1), dtype=np.uint64))
        contenders = {
            "ours": lambda queries: nearest(tiles, queries[:, None], 10, allowed)[1],
            "faiss": lambda queries: peer.search(queries.view(np.uint8), 10)[0],
        }
        assert np.array_equal(*(search(batches[0]) for search in contenders.values()))
        ours, theirs = side_by_side(contenders, batches).values()
        yield (
            f"{size:,}",
            count,
            f"{1000 * ours:.2f} ms, {tiles.nbytes / 1e6:.0f} MB",
            f"{1000 * theirs:.2f} ms",
            f"{theirs / ours:.1f}x",
        )


def million():
    collection = generate.large_collection(10**6)
    vectors = collection._engine.searchers.snapshot().images.vectors[1:]
    queries = np.stack([own[0] for own in encoded("flickr8k", "test")[2][:61]])
    flat, rabitq = faiss.IndexFlatIP(768), faiss.IndexRaBitQFastScan(768, faiss.METRIC_INNER_PRODUCT)
    graph = faiss.IndexHNSWFlat(768, 16, faiss.METRIC_INNER_PRODUCT)
    rabitq.train(vectors[:50_000])
    for index, size in ((flat, None), (rabitq, None), (graph, GRAPH_SIZE)):
        index.add(vectors[:size])
    graph.hnsw.efSearch = 512

    def rescored(query):
        rows = rabitq.search(query[None], 1500)[1][0]
        return rows[np.argsort(-np.vecdot(vectors[rows], query))[:10]]

    contenders = {
        "`Collection.search(vector=)`": lambda query: [hit.key - 1 for hit in collection.search(vector=query)],
        "FAISS `IndexFlatIP`": lambda query: flat.search(query[None], 10)[1][0],
        "FAISS RaBitQ fast scan, 1,500 rescored": rescored,
        f"FAISS HNSW (M 16, ef 512), first {GRAPH_SIZE:,} only": lambda query: graph.search(query[None], 10)[1][0],
    }
    truths = [np.argsort(-queries @ vectors[:size].T, axis=1)[:, :10] for size in (None, GRAPH_SIZE)]
    recalls = {
        name: float(
            np.mean(
                [
                    np.isin(search(query), truth).mean()
                    for query, truth in zip(queries, truths["HNSW" in name], strict=True)
                ]
            )
        )
        for name, search in contenders.items()
    }
    times = side_by_side(contenders, list(queries))
    np.save(WORK / "queries.npy", np.tile(queries, (4, 1)))
    private = run(sys.executable, "-c", SEARCH, collection.path, WORK / "queries.npy")[2]
    memory = [private, vectors.nbytes / 1e6, rabitq.codes.size() / 1e6, vectors[:GRAPH_SIZE].nbytes / 1e6]
    for (name, took), megabytes in zip(times.items(), memory, strict=True):
        yield (
            name,
            f"{1000 * took:.1f} ms",
            f"{times['FAISS `IndexFlatIP`'] / took:.1f}x",
            recalls[name],
            f"{megabytes:.0f} MB",
        )


def new_process():
    paths = [generate.large_collection(size).path for size in (10**4, 10**6)]
    runs = [
        [run(*CROSSLENS, "search", "two dogs running through snow", "-c", path)[0] for path in paths] for _ in range(5)
    ]
    small, large = map(statistics.median, zip(*runs, strict=True))
    return [[f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.2f}x"]]


def mean_average_precision():
    labels = RANDOM.permutation(scipy.io.loadmat(DATA / "features/mirflickr/mirflickr25k-lall.mat")["LAll"]).astype(
        np.float32
    )
    features = labels @ RANDOM.standard_normal((24, 64), np.float32) + RANDOM.standard_normal(
        (len(labels), 64), np.float32
    )
    (asked, held), (queries, gallery) = np.split(labels, [2000]), np.split(features, [2000])
    scores, signs = queries @ gallery.T, [torch.tensor(side).sign() for side in (queries, gallery)]

    def ours_on_codes(_):
        codes, tiles = pack(queries > 0)[:, None], to_tiles(pack(gallery > 0))
        return measure(
            scores.shape,
            lambda rows: all_distances(tiles, codes[rows], len(held)),
            shared_labels(asked > 0, held > 0),
            ["map"],
            bits=64,
        ).mean("map")

    def average_precision(ranked):
        ranks = np.flatnonzero(ranked) + 1
        return np.mean(np.arange(1, len(ranks) + 1) / ranks)

    def in_pytorch(_):
        others = torch.tensor(held)
        each = (
            (others @ torch.tensor(own) > 0)[torch.sort(-(signs[1] @ code)).indices]
            for code, own in zip(signs[0], asked, strict=True)
        )
        return np.mean([average_precision(ranked.numpy()) for ranked in each])

    races = {
        "Float scores, against NumPy": (
            lambda _: measure(scores.shape, scores.__getitem__, shared_labels(asked > 0, held > 0), ["map"]).mean(
                "map"
            ),
            lambda _: np.mean(
                [average_precision((held @ own > 0)[np.argsort(-row)]) for row, own in zip(scores, asked, strict=True)]
            ),
        ),
        "64-bit codes, against PyTorch": (ours_on_codes, in_pytorch),
    }
    for name, (ours, peer) in races.items():
        assert abs(ours(None) - peer(None)) < 1e-3
        fast, slow = side_by_side({"ours": ours, "peer": peer}, [None], rounds=2).values()
        yield name, f"{1000 * fast:.0f} ms", f"{1000 * slow:.0f} ms", f"{slow / fast:.1f}x"


def main():
    table(
        "mAP of 2,000 × 18,015 with MIRFLICKR's labels",
        ["Input", "crosslens", "A sort for each query", "Ratio"],
        mean_average_precision(),
    )
    table(
        "Top 10 of random 64-bit codes",
        ["Codes", "Queries", "crosslens", "FAISS `IndexBinaryFlat`", "Ratio"],
        hamming(),
    )
    table("A search as a new process, generated items", ["10,000", "1,000,000", "Ratio"], new_process())
    table(
        "Top 10 of 1,000,000 × 768 generated vectors, real text queries",
        ["Index", "Median", "Against flat", "Recall@10", "Private memory"],
        million(),
    )
