"""Moving a collection to another space, and copying it."""

import shutil
import threading

import numpy as np
import pytest
from fastapi.testclient import TestClient

from benchmarks.generate import write_shard
from crosslens import Collection
from crosslens.errors import EncoderError, ModelError, NeedsForceError, StoreError
from crosslens.ingest import streaming
from crosslens.server import jobs
from crosslens.server.app import create_app
from tests.conftest import click_on, clicked, ids, sql, wait_until
from tests.fakes import ColourEncoder, paint
from tests.test_server import FAKE_COMMAND
from tests.worlds import labelled_folder


@pytest.fixture
def trained(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "photos", 36))
    collection.label(["1.png"], add=["mine"])
    collection.update("2.png", captions=["my own words"])
    collection.delete("3.png")
    click_on(collection, "4.png")
    collection.train("cca", name="old", settings={"ridge": 1, "components": 4})
    collection.models.use("old")
    return collection


def scores(collection, **options):
    return {hit.id: hit.score for hit in collection.search("green thing", k=99, **options)}


def test_the_owners_work_stays_and_the_vectors_are_the_new_encoders(trained, tmp_path, cli):
    items, splits = list(trained.items()), sql(trained, "SELECT * FROM item_splits")
    assert "need training again, so zero-shot is active: old" in cli("reencode", "--encoder", "other").stdout
    assert (list(trained.items()), clicked(trained), sql(trained, "SELECT * FROM item_splits")) == (
        items,
        {"4.png": 1},
        splits,
    )
    assert (trained.status().encoder.name, sql(trained, "SELECT DISTINCT space FROM vectors")) == ("other", [(2,)])
    assert [path.name for path in trained.path.glob("cache/space-*")] == ["space-2"]
    with pytest.raises(ModelError, match="Train again"):
        trained.models.use("old")
    trained.revert("3.png")
    fresh = Collection(tmp_path / "fresh")
    fresh.index(tmp_path / "photos", encoder="other")
    assert scores(trained, mode="visual") == scores(fresh, mode="visual")
    assert trained.search("my own words", target="texts", mode="visual")[0].score == pytest.approx(1, abs=1e-2)
    (tmp_path / "photos" / "1.png").rename(tmp_path / "photos" / "renamed.png")
    assert (trained.index(tmp_path / "photos").encoded, trained.item("renamed.png").labels) == (0, ["mine"])


def test_models_work_again_after_moving_back(trained):
    before, original = scores(trained), trained.encoder
    trained.reencode(encoder="other")
    assert trained.reencode(encoder=original.name).retrain == []
    assert scores(trained, model="old") == before


def test_searches_and_edits_go_on_and_a_stopped_run_resumes(trained, tmp_path, monkeypatch):
    encode, calls, other = ColourEncoder.encode_pixels, [], Collection()
    before = scores(other)

    def stopping(self, batch):
        calls.append(len(batch))
        if len(calls) == 5:
            wait_until(lambda: sql(trained, "SELECT 1 FROM vectors WHERE space = 2"))
            raise KeyboardInterrupt
        return encode(self, batch)

    monkeypatch.setattr(streaming, "COMMIT_ROWS", 4)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ColourEncoder, "encode_pixels", stopping)
        trained.reencode(encoder="other")
    assert (scores(other), other.status().building.name) == (before, "other")
    ((done,),) = sql(trained, "SELECT count(*) FROM vectors WHERE space = 2 AND kind = 'image'")
    other.add(paint(tmp_path / "new.png", "yellow", "blue").read_bytes(), id="new", captions=["added meanwhile"])
    resumed = Collection()
    resumed.reencode()
    assert resumed._engine.searchers.encoder().images_encoded == 36 - done
    assert (
        ids(other.search("yellow blue", mode="visual", k=1))
        == ids(other.search("added meanwhile", target="texts", k=1))
        == ["new"]
    )


def test_no_search_sees_a_mixture(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "photos", 36), encoder="one")
    reader, seen, ended = Collection(), [], threading.Event()

    def search():
        while not ended.is_set():
            seen.append(sum(not hit.weak for hit in reader.search("green", mode="visual", k=99)))

    (thread := threading.Thread(target=search, daemon=True)).start()
    for name in ("other", "one") * 3:
        collection.reencode(encoder=name)
    alive = thread.is_alive()
    ended.set()
    thread.join()
    assert (alive, set(seen)) == (True, {6})


def test_unplugged_photos_stop_the_switch_unless_it_is_forced(collection, photos, tmp_path):
    collection.index(photos)
    (photos / "r.png").rename(tmp_path / "r.png")
    with pytest.raises(NeedsForceError, match="1 of the images cannot be read"):
        collection.reencode(encoder="other")
    assert collection.search("red")[0].id == "r.png"
    assert collection.reencode(force=True).unread == 1
    assert "r.png" not in ids(collection.search("red", mode="visual"))
    (tmp_path / "r.png").rename(photos / "r.png")
    collection.index(photos)
    assert collection.search("red", mode="visual")[0].id == "r.png"


def test_what_cannot_be_encoded_again_is_refused(collection, tmp_path):
    write_shard(tmp_path / "ready", 0, [{"image_path": "a.jpg"}], np.ones((1, 64)))
    collection.index(tmp_path / "ready", encoder="colours")
    with pytest.raises(EncoderError, match="Say what to move to"):
        collection.reencode()
    with pytest.raises(EncoderError, match="Ready vectors"):
        collection.reencode(preset="fast")


def test_a_copy_of_a_collection_in_use_is_whole_at_any_path(trained, tmp_path, cli):
    content = (tmp_path / "photos" / "5.png").read_bytes()
    key, ended = trained.add(content, id="upload").key, threading.Event()

    def write():
        while not ended.is_set():
            trained.label(["7.png", "8.png"], add=["pair"])
            trained.label(["7.png", "8.png"], remove=["pair"])

    (thread := threading.Thread(target=write, daemon=True)).start()
    assert cli("copy", tmp_path / "back up", "--json")["items"] == 36
    ended.set()
    thread.join()
    expected = scores(trained)
    shutil.rmtree(trained.path)
    copy = Collection(shutil.move(tmp_path / "back up", tmp_path / "elsewhere"))
    assert (scores(copy), copy.models.active, clicked(copy)) == (expected, "old", {"4.png": 1})
    assert len(copy.browse(where="label=pair")) in (0, 2)
    assert (copy.path / copy.original(key)).read_bytes() == content
    assert (copy.path.stat().st_mode & 0o77, sql(copy, "PRAGMA journal_mode")) == (0, [("wal",)])
    with pytest.raises(StoreError, match="exists already"):
        copy.copy(tmp_path / "photos")


def test_the_server_reverts_copies_and_reencodes(collection, photos, monkeypatch):
    monkeypatch.setattr(jobs, "COMMAND", FAKE_COMMAND)
    collection.index(photos)
    client = TestClient(create_app(collection), base_url="http://localhost")
    client.delete(f"/api/items/{collection.item('r.png').key}").raise_for_status()
    assert client.post("/api/revert", json={"id": "r.png"}).json()["id"] == "r.png"
    assert client.post("/api/jobs/copy", json={"name": "../out"}).status_code == 422
    client.post("/api/jobs/copy", json={"name": "monday"}).raise_for_status()
    client.post("/api/jobs/reencode", json={"preset": "fast"}).raise_for_status()
    wait_until(lambda: [job["state"] for job in client.get("/api/jobs").json()] == ["done"] * 2)
    assert Collection(collection.path / "backups" / "monday").status().items == 3
    assert client.get("/api/status").json()["encoder"]["preset"] == "fast"
    assert client.get("/api/search?q=red").json()["hits"][0]["id"] == "r.png"


def test_a_search_writes_nothing_to_the_store(trained):
    trained.train("amc", name="amc", learn_from="captions", settings={"epochs": 1, "size": 4})
    trained.update("5.png", keywords=["never encoded"])
    shutil.rmtree(trained.path / "cache")
    reader = Collection()
    connection = reader._engine.store._backend._connection
    for model in ("zero-shot", "old", "amc"):
        assert reader.search("red thing", where="label=warm", model=model, explain=True)
    assert connection.total_changes == 0
