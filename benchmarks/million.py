"""Vector queries on a million items: new and repeated, with the files in memory and not, beside FAISS."""

import mmap
import os
import statistics
import sys
from pathlib import Path

import faiss
import numpy as np

from benchmarks import generate
from benchmarks.data import WORK, default_encoder, rows
from benchmarks.measure import run, seconds, table
from crosslens.files import built_once, cached_arrays

SIZE = 10**6
QUERIES = 100  # for each kind of timing
SEARCH = """
import sys, numpy, crosslens
collection = crosslens.Collection(sys.argv[1])
for query in numpy.load(sys.argv[2]): collection.search(vector=query)
"""


def source_vectors():
    """Yield the vectors as the source has them, so that the truth owes nothing to the collection."""
    for path in sorted(generate.coco_source(SIZE).glob("img_emb/*.npy")):
        yield np.load(path).astype(np.float32)


def text_queries():
    """Captions of COCO's test split. Those of its validation split chose the compact form."""

    def encode():
        texts = [row["captions"][0] for row in rows("coco", "test")][: 2 * QUERIES]
        return {"queries": np.concatenate([default_encoder().encode_texts([text]) for text in texts])}

    return cached_arrays("coco-test-queries", encode, WORK)["queries"]


def hnsw():
    def build(folder):
        graph = faiss.IndexHNSWFlat(768, 16, faiss.METRIC_INNER_PRODUCT)
        for vectors in source_vectors():
            graph.add(vectors)
        faiss.write_index(graph, str(folder / "index"))

    return faiss.read_index(str(built_once(WORK / "hnsw", build) / "index"))


def evict(collection):
    """Drop the cached rows and the database from memory. The sign codes stay, since every search scans them."""
    collection._engine.searchers.snapshot().images.vectors._file.content.madvise(mmap.MADV_DONTNEED)
    for path in [*collection.path.glob("cache/*/items/vectors.*"), collection.path / "collection.sqlite"]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)


def read_into_memory(collection):
    for path in [*collection.path.glob("cache/*/items/vectors.*"), collection.path / "collection.sqlite"]:
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


def timed(search, queries, before=lambda: None):
    """Return the median and the mean seconds, and the results."""
    times, found = [], []
    for query in queries:
        before()
        times.append(seconds(lambda: found.append(search(query))))
    return statistics.median(times), statistics.mean(times), found


def main():
    collection, queries = generate.coco_collection(SIZE), text_queries()
    graph = hnsw()
    flat = faiss.downcast_index(graph.storage)
    vectors = faiss.rev_swig_ptr(flat.get_xb(), SIZE * 768).reshape(SIZE, 768)
    truths = np.argpartition(-(queries @ vectors.T), 10)[:, :10]
    rabitq = faiss.IndexRaBitQFastScan(768, faiss.METRIC_INNER_PRODUCT)
    rabitq.train(vectors[:50_000])
    rabitq.add(vectors)

    def ours(query):
        return [int(Path(hit.id).stem) for hit in collection.search(vector=query)]

    def rescored(query):
        found = rabitq.search(query[None], 1500)[1][0]
        return found[np.argsort(-np.vecdot(vectors[found], query))[:10]]

    def in_graph(effort):
        return lambda query: graph.search(query[None], 10, params=faiss.SearchParametersHNSW(efSearch=effort))[1][0]

    first, second = slice(QUERIES), slice(QUERIES, None)
    read_into_memory(collection)
    ours(vectors[0])
    results = {
        "`search(vector=)`, new queries": (first, timed(ours, queries[first])),
        "The same queries again": (first, timed(ours, queries[first])),
        "FAISS `IndexFlatIP`": (slice(30), timed(lambda query: flat.search(query[None], 10)[1][0], queries[:30])),
        "New queries, cold": (second, timed(ours, queries[second], lambda: evict(collection))),
        "The same again, cold": (second, timed(ours, queries[second], lambda: evict(collection))),
        "FAISS RaBitQ fast scan, 1,500 rescored": (first, timed(rescored, queries[first])),
        **{f"FAISS HNSW, M 16, ef {ef:,}": (first, timed(in_graph(ef), queries[first])) for ef in (512, 4096)},
    }
    slowest = results["FAISS `IndexFlatIP`"][1][1]
    lines = []
    for name, (asked, (median, mean, found)) in results.items():
        recall = np.mean([np.isin(own, truth).mean() for own, truth in zip(found, truths[asked], strict=True)])
        lines.append(
            [name, f"{1000 * median:.1f} ms", f"{1000 * mean:.1f} ms", f"{slowest / mean:.1f}x", float(recall)]
        )
    table(f"Top 10 of {SIZE:,} × 768 generated vectors", ["", "Median", "Mean", "Against flat", "Recall@10"], lines)

    np.save(WORK / "queries.npy", queries)
    private = run(sys.executable, "-c", SEARCH, collection.path, WORK / "queries.npy")[2]
    cached = sum(path.stat().st_size for path in (collection.path / "cache").rglob("*") if path.is_file())
    sizes = [
        f"{cached / SIZE:,.0f} bytes",
        f"{private:.0f} MB",
        f"{(WORK / 'hnsw/index').stat().st_size / 1e6:,.0f} MB",
    ]
    table("Sizes", ["Cache for an item", "Private memory", "HNSW"], [sizes])
