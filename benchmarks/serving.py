"""The HTTP API under load, on loopback. `python -m benchmarks.serving PORT` is the plain server that it races."""

import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import psutil

from benchmarks import generate, peers
from benchmarks.data import DATA, WORK, default_encoder, fresh, rows, transformers_folder
from benchmarks.measure import CROSSLENS, seconds, side_by_side, table
from benchmarks.postgres_server import free_port
from crosslens import Collection

SOAK_SECONDS = int(os.environ.get("CROSSLENS_SOAK_SECONDS", 600))
CAPTIONS = [text for row in rows("flickr8k") for text in row["captions"]] if DATA.is_dir() else []
TEXTS = (f"{text} {lap or ''}" for lap in itertools.count() for text in dict.fromkeys(CAPTIONS))


def plain_server(port):
    import faiss
    import fastapi
    import uvicorn

    app, index, encode = (
        fastapi.FastAPI(),
        faiss.IndexFlatIP(768),
        peers.transformers_text_encoder(transformers_folder()),
    )
    index.add(np.load(WORK / "peer.npy"))
    app.get("/api/search")(lambda q: {"hits": index.search(encode(q), 10)[1][0].tolist()})
    uvicorn.run(app, host="127.0.0.1", port=port, log_level="error")


@contextmanager
def serving(*command):
    """Start a server on a free port, and end it and its children with `kill -9`."""
    port = free_port()
    server = psutil.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
    try:
        for _ in range(600):
            try:
                client.get("/healthz")
                break
            except httpx.ConnectError:
                time.sleep(0.1)
        for _ in range(10):
            search(client, next(TEXTS))
        yield client, server
    finally:
        for process in (*server.children(), server):
            process.kill()
        server.wait()


def search(client, text):
    return client.get("/api/search", params={"q": text}).raise_for_status().json()


def rate(client, count):
    texts = list(itertools.islice(TEXTS, count))
    with ThreadPoolExecutor(16) as pool:
        return count / seconds(lambda: list(pool.map(lambda text: search(client, text), texts)))


def p95(client):
    return np.quantile([seconds(lambda: search(client, next(TEXTS))) for _ in range(250)], 0.95)


def soak():
    """Search and click while a folder is indexed and models are switched, then kill the server."""
    collection = Collection(fresh("soak"))
    collection.index(WORK / "generated-10000" / "vectors", encoder=default_encoder().spec.name)
    for name in ("dog", "beach"):
        collection.label([hit.id for hit in collection.search(name, k=40)], add=[name])
    names, acknowledged, memory = itertools.cycle([collection.train("blend").name, "zero-shot"]), 0, []
    with serving(*CROSSLENS, "serve", DATA / "coco/images", "-c", collection.path, "--port") as (client, server):
        start = time.monotonic()
        while (passed := time.monotonic() - start) < SOAK_SECONDS:
            answer = search(client, next(TEXTS))
            click = {
                "action_name": "click",
                "query_id": answer["query_id"],
                "event_attributes": {"object": {"object_id": answer["hits"][2]["id"]}},
            }
            client.post("/api/events", json=click).raise_for_status()
            acknowledged += 1
            time.sleep(0.03)
            if passed > len(memory) * SOAK_SECONDS / 10:
                client.put("/api/models/active", json={"name": next(names)}).raise_for_status()
                memory.append(round((server.memory_info().rss - server.memory_info().shared) / 1e6))
    yield f"{SOAK_SECONDS} s", f"{acknowledged:,}", f"{collection.status().clicks:,}", json.dumps(memory)


def main():
    large = generate.large_collection(100_000, captions=True)
    np.save(WORK / "peer.npy", large._engine.searchers.snapshot().images.vectors[:])
    encoding = side_by_side({"": lambda text: default_encoder().encode_texts([text])}, CAPTIONS[:61])[""]
    ours = (*CROSSLENS, "serve", "-c", large.path)
    with serving(*ours, "--port") as (client, server):
        fast, alone, our_memory = rate(client, 600), p95(client), server.memory_info().rss
    with serving(sys.executable, "-m", "benchmarks.serving") as (client, server):
        slow, their_memory = rate(client, 128), server.memory_info().rss
    with serving(*ours, DATA / "coco/images", "--port") as (client, _):
        while not any(job["stage"] == "Indexing images" for job in client.get("/api/jobs").json()):
            time.sleep(0.1)
        busy = np.quantile([time.sleep(0.04) or seconds(lambda: search(client, next(TEXTS))) for _ in range(250)], 0.95)
    large.remove(DATA / "coco/images")
    lines = [
        [
            f"{fast:.0f}/s, {our_memory / 1e6:.0f} MB",
            f"{slow:.0f}/s, {their_memory / 1e6:.0f} MB",
            f"{fast / slow:.1f}x",
        ]
    ]
    table(
        "16 clients, distinct queries, 100,000 generated items",
        ["crosslens, hybrid", "FastAPI, transformers and FAISS flat", "Ratio"],
        lines,
    )
    lines = [
        [name, f"{1000 * took:.0f} ms", f"{took / encoding:.1f}x"]
        for name, took in (("Idle", alone), ("Indexing", busy))
    ]
    table("One client", ["Server", "p95", "Against encoding"], lines)
    table(
        "Soak, ended by `kill -9`",
        ["Length", "Clicks acknowledged", "Clicks stored", "Private MB at each tenth"],
        soak(),
    )


if __name__ == "__main__":
    plain_server(int(sys.argv[1]))
