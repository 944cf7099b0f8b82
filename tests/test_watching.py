import json
import os
import queue
import shutil
import threading
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crosslens import Collection, NeedsForceError
from crosslens.ingest import watching
from crosslens.sources.trees import LocalTree
from tests.conftest import by_id, ids, start, wait_until
from tests.fakes import paint


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(watching, "QUIET_SECONDS", 0.3)
    monkeypatch.setattr(watching, "POLL_SECONDS", 0.2)


@contextmanager
def watched(collection, source):
    """Yield the queue of outcomes, and the first one."""
    stop, outcomes = threading.Event(), queue.Queue()
    thread = threading.Thread(target=lambda: list(map(outcomes.put, collection.watch(source, stop=stop))))
    thread.start()
    try:
        yield outcomes, outcomes.get(timeout=30)
    finally:
        stop.set()
        thread.join()


def has(collection, *wanted):
    wait_until(lambda: set(by_id(collection)) == set(wanted))


@pytest.mark.parametrize("on_network", [False, True])
def test_changes_are_followed_without_listing_other_folders(collection, tmp_path, monkeypatch, on_network):
    root, listed, children = tmp_path / "photos", [], LocalTree.children
    paint(root / "old" / "a.png", "red")
    paint(root / "new" / "b.png", "green")
    monkeypatch.setattr(watching, "is_on_network", lambda *_, **__: on_network)
    with watched(collection, root) as (outcomes, first):
        assert first.added == 2
        monkeypatch.setattr(LocalTree, "children", lambda tree, folder: listed.append(folder) or children(tree, folder))
        paint(root / "new" / "c.png", "blue")
        assert outcomes.get(timeout=30).added == 1
        assert collection.search("blue")[0].id == "new/c.png"
        collection.label(["new/c.png"], add=["mine"])
        (root / "new" / "c.txt").write_text("the sea")
        wait_until(lambda: collection.item("new/c.png").captions == ["the sea"])
        (root / "new").rename(root / "moved")
        has(collection, "old/a.png", "moved/b.png", "moved/c.png")
        assert collection.item("moved/c.png").labels == ["mine"]
        (root / "moved" / "b.png").unlink()
        has(collection, "old/a.png", "moved/c.png")
    assert str(root / "old") not in listed


def test_a_slow_copy_is_left_until_it_ends(collection, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "QUIET_SECONDS", 1)
    content = paint(tmp_path / "whole.png", "yellow").read_bytes()
    with watched(collection, photos) as (outcomes, _):
        with (photos / "slow.png").open("wb", buffering=0) as file:
            file.write(content[:1])
            paint(photos / "quick.png", "white")
            for position in range(1, len(content)):
                file.write(content[position : position + 1])
                time.sleep(0.02 if outcomes.empty() else 0)
        reports = [outcomes.get(timeout=30) for _ in range(2)]
    assert [(report.added, report.skipped) for report in reports] == [(1, []), (1, [])]


def test_a_mass_removal_is_refused_while_other_folders_go_on(collection, tmp_path):
    root = tmp_path / "photos"
    for seed in range(20):
        paint(root / "most" / f"{seed}.png", "red", seed=seed)
    paint(root / "other" / "a.png", "blue")
    with watched(collection, root) as (outcomes, _):
        (root / "most").rename(tmp_path / "away")
        assert isinstance(outcomes.get(timeout=30), NeedsForceError)
        paint(root / "other" / "b.png", "green")
        assert outcomes.get(timeout=30).added == 1
    assert collection.status().items == 22


def test_an_empty_folder_an_unplugged_drive_and_another_indexer_are_waited_for(collection, tmp_path):
    (root := tmp_path / "photos").mkdir()
    with watched(collection, root) as (_, first):
        assert "no images" in str(first)
        with Collection(collection.path)._engine.store.indexing():
            paint(root / "a.png", "red")
            time.sleep(1)
        has(collection, "a.png")
        root.rename(tmp_path / "unplugged")
        time.sleep(1)
        assert ids(collection.items()) == ["a.png"]
        paint(tmp_path / "unplugged" / "b.png", "blue")
        shutil.copytree(tmp_path / "unplugged", root)
        has(collection, "a.png", "b.png")


def test_a_table_is_followed_when_it_is_replaced(collection, photos):
    (photos / "feed.csv").write_text("id,image,price\n1,r.png,5\n")
    with watched(collection, photos / "feed.csv"):
        (photos / "next").write_text("id,image,price\n1,r.png,7\n")
        (photos / "next").replace(photos / "feed.csv")
        wait_until(lambda: collection.item("1").fields == {"price": 7})


def test_a_collection_within_its_source_wakes_nothing(fake_encoder, photos):
    with watched(Collection(photos / "index"), photos) as (outcomes, _):
        (photos / ".DS_Store").touch()
        time.sleep(1.5)
    assert outcomes.empty()


FOLDERS = st.sampled_from(["", "a", "a/b", "c"])
FILES = st.sampled_from(["1.png", "2.png", "1.txt", "broken.jpg", "metadata.csv", "link.png"])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(["write", "write", "delete", "move"]), FOLDERS, FILES, FOLDERS), max_size=7))
def test_runs_on_parts_leave_nothing_for_a_whole_run(fake_encoder, tmp_path_factory, steps):
    base = tmp_path_factory.mktemp("parts")
    root, collection = base / "photos", Collection(base / "collection")
    paint(root / "always.png", "black")
    _, run = collection._indexing(root)
    run(force=False)
    watcher = watching.Watcher(str(root), collection.path, threading.Event())
    for seed, (action, folder, name, other) in enumerate(steps):
        path, touched = root / folder / name, []
        if action == "write":
            touched = [path, *(parent for parent in path.parents if not parent.exists())]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if name == "link.png":
                path.symlink_to(paint(base / f"outside-{seed}.png", "blue", seed=seed))
            elif name.endswith(".png"):
                paint(path, "red", seed=seed)
            else:
                path.write_text(f"file_name,caption\n1.png,number {seed}\n")
        elif action == "delete" and path.exists():
            path.unlink()
            touched = [path]
        elif (
            action == "move"
            and folder
            and path.parent.exists()
            and not (target := root / f"{other[:1]}{seed}").exists()
        ):
            touched = [path.parent, path.parent.rename(target)]
        if touched:
            run(force=False, changes=watching.Changes(watcher._scope_of(list(map(str, touched)))))
    before = list(collection.items()), sorted(map(repr, collection.status().skipped))
    collection.index(root)
    assert (list(collection.items()), sorted(map(repr, collection.status().skipped))) == before


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_serve_follows_its_source_and_takes_the_watcher_with_it(photos, end):
    with start("serve", photos, "--port=0", "--json") as server:
        try:
            url = json.loads(server.stdout.readline())["url"]

            def states():
                return [job["state"] for job in httpx.get(f"{url}api/jobs", timeout=30).json()]

            wait_until(lambda: states() == ["done"])
            paint(photos / "new.png", "yellow")
            (photos / "notes.pdf").touch()
            wait_until(lambda: states()[1:2] == ["done"])
            assert httpx.get(f"{url}api/search?q=yellow", timeout=30).json()["hits"][0]["id"] == "new.png"
            (watcher,) = psutil.Process(server.pid).children()
        finally:
            getattr(server, end)()
        wait_until(lambda: not watcher.is_running() or watcher.status() == psutil.STATUS_ZOMBIE)
        assert f"{os.path.realpath(photos)}: 3 added" in server.stderr.read()


def test_what_cannot_be_watched_is_refused(cli, photos):
    assert "no bucket" in cli("index", "s3://bucket/photos", "--watch", ok=False).output
    assert "table of changes" in cli("index", photos, "--watch", "--partial", ok=False).output
