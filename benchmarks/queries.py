"""The time of one search, warm and as a new process."""

import statistics
import sys

import numpy as np

from benchmarks import generate, peers
from benchmarks.data import WORK, default_encoder, rows, transformers_folder
from benchmarks.measure import CROSSLENS, run, side_by_side, table


def main():
    small, large = generate.large_collection(10_000), generate.large_collection(100_000, captions=True)
    np.save(WORK / "peer.npy", small._engine.searchers.snapshot().images.vectors[:])
    text = "two dogs running through snow"
    commands = {
        "crosslens": [*CROSSLENS, "search", text, "-c", small.path],
        "transformers script, text tower only": [
            sys.executable,
            "-m",
            "benchmarks.peers",
            "search",
            transformers_folder(),
            WORK / "peer.npy",
            text,
        ],
    }
    runs = [[run(*command) for command in commands.values()] for _ in range(5)]
    medians = [statistics.median(ran[0] for ran in column) for column in zip(*runs, strict=True)]
    lines = [
        [name, f"{took:.2f} s", f"{ran[1]:.0f} MB", f"{took / medians[0]:.1f}x"]
        for name, took, ran in zip(commands, medians, runs[-1], strict=True)
    ]
    table("A search as a new process, 10,000 generated items", ["Path", "Time", "Memory", "Against crosslens"], lines)

    encoder, peer = default_encoder(), peers.onnx_runtime(peers.onnx_file("text"))
    texts = list(dict.fromkeys(row["captions"][0] for row in rows("flickr8k", "test")))[:151]
    contenders = {
        "Encoding the query": lambda text: encoder.encode_texts([text]),
        "The same in float32 on ONNX Runtime": lambda text: peer(encoder.tokenizer([text])),
        "Whole search, 10,000 generated items": small.search,
        "Whole hybrid search with a filter, 100,000 generated items with captions": lambda text: large.search(
            text, where=f"year>={2000 + len(text) % 20}"
        ),
    }
    times = side_by_side(contenders, texts)
    lines = [
        [name, f"{1000 * took:.1f} ms", f"{took / times['Encoding the query']:.2f}x"] for name, took in times.items()
    ]
    table("A warm query, each text new", ["Work", "Median", "Against encoding"], lines)
