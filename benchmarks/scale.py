"""Hamming search, a search as a new process, and the speed of mAP."""

import statistics

import faiss
import numpy as np
import scipy.io
import torch

from benchmarks import generate
from benchmarks.data import DATA
from benchmarks.measure import CROSSLENS, run, side_by_side, table
from crosslens.bits import pack
from crosslens.evaluation.metrics import measure, shared_labels
from crosslens.index.hamming import all_distances, nearest
from crosslens.index.tiles import to_tiles

RANDOM = np.random.default_rng(0)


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
