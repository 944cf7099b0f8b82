"""A shop's results page: beside Meilisearch, with a large feed, and with simulated shoppers who compare models."""

import csv
import io
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np
import psutil
import pytrec_eval
from PIL import Image

from benchmarks.data import DATA, WORK, collection, fresh
from benchmarks.measure import CROSSLENS, run, seconds, side_by_side, table
from crosslens import Collection
from crosslens.evaluation.sequential import share_interval
from crosslens.search.interleaving import team_draft
from crosslens.search.query import Query
from crosslens.sources.judgements import read_judgements
from crosslens.sources.queries import read_queries
from tests.web import web_site

SHOP = DATA / "shop"
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def catalogue():
    return list(csv.DictReader((SHOP / "catalogue.csv").open()))


def misspelt(text, random):
    """One word of four letters or more has a letter dropped, doubled, swapped or mistyped, but not its first."""
    words = text.split()
    if not (places := [place for place, word in enumerate(words) if len(word) >= 4 and word.isalpha()]):
        return text
    word = words[place := random.choice(places)]
    at = random.integers(1, len(word) - 1)
    row = next((row for row in KEYBOARD if word[at] in row), word[at] + "e")
    neighbour = row[row.index(word[at]) - 1] if row.index(word[at]) else row[1]
    middles = (word[at + 1], word[at] * 2 + word[at + 1], word[at + 1] + word[at], neighbour + word[at + 1])
    words[place] = word[:at] + middles[random.integers(4)] + word[at + 2 :]
    return " ".join(words)


def unfinished(text, random):
    """The last word is cut off, after three letters or more."""
    *head, last = text.split()
    return " ".join([*head, last[: random.integers(3, max(len(last), 4))]])


@contextmanager
def meilisearch(rows):
    """Yield its search, with its default settings and the same words, and its process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = ["meilisearch", "--no-analytics", "--http-addr", address, "--log-level", "ERROR"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, cwd=fresh("meilisearch"), **quiet) as process:
        try:
            # On a connection that is kept open, its answers wait 40 ms for an acknowledgement.
            options = {"transport": httpx.HTTPTransport(retries=8), "headers": {"connection": "close"}}
            client = httpx.Client(base_url=f"http://{address}", **options)
            client.patch("/indexes/shop/settings", json={"searchableAttributes": ["title", "keywords", "year"]})
            task = client.post("/indexes/shop/documents?primaryKey=id", json=rows).json()["taskUid"]
            while (status := client.get(f"/tasks/{task}").json()["status"]) != "succeeded":
                assert status != "failed"
                time.sleep(0.2)

            def search(text):
                hits = client.get("/indexes/shop/search", params={"q": text, "limit": 10}).json()["hits"]
                return [hit["id"] for hit in hits]

            yield search, process
        finally:
            process.terminate()


def ndcg(search, queries, judgements):
    hits = {name: {id_: -float(rank) for rank, id_ in enumerate(search(text))} for name, text in queries.items()}
    scores = pytrec_eval.RelevanceEvaluator(judgements, {"ndcg_cut.10"}).evaluate(hits)
    return sum(one["ndcg_cut_10"] for one in scores.values()) / len(queries)


def logged_queries(count=300):
    """Return queries of the click log that are not judged, with their clicked items, to choose settings on."""
    judged, clicked = set(read_queries(SHOP / "queries.tsv").values()), {}
    for row in csv.DictReader((SHOP / "clicks.tsv").open(), delimiter="\t"):
        if row["clicked"] == "1" and row["query"] not in judged:
            clicked.setdefault(row["query"], {})[row["id"]] = 1
    return {text: text for text in list(clicked)[:count]}, clicked


def beside_meilisearch(queries=None, judgements=None, models=("zero-shot",)):
    queries = queries or read_queries(SHOP / "queries.tsv")
    judgements = judgements or read_judgements(SHOP / "qrels.txt")
    shop, rows = collection("shop"), []
    with meilisearch(catalogue()) as (peer, process):
        for name, typed in (("As judged", lambda text, _: text), ("Misspelt", misspelt), ("Prefixes", unfinished)):
            random = np.random.default_rng(0)
            texts = {key: typed(text, random) for key, text in queries.items()}
            rows.append([name, theirs := ndcg(peer, texts, judgements)])
            for model in models:
                ours = ndcg(lambda text: [hit.id for hit in shop.search(text, model=model)], texts, judgements)
                rows[-1].append(f"{ours:.3f} ({(1 - ours) / (1 - theirs):.2f} of its error)")
        sample = [f"{text} new" for text in list(queries.values())[:46]]
        times = side_by_side({"Meilisearch": peer, "crosslens": shop.search}, sample)
        memory = process.memory_info().rss / 1e6
    table("Shop, nDCG@10 (simulated queries)", ["Queries", "Meilisearch", *models], rows)
    table(
        "A search", [*times, "Its memory"], [[*(f"{1000 * one:.1f} ms" for one in times.values()), f"{memory:.0f} MB"]]
    )


def write_feed(path, url, size, *, repriced=0.0):
    """A Merchant feed of four sizes for each product, each with its own URL. Titles repeat, to spare the encoder."""
    rows, random = catalogue()[:500], np.random.default_rng(0)
    with path.open("w") as file:
        writer = csv.writer(file, delimiter="\t")
        names = "id title description image_link price availability brand size item_group_id product_type mpn"
        writer.writerow(names.split())
        for number in range(size):
            row, product = rows[number // 4 % len(rows)], number // 4
            body = f"<p>{row['title']}, made to <b>last</b>.</p><ul>{'<li>Easy to care for</li>' * 6}</ul>"
            price = 10 + product % 90 + (random.random() < repriced)
            cells = [f"{url}/{number}.png", f"{price}.00 USD", "in stock", row["title"].split()[0], "SMLX"[number % 4]]
            cells += [f"P{product}", row["keywords"].replace(", ", " > "), f"M-{number * 7919 % 10**7:07}"]
            writer.writerow([f"V{number}", row["title"], body, *cells])


def large_feed(size=100_000):
    """The URLs all give one small picture, from a server on loopback."""
    folder, lines = fresh("feed"), []
    shop, feed = Collection(folder / "collection"), folder / "feed.tsv"
    Image.new("RGB", (32, 32), "red").save(picture := io.BytesIO(), "PNG")
    texts = iter(f"{text} {number}" for number in range(10**6) for text in ("shirt", "watch", "blue shoes"))

    def index(name):
        latencies, done = [], threading.Event()

        def keep_searching():
            while not done.wait(0.5):
                latencies.append(seconds(lambda: shop.search(next(texts))))

        searcher = threading.Thread(target=keep_searching if lines else None)
        searcher.start()
        took, _, memory, output = run(*CROSSLENS, "index", feed, "--allow-private", "--json", "-c", shop.path)
        done.set()
        searcher.join()
        meanwhile = f"{1000 * np.median(latencies):.0f} ms, at most {1000 * max(latencies):.0f}" if latencies else ""
        lines.append([name, json.loads(output)["updated"], f"{took:.1f} s", f"{memory:.0f} MB", meanwhile])

    with web_site() as site:
        site.otherwise = picture.getvalue()
        for name, repriced in (("First run", 0), ("Nothing changed", 0), ("New prices", 0.05)):
            write_feed(feed, site.url, size, repriced=repriced)
            index(name)
            shop.search("warm up")
    table(f"A feed of {size:,} rows", ["Run", "Updated", "Time", "Private memory", "Searches meanwhile"], lines)


def completions():
    queries, rows = list(read_queries(SHOP / "queries.tsv").values()), []
    random = np.random.default_rng(0)
    typed = [text[: random.integers(1, len(text))] for text in queries[::2]]
    for shop in (Collection(collection("shop").path), Collection(WORK / "feed" / "collection")):
        shop.complete("warm up"), shop.search("warm up")
        completing = [seconds(lambda: shop.complete(text)) for text in typed]
        searching = [seconds(lambda: shop.search(text)) for text in queries[1::2]]
        median, slow = 1000 * np.quantile(completing, [0.5, 0.95])
        search = 1000 * np.median(searching)
        rows.append(
            [f"{shop.status().items:,}", f"{median:.1f} ms", f"{slow:.1f} ms", f"{search:.0f} ms", median / search]
        )
    table("Completions of new texts", ["Items", "Median", "95th percentile", "A search", "Ratio"], rows)


def comparing_models(runs=200, days=30, searches_a_day=100):
    """Simulated shoppers look less at lower positions, and click a relevant hit five times as often as another."""
    shop, random = collection("shop"), np.random.default_rng(0)
    searcher, judgements = shop._engine.searchers.get("zero-shot"), read_judgements(SHOP / "qrels.txt")
    queries, keys = read_queries(SHOP / "queries.tsv"), {item.id: item.key for item in shop.items()}
    relevant = [{keys[id_] for id_, grade in judgements[name].items() if grade} for name in queries]
    hybrid, keyword = (
        [searcher.ranking(Query(text=text, mode=mode, k=20)) for text in queries.values()]
        for mode in ("hybrid", "keyword")
    )

    def blurred(query):
        found = hybrid[query]
        return found.keys[np.argsort(-found.scores - random.normal(0, 0.5, len(found.keys)))]

    def winner(first, second):
        wins = [0, 0, 0]
        for day in range(1, days + 1):
            for query in random.integers(len(queries), size=searches_a_day):
                draft = team_draft(first(query)[:10], second(query)[:10], None, int(random.integers(2**62)))
                appeal = np.array([0.5 if key in relevant[query] else 0.1 for key in draft.keys])
                clicked = random.random(len(appeal)) < appeal / np.arange(1, len(appeal) + 1)
                earned = np.bincount(np.array(draft.teams, int)[clicked], minlength=3)
                wins[int(np.sign(earned[2] - earned[1]))] += 1
            low, high = share_interval(wins[1], wins[-1])
            if not low <= 0.5 <= high:
                return 1 + (low > 0.5), day
        return 0, days

    pairs = {
        "Hybrid search against keywords alone": (lambda query: hybrid[query].keys, lambda query: keyword[query].keys),
        "Hybrid search against itself with noise": (lambda query: hybrid[query].keys, blurred),
        "Two equally noisy copies": (blurred, blurred),
    }
    rows = []
    for name, pair in pairs.items():
        winners, lengths = np.transpose([winner(*pair) for _ in range(runs)])
        rows.append([name, *(f"{np.mean(winners == one):.1%}" for one in (1, 2, 0)), f"{np.median(lengths):.0f}"])
    title = f"{runs} simulated comparisons, of {searches_a_day} searches a day, looked at daily for {days} days"
    table(title, ["Models", "The first wins", "The second wins", "No winner", "Median days"], rows)


def main():
    if shutil.which("meilisearch"):
        beside_meilisearch()
    else:
        print("Meilisearch is not on the PATH, so it is not compared.")
    large_feed()
    completions()
    comparing_models()
