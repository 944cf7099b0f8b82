"""Several servers on one PostgreSQL collection, while they and the database come and go."""

import base64
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psutil
import psycopg
import pytest
from fastapi.testclient import TestClient

from crosslens import Collection
from crosslens.errors import LockedError, StoreError, UnavailableError
from crosslens.server import health
from crosslens.server.app import create_app
from tests.conftest import clicked, new_name, postgres_server, sql, start, wait_until
from tests.fakes import paint
from tests.worlds import labelled_folder


@pytest.fixture
def machine(tmp_path):
    """Starts a server that has a cache folder of its own, and returns its client once it is ready."""
    with ExitStack() as stack:

        def serve(url, *arguments, **variables):
            environment = os.environ | {"CROSSLENS_CACHE": str(tmp_path / new_name())} | variables
            process = start("serve", *arguments, "-c", url, "--port", 0, "--json", env=environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            address = json.loads(process.stdout.readline())["url"]
            client = stack.enter_context(httpx.Client(base_url=address, timeout=30, trust_env=False))
            client.process = process
            wait_until(lambda: client.get("/readyz").is_success)
            return client

        yield serve


def search(client, text):
    return client.get("/api/search", params={"q": text}).raise_for_status().json()


def click(client, answer):
    target = {"object": {"object_id": answer["hits"][0]["id"]}}
    event = {"action_name": "click", "query_id": answer["query_id"], "event_attributes": target}
    return client.post("/api/events", json=event)


def test_each_server_sees_the_others_writes_and_jobs(fake_encoder, machine, postgres, new_url, tmp_path):
    url, folder = new_url(), labelled_folder(tmp_path / "photos", 12)
    first, second = machine(url, folder), machine(url)
    wait_until(lambda: [job["state"] for job in second.get("/api/jobs").json()] == ["done"])
    assert second.get("/api/jobs").json()[0]["result"]["added"] == 12
    first.post("/api/labels", json={"ids": ["4.png"], "add": ["Berta"]}).raise_for_status()
    assert search(second, "Berta")["hits"][0]["id"] == "4.png"
    assert click(first, search(second, "Berta")).status_code == 204
    assert first.get("/api/pulse").json() == second.get("/api/pulse").json()

    server = psutil.Process(first.process.pid)
    (watcher,) = server.children()
    assert postgres.password not in str([server.cmdline(), watcher.cmdline()])
    second.delete(f"/api/jobs/{second.get('/api/jobs').json()[0]['id']}").raise_for_status()
    wait_until(lambda: not server.children())

    job = first.post("/api/jobs/train", json={}).json()
    assert second.post("/api/jobs/train", json={}).status_code == 409
    first.process.kill()
    wait_until(lambda: second.get("/api/jobs").json()[-1]["state"] == "failed")
    assert second.get("/api/jobs").json()[-1]["id"] == job["id"]
    second.post("/api/jobs/copy", json={"name": "monday"}).raise_for_status()
    wait_until(lambda: second.get("/api/jobs").json()[-1]["state"] == "done")
    assert clicked(Collection(f"{url}-monday"))["4.png"] == 1


def test_a_failover_loses_no_acknowledged_write(fake_encoder, machine, own_caches, photos):
    with postgres_server() as primary, postgres_server(primary) as standby:
        url = primary.url(name := new_name(), standby)
        (collection := Collection(url)).index(photos)
        with psycopg.connect(primary.url(), autocommit=True) as owner:
            owner.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            owner.execute("SELECT pg_reload_conf()")
        wait_until(lambda: sql(collection, "SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        client = machine(url, photos)
        answer = search(client, "red")
        assert click(client, answer).status_code == 204
        wait_until(lambda: Collection(standby.url(name)).status().clicks == 1)
        assert Collection(standby.url(name)).search("blue")[0].id == "b.png"
        with pytest.raises(StoreError, match="standby"):
            Collection(standby.url(name)).label(["r.png"], add=["refused"])

        acknowledged = 1 + (click(client, search(client, "green")).status_code == 204)
        primary.crash()
        paint(photos / "y.png", "yellow")
        down = [client.get("/readyz"), client.get("/api/search?q=red"), click(client, answer), client.get("/healthz")]
        assert [response.status_code for response in down] == [503, 503, 503, 200]
        assert (down[0].json(), "Cannot connect" in down[1].text) == ({"status": "unavailable"}, True)

        standby.promote()
        assert click(client, search(client, "blue")).status_code == 204
        assert collection.status().clicks == acknowledged + 1 == 3
        wait_until(lambda: search(client, "yellow")["hits"][0]["id"] == "y.png")
        client.process.terminate()
        assert primary.password not in str([*client.process.communicate(), *(response.text for response in down)])


def test_the_first_request_after_a_restart_succeeds_and_a_lost_lock_ends_its_writer(fake_encoder, own_caches, photos):
    with postgres_server() as server:
        (collection := Collection(server.url(new_name()))).index(photos)
        store, rival = collection._engine.store, Collection(collection.address)
        rival.search("red")
        with store.indexing():
            with pytest.raises(LockedError, match=f"being indexed by crosslens {os.getpid()} on"):
                rival.index(photos)
            server.crash()
            server.start()
            assert rival.index(photos).unchanged == 3
            with pytest.raises(UnavailableError):
                store.items.create(1)
        assert collection.search("red")[0].id == "r.png"


def test_there_is_one_trainer_and_a_dead_indexers_lock_is_freed(fake_encoder, new_address, tmp_path):
    address, folder = new_address(), labelled_folder(tmp_path / "photos", 200, captions=False)
    with start("index", folder, "-c", address, env=os.environ | {"FAKE_ENCODER_DELAY": "0.5"}) as indexer:
        wait_until(lambda: Collection(address).status().items)
        indexer.send_signal(signal.SIGSTOP)
        with pytest.raises(LockedError):
            Collection(address).index(folder)
        indexer.kill()
    time.sleep(0.1)  # for the server to see the connection end
    (collection := Collection(address)).index(folder)
    assert collection.status().items == 200
    with collection._engine.store.training(), pytest.raises(LockedError, match="being trained"):
        Collection(address).train()


def test_a_server_drains(fake_encoder, machine, new_url, photos):
    Collection(url := new_url()).index(photos)
    client = machine(url, "--drain", 1, FAKE_ENCODER_DELAY="2")
    client.process.terminate()
    wait_until(lambda: client.get("/readyz").json() == {"status": "draining"})
    assert search(client, "red")["hits"]
    image = base64.b64encode((photos / "b.png").read_bytes()).decode()
    outlasting = client.post("/api/search", json={"image": image})
    assert outlasting.json()["hits"][0]["id"] == "b.png"
    client.process.wait(20)
    assert [line.query for line in Collection(url).report().top] == ["red"]


def test_writes_that_wait_hold_up_no_search(fake_encoder, machine, new_address, photos):
    (collection := Collection(address := new_address())).index(photos)
    client = machine(address)
    answer = search(client, "red")
    with ThreadPoolExecutor(40) as pool:
        with collection._engine.store.transaction():
            clicks = [pool.submit(click, client, answer) for _ in range(40)]
            time.sleep(0.5)
            assert search(client, "blue")["hits"][0]["id"] == "b.png"
            assert not any(one.done() for one in clicks)
        assert {one.result().status_code for one in clicks} == {204}


def test_a_frozen_database_is_reported(fake_encoder, own_caches, photos, monkeypatch):
    monkeypatch.setattr(health, "_PATIENCE", 0.5)
    monkeypatch.setattr(health, "_STALLED_AFTER", 0.5)
    with postgres_server() as server:
        (collection := Collection(server.url(new_name()))).index(photos)
        postmaster = psutil.Process(*sql(collection, "SELECT pg_backend_pid()")[0]).parent()
        with TestClient(create_app(collection), base_url="http://127.0.0.1") as client:
            wait_until(lambda: client.get("/readyz").is_success)
            time.sleep(1)  # for the first catching up
            for process in (frozen := [postmaster, *postmaster.children()]):
                process.suspend()
            try:
                assert client.get("/readyz").json() == {"status": "unavailable"}
                time.sleep(1)
                assert "does not answer" in client.get("/api/search?q=red").text
            finally:
                for process in frozen:
                    process.resume()
            wait_until(lambda: client.get("/api/search?q=red").is_success)
