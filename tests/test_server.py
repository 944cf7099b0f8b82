import base64
import io
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis.errors import Unsatisfiable
from PIL import Image
from PIL.ExifTags import IFD
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.control import SkipTest
from schemathesis.specs.openapi.checks import response_schema_conformance

from crosslens import Collection
from crosslens.errors import QueryError, SourceError
from crosslens.search.batching import Batcher
from crosslens.server import guard, jobs
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from tests.conftest import sql
from tests.fakes import paint, picture

FAKE_COMMAND = [jobs.COMMAND[0], "-m", "tests.fakes"]


@pytest.fixture
def served(collection, photos):
    (photos / "metadata.csv").write_text("file_name,title,tags,cost,size\nr.png,Tomato,Scarlett,SECRET-99,3\n")
    collection.index(photos)

    def client(**policy):
        return TestClient(create_app(collection, Policy(**policy)), base_url="http://localhost")

    return client


def encoded(*colours):
    picture(*colours, seed=5).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def first(response):
    return response.raise_for_status().json()["hits"][0]["id"]


def click(query_id, item, **more):
    return {"action_name": "click", "query_id": query_id, "event_attributes": {"object": {"object_id": item}}, **more}


def test_search_answers_as_the_command_does(served, cli):
    client = served()
    assert client.get("/api/search?q=green&k=2").json()["hits"] == cli("search", "green", "-k", 2, "--json")["hits"]
    assert first(client.post("/api/search", json={"image": encoded("blue")})) == "b.png"
    assert first(client.post("/api/search", json={"vector": np.eye(64)[1].tolist()})) == "g.png"
    assert first(client.get("/api/search?like=g.png&where=size=3")) == "r.png"
    assert 'route="/api/search",status="200"} 4' in client.get("/metrics").text


def test_items_are_added_changed_labelled_and_deleted(served, collection):
    client = served()
    added = client.post("/api/items", json={"image": encoded("yellow"), "id": "sku-1", "captions": ["A lemon"]}).json()
    assert first(client.get("/api/search?q=lemon")) == "sku-1"
    assert client.post("/api/items", json={"image": encoded("white"), "id": "sku-1"}).status_code == 400
    assert client.post("/api/items", json={"image": "bm90IGFuIGltYWdl"}).status_code == 400
    assert client.post("/api/items", json={"path": "/etc/passwd"}).status_code == 422
    url = f"/api/items/{added['key']}"
    assert (
        client.patch(url, json={"fields": {"price": 3}}).json().items()
        >= {"captions": ["A lemon"], "fields": {"price": 3}}.items()
    )
    client.post("/api/labels", json={"ids": ["sku-1"], "add": ["=1+1"]}).raise_for_status()
    assert client.get("/api/labels.csv").text.splitlines()[1].endswith(",sku-1,'=1+1")
    assert client.get(f"{url}/original").content == base64.b64decode(encoded("yellow"))
    assert [client.delete(url).status_code, client.get(url).status_code] == [204, 404]
    assert list((collection.path / "uploads").iterdir()) == []


def test_thumbnails_carry_no_gps_and_links_are_not_followed(served, collection, photos, tmp_path):
    exif = Image.Exif()
    exif.get_ifd(IFD.GPSInfo)[2] = (52.0, 31.0, 0.0)
    collection.index(paint(photos / "gps.jpg", "white", exif=exif, comment=b"Berlin").parent)
    client, url = served(), f"/api/items/{collection.item('gps.jpg').key}"
    assert Image.open(io.BytesIO(client.get(f"{url}/original").content)).getexif().get_ifd(IFD.GPSInfo)
    preview = client.get(f"{url}/thumbnail").content
    assert not Image.open(io.BytesIO(preview)).getexif() and b"Berlin" not in preview
    (photos / "gps.jpg").unlink()
    (photos / "gps.jpg").symlink_to(photos / "metadata.csv")
    assert client.get(f"{url}/original").status_code == 404


def test_a_click_is_stored_once_with_what_was_shown(served, collection):
    client = served()
    answer = client.get("/api/search?q=Green&k=2").json()
    for _ in range(2):
        client.post("/api/events", json=click(answer["query_id"], answer["hits"][1]["id"])).raise_for_status()
    rows = sql(collection, "SELECT query, item, position, clicks FROM clicks JOIN searches ON key = search ORDER BY 3")
    assert rows == [("green", hit["key"], place + 1, place) for place, hit in enumerate(answer["hits"])]
    assert client.post("/api/events", json=click("forgotten", "r.png")).status_code == 404
    assert client.post("/api/events", json=click("forgotten", "r.png", user_query="red")).status_code == 204


def test_clip_retrieval_clients(served):
    client = served()
    body = json.dumps({"text": "red", "image": None, "image_url": None, "num_images": 2, "use_mclip": False})
    best, _ = client.post("/knn-service", content=body).json()
    assert (type(best["id"]), best["caption"], best["similarity"] > 0.9) == (int, "Tomato", True)
    assert client.post("/metadata", content=f'{{"ids": [{best["id"]}]}}').json()[0]["metadata"]["url"] == best["url"]
    assert client.get("/indices-list").json() == ["crosslens"]
    assert "fetches nothing" in client.post("/knn-service", json={"image_url": "http://localhost/a.png"}).text


@pytest.mark.parametrize(
    ("method", "path", "options", "status"),
    [
        ("GET", "/api/items", {"headers": {"host": "other.example"}}, 421),
        ("GET", "/api/items/1/thumbnail", {"headers": {"sec-fetch-site": "cross-site"}}, 403),
        ("GET", "/", {"headers": {"sec-fetch-site": "cross-site"}}, 200),
        ("POST", "/knn-service", {"content": '{"text": "red"}', "headers": {"origin": "http://localhost:1"}}, 403),
        ("POST", "/api/labels", {"content": '{"ids": []}'}, 415),
        ("POST", "/api/labels", {"content": '{"ids": []}', "headers": {"content-type": "text/plain"}}, 415),
        ("POST", "/api/search", {"json": {}, "headers": {"content-length": "48000001"}}, 413),
        ("POST", "/api/search", {"content": '{"q": "\\ud800"}', "headers": {"content-type": "application/json"}}, 422),
        ("GET", "/api/search?q=x&k=501", {}, 422),
        ("GET", "/api/search?q=" + "x" * 2001, {}, 422),
        ("GET", "/static/%2e%2e/app.py", {}, 404),
    ],
)
def test_refusals(served, method, path, options, status):
    response = served().request(method, path, **options)
    assert response.status_code == status
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_a_full_queue_refuses_quickly(served, monkeypatch):
    monkeypatch.setattr(guard, "MAX_IN_FLIGHT", 0)
    assert served().get("/api/search?q=x").status_code == 429


def test_other_addresses_need_a_token(served):
    with pytest.raises(QueryError, match="token"):
        Policy(host="0.0.0.0")
    client = served(host="0.0.0.0", token="right")
    assert [client.get(path).status_code for path in ("/healthz", "/api/items", "/?token=wrong", "/metrics")] == [
        200,
        401,
        401,
        401,
    ]
    assert client.get("/api/items", headers={"authorization": "Bearer right"}).status_code == 200
    assert client.get("/?token=right").url.query == b""
    assert client.get("/api/items").status_code == 200


def test_a_public_server_gives_away_only_what_is_listed(served):
    client = served(host="0.0.0.0", public=True, shown=["size"])
    answer = client.get("/api/search?q=red&explain=true&where=size=3").json()
    (hit,) = answer["hits"]
    assert hit["fields"] == {"size": 3}
    assert (
        client.get(f"/api/items/{hit['key']}/thumbnail").status_code
        == client.get(f"/api/search?like={hit['id']}").status_code
        == 200
    )
    probes = [
        client.get(path)
        for path in ("/api/items", "/api/search?q=red", "/api/search?q=x&where=nothing=1", "/api/search?q=x&model=a")
    ]
    probes.append(client.post("/knn-service", json={"text": "red"}))
    assert not any(
        secret in probe.text
        for probe in probes
        for secret in ("Tomato", "Scarlett", "SECRET", "cost", ".png", "photos")
    )
    for text in ("SECRET-99", "Scarlett", "Tomato"):
        assert all(found["weak"] for found in client.get(f"/api/search?q={text}").json()["hits"])
    assert [
        client.get(f"/api/{path}").status_code
        for path in ("items?where=cost=SECRET-99", "items?where=id=r.png", "search?q=x&target=texts")
    ] == [400] * 3
    assert {
        client.get(path).status_code
        for path in ("/api/items/1/original", "/api/status", "/metrics", "/api/models", "/api/labels.csv")
    } == {404}
    assert client.delete("/api/items/1").status_code == 405
    assert client.post("/api/events", json=click(answer["query_id"], hit["id"])).status_code == 404
    client = served(public=True, public_clicks=True)
    query_id = client.get("/api/search?q=red").json()["query_id"]
    assert [
        client.post("/api/events", json=click(id_, hit["id"], user_query="x")).status_code
        for id_ in (query_id, "made up")
    ] == [204, 404]


def test_a_job_indexes_behind_the_server(collection, photos, monkeypatch):
    monkeypatch.setattr(jobs, "COMMAND", FAKE_COMMAND)
    client = TestClient(create_app(collection), base_url="http://localhost")
    assert client.get("/api/search?q=red").json()["hits"] == []
    indexing = client.app.state.site.jobs.start("index", [str(photos)])
    while indexing.state == "running":
        time.sleep(0.05)
    assert client.get("/api/jobs").json()[0]["result"]["added"] == 3
    assert first(client.get("/api/search?q=red")) == "r.png"
    Collection().label(["g.png"], add=["elsewhere"])
    assert first(client.get("/api/search?q=red&where=label=elsewhere")) == "g.png"


def test_concurrent_queries_share_passes_through_the_encoder():
    sizes = []

    def encode(texts):
        sizes.append(len(texts))
        time.sleep(0.02)
        return np.array([[float(text)] for text in texts])

    with ThreadPoolExecutor(16) as pool:
        assert [vector[0] for vector in pool.map(Batcher(encode), map(str, range(64)))] == list(range(64))
    assert sum(sizes) == 64
    assert len(sizes) < 32


def test_no_input_gives_a_server_error(served):
    headers = {"authorization": "Bearer t"}
    schema = schemathesis.openapi.from_asgi(
        "/openapi.json", served(token="t", other_hosts=["testserver"]).app, headers=headers
    )
    operations = [
        found.ok() for found in schema.exclude(path_regex="^/api/jobs/(train|reencode|copy)").get_all_operations()
    ]
    assert len(operations) > 20
    statuses = []
    for operation, mode in itertools.product(
        sorted(operations, key=lambda one: one.method == "delete"), GenerationMode
    ):
        statuses.clear()

        @given(operation.as_strategy(generation_mode=mode))
        @settings(max_examples=15, suppress_health_check=list(HealthCheck))
        def fuzz(case):
            response = case.call(headers=headers)
            statuses.append(response.status_code)
            case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

        with suppress(Unsatisfiable, SkipTest):  # an operation with no input has no invalid one
            fuzz()
        assert statuses or mode is GenerationMode.NEGATIVE
        assert not {401, 421} & set(statuses)


def test_labels_and_marks_are_the_owners_and_only_pins_reach_the_public(served):
    owner, public = served(), served(public=True, shown=["id", "captions", "keywords"])

    def found(client, text):
        return client.get("/api/search", params={"q": text}).json()

    before = found(public, "Berta")["hits"]
    owner.post("/api/labels", json={"ids": ["b.png"], "add": ["Berta"]}).raise_for_status()
    assert (found(owner, "Berta")["hits"][0]["id"], found(owner, "Berta")["concepts"]) == ("b.png", ["Berta"])
    assert (found(public, "Berta")["hits"], found(public, "Berta")["concepts"]) == (before, [])
    assert len(owner.get("/api/labels/to-confirm?name=berta").json()) == 2
    owner.post("/api/marks", json={"query": "red", "right": ["g.png"], "wrong": ["r.png"]}).raise_for_status()
    assert [hit["id"] for hit in found(public, "red")["hits"]] == ["g.png", "b.png"]
    assert {public.get("/api/marks").status_code, public.post("/api/marks", json={}).status_code} <= {404, 405}
    owner.delete("/api/marks?query=red&id=g.png").raise_for_status()
    assert [mark["id"] for mark in owner.get("/api/marks").json()] == ["r.png"]


def test_a_public_server_offers_only_its_source(served, collection, photos, tmp_path):
    pinned = served(public=True, shown=["id", "captions", "keywords"])
    paint(tmp_path / "private" / "Photos" / "secret.png", "yellow").with_suffix(".txt").write_text("secret words")
    collection.index(tmp_path / "private" / "Photos")
    key = collection.item("secret.png").key
    with pytest.raises(SourceError, match="The sources: photos, Photos"):
        served(public=True)
    named = [served(public=True, source=source, shown=["id", "captions"]) for source in (str(photos), "photos")]
    for client in (pinned, *named):
        assert [item["id"] for item in client.get("/api/items").json()] == ["g.png", "b.png", "r.png"]
        answers = [
            client.get("/api/search?q=secret+yellow"),
            client.get("/api/search?q=words&target=texts"),
            client.post("/api/search", json={"image": encoded("yellow")}),
            client.post("/knn-service", json={"text": "yellow"}),
            client.post("/metadata", json={"ids": [key]}),
        ]
        assert not any("secret" in answer.raise_for_status().text for answer in answers)
        for path in (f"items/{key}", f"items/{key}/thumbnail", "thumbnail?id=secret.png", "search?like=secret.png"):
            assert client.get(f"/api/{path}").status_code == 404
    waiting = served(public=True, source=str(paint(tmp_path / "later" / "new.png", "white").parent))
    assert waiting.get("/api/items").json() == []
    collection.index(tmp_path / "later")
    assert len(waiting.get("/api/items").json()) == 1


def test_a_public_server_shows_nothing_that_another_source_says_of_its_items(collection, feed, photos):
    feed("id,image,title,price", "1,r.png,Shirt,10", "2,g.png,Hat,20")
    policy = Policy(public=True, source=str(photos / "feed.csv"), shown=["id", "captions", "price"])
    client = TestClient(create_app(collection, policy), base_url="http://localhost")
    preview = client.get("/api/thumbnail?id=1").content
    for image in ("r.png", "b.png"):
        feed("id,image,title,price", f"1,{image},Secret note,4", file="wholesale.csv", name="private")
    assert (collection.item("1").fields, collection.item("1").path) == ({"price": 4}, str(photos / "b.png"))
    for path in ("items", "items/1", "search?q=shirt", "search?q=secret&target=texts"):
        text = client.get(f"/api/{path}").text
        assert ('"price": 10' in text, '"price": 4' in text, "Secret" in text) == (True, False, False)
    found = [
        [item["id"] for item in client.get(f"/api/items?where={where}").json()]
        for where in ("price<5", "price=10", "price!=10")
    ]
    assert (found, client.get("/api/thumbnail?id=1").content) == ([[], ["1"], ["2"]], preview)
    feed("id,image,title,price", "1,r.png,Shirt,11", "2,g.png,Hat,20", file="next.csv", name="feed.csv")
    restarted = TestClient(create_app(collection, policy), base_url="http://localhost")
    assert [one.get("/api/items/1").json()["fields"] for one in (client, restarted)] == [{"price": 11}] * 2
