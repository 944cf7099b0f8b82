"""A public server: what it hides, its events, and live comparisons."""

import json
import socket
import time
from contextlib import ExitStack

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.generate import write_shard
from crosslens import Collection, CrosslensError
from crosslens.evaluation.sequential import share_interval
from crosslens.search.interleaving import team_draft
from crosslens.server import bodies
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from tests.conftest import sql, start
from tests.fakes import WIDTH
from tests.worlds import click_log, labelled_folder

ROWS = (
    "id,image,title,brand,sku,supplier,stock,category",
    "hat-1,r.png,Wool hat,Acme,WH-10001,Zebulon,3,Hats",
    "hat-2,g.png,Straw hat,Bolt,SH-20002,Zebulon,1,Hats",
    "gone,b.png,Quokka hat,Quince,QH-30003,Xylo,0,Rarities",
)
SHOWN = ["captions", "id", "brand", "sku", "category"]


def client_of(address="testclient", **policy):
    app = create_app(Collection(), Policy(**policy))
    return TestClient(app, base_url="http://localhost", client=(address, 1))


@pytest.fixture
def public(feed):
    feed(*ROWS)
    defaults = {"public": True, "source": "feed.csv", "shown": SHOWN, "where": ["stock>0"], "public_clicks": True}
    return lambda *address, **policy: client_of(*address, **defaults | policy)


def search(client, text, **options):
    return client.get("/api/search", params={"q": text, **options}).raise_for_status().json()


def completions(client, text):
    return [one["text"] for one in client.get("/api/complete", params={"q": text}).json()["completions"]]


def act(client, query_id, item, action="click"):
    event = {"action_name": action, "query_id": query_id, "event_attributes": {"object": {"object_id": item}}}
    return client.post("/api/events", json=event).status_code


def test_what_is_shown_is_searched(public):
    client = public()
    for text in ("hat-2", "SH-20002", "sh-200", "bolt", "straw", "stra"):
        answer = search(client, text)
        assert (answer["hits"][0]["id"], answer["total"]) == ("hat-2", 1)
    answer = search(client, "", where="category=hats", facet=["brand", "category"])
    assert (answer["total"], answer["facets"]["category"]) == (2, [{"value": "Hats", "count": 2}])
    assert search(public(shown=["supplier"]), "zebulon")["total"] == 2
    assert completions(client, "ac") == ["Acme"]


def test_nothing_hidden_changes_any_answer(public, feed):
    def answers(client):
        texts = ("hat", "zebulon", "zebulom", "quokka", "quok", "QH-30003", "gone", "hat quince", "rarities", "private")
        found = [search(client, text, facet=["brand", "category"], mode="keyword") | {"query_id": 0} for text in texts]
        for answer in found:
            answer["hits"] = {(hit["id"], hit["weak"]) for hit in answer["hits"]}
        totals = [search(client, text)["total"] for text in texts]
        return found, totals, [completions(client, text[:3]) for text in texts], client.get("/api/items").json()

    feed("id,image,title,brand", "hat-1,r.png,Private note,Quince", file="notes.csv", name="notes")
    client = public()
    with_secrets = answers(client)
    for path in ("items/3", "items/3/thumbnail", "thumbnail?id=gone", "search?like=gone", "report", "events.jsonl"):
        assert client.get(f"/api/{path}").status_code == 404
    assert [client.get(f"/api/search?{one}").status_code for one in ("where=stock=0", "facet=stock")] == [400, 400]
    assert search(public(shown=["stock"]), "", facet="stock")["facets"]["stock"] == [
        {"value": 1, "count": 1},
        {"value": 3, "count": 1},
    ]
    Collection().remove("notes")
    feed(*(row.replace("Zebulon", "Other") for row in ROWS[:3]))
    for before, after in zip(with_secrets, answers(public()), strict=True):
        assert before == after


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"shown": ["brandt"]}, "'brandt', which no item has. Did you mean brand"),
        ({"where": ["stok>0"]}, "Did you mean stock"),
        ({"origins": ["shop.example"]}, "not an origin"),
        ({"public": False}, "--show goes with --public"),
    ],
)
def test_wrong_options_are_refused_by_name(public, policy, message):
    with pytest.raises(CrosslensError, match=message):
        public(**policy)


def test_the_shops_origin_is_allowed_and_the_token_guards_only_metrics(public):
    client = public(origins=["https://Shop.example:443/"], token="secret")

    def asked_from(origin, path="/api/search?q=hat"):
        return client.get(path, headers={"sec-fetch-site": "cross-site"} | ({"origin": origin} if origin else {}))

    assert asked_from("https://shop.example").headers["access-control-allow-origin"] == "https://shop.example"
    assert asked_from(None, "/api/items/1/thumbnail").headers["cross-origin-resource-policy"] == "cross-origin"
    assert (asked_from("https://other.example").status_code, client.get("/metrics").status_code) == (403, 401)
    assert 'status="403"} 1' in client.get("/metrics", headers={"authorization": "bearer secret"}).text


def test_a_proxy_needs_a_token_and_may_change_the_address(public):
    assert client_of().get("/api/items", headers={"x-forwarded-for": "192.0.2.1"}).status_code == 403
    client = client_of(token="t", other_hosts=["shop.example"])
    headers = {"authorization": "Bearer t", "host": "shop.example", "origin": "https://shop.example:8443"}
    headers |= {"x-forwarded-proto": "https", "x-forwarded-host": "shop.example:8443", "x-forwarded-prefix": "/find/"}
    first, second = client.post(
        "/knn-service", json={"text": "red", "num_images": 1, "num_result_ids": 2}, headers=headers
    ).json()
    assert first["url"].startswith("https://shop.example:8443/find/api/items/1/")
    assert second.keys() == {"id", "similarity"}


def test_stalled_bodies_hold_nobody_up_and_time_out(public):
    with start("serve", "--public", "--port", 0, "--json") as server, ExitStack() as stack:
        stack.callback(server.terminate)
        url = httpx.URL(json.loads(server.stdout.readline())["url"])
        stalled = [stack.enter_context(socket.create_connection((url.host, url.port), 30)) for _ in range(300)]
        head = "POST /api/search HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9"
        for connection in stalled:
            connection.sendall(f"{head}\r\n\r\n{{".encode())
        began = time.monotonic()
        assert [httpx.get(url.join(path)).status_code for path in ("healthz", "api/search?q=red")] == [200, 200]
        assert stalled[-1].recv(100).startswith(b"HTTP/1.1 408")
        assert time.monotonic() - began > bodies.SILENCE_SECONDS / 2


def test_any_process_takes_an_event_once_and_no_forged_one(public, collection):
    answer = search(public(), "straw hat", k=1, log=False)
    query_id, other = answer["query_id"], public()
    forged = [query_id[:-2] + "AA", query_id[:30] + query_id[30:].swapcase(), "q1.", "mine", "q1.é"]
    forged.append(search(client_of(), "straw hat")["query_id"])
    assert {act(other, one, "hat-2") for one in forged} == {404}
    assert [act(other, query_id, item) for item in ("hat-1", "gone", "nothing")] == [404] * 3
    assert (act(other, query_id, "hat-2", "dislike"), collection.status().clicks) == (400, 0)
    weights = []
    collection.delete("hat-2")
    for action in ("tap", "click", "addToCart", "purchase", "click"):
        assert act(public(), query_id, "hat-2", action) == 204
        weights += [row[-1] for row in collection._engine.store.clicks.tallies(9)]
    assert (weights, collection.status().clicks) == ([1, 1, 3, 5, 5], 1)


def test_the_pages_of_a_search_are_one_search(public, collection):
    client = public()
    first = search(client, "hat", k=1)
    second = search(client, "hat", k=1, cursor=first["next"], query_id=first["query_id"])
    assert act(client, first["query_id"], second["hits"][0]["id"]) == 204
    assert act(client, second["query_id"], first["hits"][0]["id"]) == 204
    assert sql(collection, "SELECT count(DISTINCT search), sum(position), sum(clicks) FROM clicks") == [(1, 3, 2)]


def test_visitors_are_offered_a_past_query_once_five_have_asked(public):
    def ask(client):
        search(client, "the wool hatt")
        client.app.state.site.journal.flush()

    for client in (client_of(), *[public("192.0.2.1")] * 5, *(public(f"192.0.2.{number}") for number in (2, 3, 4))):
        ask(client)
    assert completions(client_of(), "the w")[0] == "the wool hat"
    assert "the wool hat" not in completions(client, "the w")
    ask(public("192.0.2.5"))
    assert completions(client, "the w")[0] == "the wool hat"


def test_events_are_reported_exported_and_expired(public, collection, cli, tmp_path):
    client, copy = public(), collection.copy(tmp_path / "copy")
    for text in ("Hat", "hat", "zeppelin", "straw"):
        answer = search(client, text)
        assert text != "hat" or act(client, answer["query_id"], "hat-1", "purchase") == 204
    search(client, "straw", where="brand=nobody")
    client.app.state.site.journal.flush()
    report = cli("report", "--json")
    assert report["top"][0] == {"query": "hat", "searches": 2, "unmatched": 0, "clicked": 1}
    assert [[line["query"] for line in report[name]] for name in ("no_match", "no_click")] == [["zeppelin"], ["straw"]]
    assert "zeppelin" in cli("report").stdout
    assert cli("events", "export", file := tmp_path / "events.jsonl", "--json")["searches"] == 5
    assert [one.import_clicks(file).new_clicks for one in (collection, copy)] == [0, 1]
    assert list(copy._engine.store.clicks.tallies(9)) == list(collection._engine.store.clicks.tallies(9))
    assert copy.report() == collection.report()
    sql(collection, "UPDATE searches SET time = time - 40 * 86400 WHERE query = 'hat'")
    assert (cli("events", "expire", 30, "--json"), collection.status().clicks) == ({"expired": 2}, 0)
    assert (collection.events.expire(0), sql(collection, "SELECT * FROM past_queries")) == (3, [])


QUERY = {"query_id": "q", "user_query": "hat", "query_response_object_ids": ["hat-1", "hat-2"]}
EVENT = {"action_name": "add_to_cart", "query_id": "q", "event_attributes": {"object": {"object_id": "hat-2"}}}
HITS = [{"_index": "ubi", "_source": one} for one in (QUERY, EVENT, EVENT | {"action_name": "hover"})]
LOGS = {
    "answer.json": json.dumps({"took": 1, "hits": {"hits": HITS}}),
    "dump.jsonl": "\n".join(map(json.dumps, HITS)),
    "bulk.ndjson": "\n".join(f'{{"index": {{}}}}\n{json.dumps(hit["_source"])}' for hit in HITS),
    "table.csv": "query_id,user_query,query_response_hit_ids,action_name,event_attributes.object.object_id\n"
    'q,hat,"hat-1,hat-2",,\nq,,,add_to_cart,hat-2\nq,,,hover,hat-2\n',
}


@pytest.mark.parametrize("name", LOGS)
def test_opensearchs_exports_are_read(public, collection, tmp_path, name):
    (tmp_path / name).write_text(LOGS[name])
    assert "Not used: 1 events have the unknown action 'hover'" in str(collection.import_clicks(tmp_path / name))
    assert list(collection._engine.store.clicks.tallies(9)) == [("hat", 1, 1, 1, 0), ("hat", 2, 2, 1, 3)]


@given(st.permutations(range(24)), st.permutations(range(24)), st.integers(1, 24), st.integers(), st.booleans())
def test_a_draft_is_fair_and_the_same_at_any_depth(first, second, depth, seed, grouped):
    groups = np.arange(24) // 2 if grouped else None
    whole = team_draft(np.array(first), np.array(second), groups, seed)
    assert sorted(whole.keys) == list(range(24))
    assert team_draft(np.array(first[:depth]), np.array(second[:depth]), groups, seed).keys == whole.keys[:depth]
    assert abs(whole.teams[:depth].count(1) - whole.teams[:depth].count(2)) <= 1
    assert team_draft(np.array(first), np.array(first), groups, seed) == (list(first), [0] * 24)


def test_the_interval_holds_when_looked_at_daily():
    def ever_decides(random, share):
        wins = np.cumsum(random.binomial(50, share, 60)).tolist()
        intervals = (share_interval(won, 50 * day - won) for day, won in enumerate(wins, 1))
        return any(not low <= 0.5 <= high for low, high in intervals)

    random = np.random.default_rng(0)
    assert np.mean([ever_decides(random, 0.5) for _ in range(300)]) <= 0.05
    assert np.mean([ever_decides(random, 0.56) for _ in range(50)]) >= 0.95


def test_a_live_comparison_finds_the_better_model(collection, cli, tmp_path):
    collection.index(labelled_folder(tmp_path / "shop"))
    name = collection.train("adapter", clicks=click_log(tmp_path / "clicks.tsv")).name
    assert "comparing zero-shot with" in cli("models", "compare", "zero-shot", name).stdout
    client = client_of(public=True, public_clicks=True, shown=["id", "captions", "keywords"])
    for number in range(60):
        answer = search(client, f"lime style{number % 40}", k=4)
        following = search(client, f"lime style{number % 40}", k=4, cursor=answer["next"], query_id=answer["query_id"])
        assert len({hit["id"] for hit in answer["hits"] + following["hits"]}) == 8
        for hit in answer["hits"]:
            assert "green" not in hit["captions"][0] or act(client, answer["query_id"], hit["id"]) == 204
    assert f"{name} is better" in cli("report").stdout
    collection.models.use(name)
    standing = collection.report().comparison
    assert (standing.running, standing.winner, collection.models.comparison) == (False, name, None)


def test_a_ready_vectors_link_is_its_url_unless_that_is_hidden(collection, tmp_path):
    write_shard(tmp_path / "ready", 0, [{"image_path": "a.jpg", "url": "https://a.example/a.jpg"}], np.eye(1, WIDTH))
    collection.index(tmp_path / "ready", encoder="colours")
    asked = {"text": "red", "num_images": 10_000}
    links = [
        client.post("/knn-service", json=asked).json()[0]["url"] for client in (client_of(), client_of(public=True))
    ]
    assert links == ["https://a.example/a.jpg", "http://localhost/api/items/1/thumbnail?size=large"]


def test_a_folder_with_a_sources_name_is_not_published_in_its_place(collection, feed, cli, photos, monkeypatch):
    feed("id,image", "a,r.png", name="photos")
    monkeypatch.chdir(photos.parent)
    assert "write ./photos" in cli("serve", "photos", "--public", ok=False).output
