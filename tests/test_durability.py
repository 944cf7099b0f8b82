"""Crashes, full disks, damaged caches and other processes."""

import operator
import os
import resource
import shutil
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from crosslens import Collection
from crosslens.errors import StoreError
from crosslens.store import migrations
from tests.conftest import DAMAGES, each_present_file, ids, sql, start, wait_until
from tests.fakes import COLOURS, paint


@pytest.fixture
def many(tmp_path):
    for number in range(160):
        colour = list(COLOURS)[number % 6]
        paint(tmp_path / "many" / f"{number}.png", colour, seed=number).with_suffix(".txt").write_text(
            f"{colour} {number}"
        )
    return tmp_path / "many"


def everything(path):
    collection = Collection(path)
    return list(collection.items()), collection.search("red 12", k=999), collection.search("red", target="texts", k=999)


def wait_for_items(collection, more_than):
    wait_until(lambda: collection.status().items > more_than, 60)


def test_killed_runs_end_as_an_undisturbed_one(collection, many, tmp_path):
    random = np.random.default_rng(0)
    for _ in range(6):
        count = collection.status().items
        with start("index", many, env=os.environ | {"FAKE_ENCODER_DELAY": "0.08"}) as indexer:
            wait_for_items(collection, min(count, 159))
            time.sleep(random.uniform(0, 0.1))
            indexer.kill()
        assert collection.search("red")
    collection.index(many)
    Collection(tmp_path / "calm").index(many)
    assert everything(collection.path) == everything(tmp_path / "calm")


def test_searching_works_during_indexing_and_a_second_indexer_is_told_who_holds_it(collection, many):
    with start("index", many, env=os.environ | {"FAKE_ENCODER_DELAY": "1"}) as indexer:
        wait_for_items(collection, 0)
        assert collection.search("red")[0].captions[0].startswith("red")
        with pytest.raises(StoreError, match=f"process {indexer.pid}"):
            collection.index(many)
        indexer.kill()


@pytest.mark.parametrize("limit", [1_000, 100_000, 700_000])
def test_a_full_disk_gives_one_line_and_loses_nothing(collection, photos, many, limit):
    collection.index(photos)
    full = start("index", many, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    (line,) = full.communicate()[1].splitlines()
    assert full.returncode == 1
    assert "free space" in line
    assert ids(collection.search("red", where="source=photos", k=1)) == ["r.png"]
    collection.index(many)
    assert collection.status().items == 163


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_cache_file_rebuilds(collection, photos, damage):
    (photos / "r.txt").write_text("red tomato")
    collection.index(photos)
    expected = everything(collection.path)
    files = [path for path in (collection.path / "cache").rglob("*") if path.is_file()]
    assert len(files) >= 6
    for path in each_present_file(files):
        time.sleep(0.01)  # past the file system's clock tick
        damage(path)
        assert everything(collection.path) == expected


def test_a_restored_backup_does_not_use_the_newer_cache(collection, photos, tmp_path):
    collection.index(photos)
    sql(collection, "VACUUM INTO ?", str(tmp_path / "backup.sqlite"))
    paint(photos / "new.png", "white")
    collection.index(photos)
    restored = tmp_path / "restored"
    restored.mkdir()
    shutil.copy(tmp_path / "backup.sqlite", restored / "collection.sqlite")
    paint(photos / "new.png", "yellow")
    Collection(restored).index(photos)
    shutil.rmtree(restored / "cache")
    shutil.copytree(collection.path / "cache", restored / "cache")
    assert Collection(restored).search("yellow")[0].weak is False
    assert sql(Collection(restored), "PRAGMA journal_mode") == [("wal",)]


def add_steps(patch, *statements):
    for version, statement in enumerate(statements, migrations.VERSION):
        patch.setitem(migrations.STEPS, version, (operator.methodcaller("execute", statement), version + 1))
        patch.setattr(migrations, "VERSION", version + 1)


def test_migrations_run_in_order_and_a_newer_format_is_refused(fake_encoder, new_address, photos, monkeypatch):
    (collection := Collection(new_address())).index(photos)
    with monkeypatch.context() as patch:
        add_steps(patch, "CREATE TABLE later (x INTEGER)", "INSERT INTO later VALUES (7)")
        assert Collection(collection.address).status().items == 3
        assert sql(collection, "SELECT x FROM later") == [(7,)]
    with pytest.raises(StoreError, match="Upgrade crosslens"):
        Collection(collection.address).status()


def test_a_failed_migration_leaves_the_old_format(fake_encoder, new_address, photos, monkeypatch):
    (collection := Collection(new_address())).index(photos)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        add_steps(patch, "DELETE FROM items", "SELECT * FROM nowhere")
        Collection(collection.address).status()
    assert Collection(collection.address).status().items == 3


def test_a_collection_on_a_network_drive_is_refused(collection, photos, tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint=point, fstype=kind, opts="rw")
        for point, kind in (("/", "ext4"), (str(tmp_path), "nfs4"))
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    with pytest.raises(StoreError, match="network drive"):
        collection.index(photos)


def test_a_collection_is_its_owners_alone(collection, photos):
    def open_to_others():
        paths = [collection.path, *collection.path.glob("collection.sqlite*"), collection.path / "cache"]
        return [path.name for path in paths if path.stat().st_mode & 0o077]

    collection.index(photos)
    assert open_to_others() == []
    for path in (collection.path, *collection.path.iterdir()):
        path.chmod(0o755)
    Collection().status()
    assert open_to_others() == []


def test_a_folder_that_holds_other_files_keeps_its_permissions(fake_encoder, photos, tmp_path):
    tmp_path.chmod(0o755)
    Collection(tmp_path).index(photos)
    modes = [path.stat().st_mode & 0o777 for path in (tmp_path, tmp_path / "collection.sqlite", tmp_path / "cache")]
    assert modes == [0o755, 0o600, 0o700]
