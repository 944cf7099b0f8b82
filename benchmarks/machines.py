"""A collection in PostgreSQL: beside SQLite, behind two servers, and through faults. All of it is on this machine."""

import itertools
import os
import shutil
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from benchmarks import generate
from benchmarks.data import fresh
from benchmarks.measure import CROSSLENS, run, seconds, table
from benchmarks.postgres_server import PostgresServer, free_port
from benchmarks.serving import SOAK_SECONDS, TEXTS, rate, search
from crosslens import Collection
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.server.query_ids import Signer
from crosslens.store.address import with_secrets

SIZE = 100_000
SETTINGS = {"shared_buffers": "1GB", "max_wal_size": "8GB"}  # as in deploy/compose.yaml
PROXY = Path(__file__).parents[1] / "deploy" / "compose-nginx.conf"


def writing(collections):
    for name, collection in collections.items():
        source, address = generate.coco_source(SIZE), with_secrets(collection.address)
        took, _, private, _ = run(*CROSSLENS, "index", source, "--encoder", DEFAULT_ENCODER, "-c", address)
        yield name, f"{took:.0f} s", f"{SIZE / took:,.0f}/s", f"{private:,.0f} MB"


def searching(collections):
    """The two take turns at each query."""
    texts, vectors = list(itertools.islice(TEXTS, 150)), generate.coco_mixes(1, 150)
    kinds = {
        "A new text": lambda one, n: one.search(texts[n]),
        "A text that is encoded already": lambda one, n: one.search(texts[n]),
        "The same, with a filter and a facet": lambda one, n: one.search(texts[n], where="year>2020", facets="year"),
        "An item as the example": lambda one, n: one.search(like=f"{n}.jpg"),
        "A vector": lambda one, n: one.search(vector=vectors[n]),
    }
    for kind, ask in kinds.items():
        times, identical = {name: [] for name in collections}, 0
        for number in range(len(texts)):
            rankings = []
            for name, collection in collections.items():
                times[name].append(seconds(lambda: rankings.append(ask(collection, number))))
            first, second = ([(hit.id, hit.score) for hit in hits] + [hits.total] for hits in rankings)
            identical += first == second
        local, shared = map(statistics.median, times.values())
        yield (
            kind,
            f"{1000 * local:.1f} ms",
            f"{1000 * shared:.1f} ms",
            f"{shared / local:.2f}x",
            f"{identical}/{len(texts)}",
        )


def client_of(port, prefix=""):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}{prefix}", timeout=120, trust_env=False)


def wait_until_ready(client):
    while True:
        with suppress(httpx.TransportError):
            if client.get("/readyz").is_success:
                return
        time.sleep(0.1)


class Machine:
    """A public server on one core. It spells its database's address in its own way, and so has caches of its own."""

    def __init__(self, stack, url, core):
        self.port, self._stack, self._core = free_port(), stack, core
        self._url, self.client = f"{url}&application_name=machine-{core}", client_of(self.port)
        self.start()

    def start(self):
        """Start with no caches."""
        shutil.rmtree(Collection(self._url).path, ignore_errors=True)
        command = ["taskset", "-c", str(self._core), *CROSSLENS, "serve", "--public", "--public-clicks", "--show=year"]
        environment = os.environ | {"CROSSLENS_COLLECTION": self._url}
        self.process = psutil.Popen([*command, "--port", str(self.port)], env=environment, stderr=subprocess.DEVNULL)
        self._stack.callback(self.kill)
        self.start_up = seconds(lambda: wait_until_ready(self.client))

    def kill(self):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()


@contextmanager
def behind_nginx(machines):
    folder, port = fresh("nginx"), free_port()
    servers = "".join(f"server 127.0.0.1:{machine.port};" for machine in machines)
    site = PROXY.read_text().replace("server first:8765;", servers).replace("server second:8765;", "")
    paths = "".join(f"{one}_temp_path {folder / one};" for one in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f"http {{ access_log off; {paths}\n{site.replace('listen 8080', f'listen 127.0.0.1:{port}')} }}"
    )
    with subprocess.Popen(["nginx", "-e", folder / "log", "-c", folder / "nginx.conf"]) as nginx:
        try:
            wait_until_ready(client := client_of(port, "/search"))
            yield client
        finally:
            nginx.kill()


def scaling(machines):
    rates = {1: [], 2: []}
    for count in (1, 2) * 3:
        with behind_nginx(machines[:count]) as client:
            rates[count].append(rate(client, 64 * count))
    one, two = map(statistics.median, rates.values())
    memory = machines[0].process.memory_info()
    private = f"{(memory.rss - memory.shared) / 1e6:.0f} MB"
    yield f"{one:.1f}/s", f"{two:.1f}/s", f"{two / one:.2f}x", private, f"{machines[1].start_up:.0f} s"


def freshness(collection, machine):
    """Time from a write's return until a search by another server, asked at once, has it."""
    delays = []
    for number in range(20):
        key = collection.update(f"{number}.jpg", fields={"year": 1900 + number}).key
        start = time.perf_counter()
        hits = machine.client.get("/api/search", params={"q": "a photo", "where": f"year={1900 + number}"}).json()[
            "hits"
        ]
        delays.append(time.perf_counter() - start)
        assert [hit["key"] for hit in hits] == [key]
    yield f"{1000 * statistics.median(delays):.0f} ms", f"{1000 * max(delays):.0f} ms"


class Shoppers:
    """Each searches and then clicks. A failure is noted with when its request began and ended."""

    def __init__(self, client):
        self._client, self._lock, self.stop = client, threading.Lock(), threading.Event()
        self.searches, self.acknowledged, self.failures = 0, set(), []

    def shop(self):
        while not self.stop.wait(0.1):
            with self._lock:
                text, start = next(TEXTS), time.monotonic()
                self.searches += 1
            try:
                answer = search(self._client, text)
                target = {"object": {"object_id": answer["hits"][2]["id"]}}
                event = {"action_name": "click", "query_id": answer["query_id"], "event_attributes": target}
                self._client.post("/api/events", json=event).raise_for_status()
                self.acknowledged.add(answer["query_id"])
            except httpx.HTTPError:
                self.failures.append((start, time.monotonic()))


def soak(collection, postgres, machines):
    for name in ("dog", "beach"):
        collection.label([hit.id for hit in collection.search(name, k=40)], add=[name])
    model, outage = collection.train("blend").name, []
    collection.models.use("zero-shot")

    def restart_database():
        outage.append(time.monotonic())
        postgres.crash()
        time.sleep(SOAK_SECONDS / 60)
        postgres.start()
        outage.append(time.monotonic())

    faults = [machines[0].kill, machines[0].start, restart_database, lambda: collection.models.use(model)]
    with behind_nginx(machines) as client, ThreadPoolExecutor(4) as pool:
        shoppers, start = Shoppers(client), time.monotonic()
        running = [pool.submit(shoppers.shop) for _ in range(4)]
        try:
            for number, fault in enumerate([*faults, shoppers.stop.set], 1):
                time.sleep(max(start + number * SOAK_SECONDS / 5 - time.monotonic(), 0))
                fault()
        finally:
            shoppers.stop.set()
    for one in running:
        one.result()
    signer, (source,) = Signer(collection.events.signing_key()), collection.sources()
    searches = collection._engine.store.searches.with_interactions()
    stored = {search.key for search, rows in searches if any(row.clicks for row in rows)}
    lost = {signer.loads(query_id, source.key).key for query_id in shoppers.acknowledged} - stored
    unexcused = sum(end < outage[0] or begin > outage[1] for begin, end in shoppers.failures)
    counts = (shoppers.searches, len(shoppers.acknowledged), len(lost), len(shoppers.failures) - unexcused, unexcused)
    yield f"{SOAK_SECONDS} s", *(f"{count:,}" for count in counts)


def main():
    with PostgresServer(**SETTINGS) as postgres, ExitStack() as stack:
        shared = Collection(url := postgres.url("benchmark"))
        both = {"SQLite": Collection(fresh("machines")), "PostgreSQL": shared}
        table(f"`index` on {SIZE:,} ready vectors", ["Back end", "Whole command", "Items", "Memory"], writing(both))
        table("A warm search", ["Query", *both, "Ratio", "Identical"], searching(both))
        machines = [Machine(stack, url, core) for core in sorted(os.sched_getaffinity(0))[:2]]
        header = ["One server", "Two", "Ratio", "Memory of each", "From no caches to ready"]
        table("16 clients with new texts, through nginx", header, scaling(machines))
        table(
            "A write, until another server has answered with it", ["Median", "Longest"], freshness(shared, machines[1])
        )
        header = ["Length", "Searches", "Clicks acknowledged", "Lost", "Failed in the outage", "Failed otherwise"]
        table("A server killed, PostgreSQL crashed, and a model switched", header, soak(shared, postgres, machines))
