"""Every writing command is killed at random points on each back end, and meets a full disk."""

import json
import math
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

from crosslens import Collection, encoders
from crosslens.errors import StoreError
from crosslens.store.address import with_secrets
from tests.conftest import ROOT, sql
from tests.fakes import load_fake, paint
from tests.killer import COMMANDS, backup_of
from tests.test_migration import check_whole, unpacked
from tests.worlds import click_log, labelled_folder

KILLS = dict.fromkeys(COMMANDS, 7) | {"index": 20, "next version": 14, "reencode": 14, "train": 4, "migrate": 30}
SHARE_ON_POSTGRES = 1 if "CROSSLENS_FUZZ" in os.environ else 1 / 4
ON_FORMAT_2 = [name for name in COMMANDS if name != "migrate"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sources, and in `template` a collection with hand-set labels, clicks and two models."""
    folder = tmp_path_factory.mktemp("kills")
    for number in range(16):
        paint(folder / "more" / f"m{number}.png", "red", seed=100 + number).with_suffix(".txt").write_text(
            f"m {number}"
        )
    for version in (1, 2):
        rows = (f"p{n},shop/m{n + version}.png,Product {n},{version}\n" for n in range(version, version + 9))
        (folder / f"feed-{version}.csv").write_text("id,image,title,price\n" + "".join(rows))
    for number in range(16):
        paint(folder / "shop" / f"m{number}.png", "blue", seed=300 + number)
    (folder / "delta.csv").write_text("id,price\n" + "".join(f"p{n},7\n" for n in range(1, 9)))
    click_log(folder / "log.tsv", 36)
    (folder / "more.tsv").write_text("query\tid\tclicks\n" + "".join(f"q{n}\t{n}.png\t2\n" for n in range(20)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoders, "load_encoder", load_fake)
        (collection := Collection(folder / "template")).index(labelled_folder(folder / "photos", 36))
        collection.index(paint(folder / "extra" / "e.png", "blue", seed=99).parent)
        collection.index(folder / "feed-1.csv")
        for number in range(6):
            paint(folder / "unmoved" / f"u{number}.png", "green", seed=200 + number)
        collection.index(folder / "unmoved")
        (folder / "unmoved").rename(folder / "moved")
        collection.label(["1.png", "2.png", "u1.png", "p2"], add=["favourite"])
        collection.delete("9.png")
        for name, components in (("spare", 3), ("kept", 4)):
            collection.train("cca", name=name, settings={"ridge": 1, "components": components})
        collection.models.use("kept")
        collection.import_clicks(folder / "log.tsv")
        sql(collection, "PRAGMA wal_checkpoint(TRUNCATE)")
    return folder


@pytest.fixture(scope="module")
def killer():
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "tests.killer"], cwd=ROOT, text=True, **pipes) as process:

        def run(*request):
            process.stdin.write(json.dumps(request, default=str) + "\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield run


def state(path):
    collection = Collection(path)
    assert collection.is_shared or sql(collection, "PRAGMA integrity_check") == [("ok",)]
    usable = [manifest.name for manifest in collection.models.manifests() if manifest.fits(collection.encoder)]
    hits = {name: [(hit.id, hit.score) for hit in collection.search("red thing", model=name, k=99)] for name in usable}
    backup = Collection(backup_of(collection)).status()
    assert (backup.items, bool(backup.encoder)) in ((0, False), (51, True))
    items = {item.id: (item.captions, item.labels, item.fields, item.suggested_keywords) for item in collection.items()}
    return {"items": items, "clicks": collection.status().clicks, "active": collection.models.active, "hits": hits}


def check_and_finish(name, path, files, before, after):
    """Each thing is as it was before the command or as it is after it, and running the command again finishes it."""
    found = state(path)
    assert set(before["items"]) & set(after["items"]) <= set(found["items"])
    assert all(item in (before["items"].get(id_), after["items"].get(id_)) for id_, item in found["items"].items())
    assert found["clicks"] in (before["clicks"], after["clicks"])
    assert found["active"] in (before["active"], after["active"])
    assert set(found["hits"]) in (set(before["hits"]), set(after["hits"]))
    if (files / "out.parquet").exists():
        assert pyarrow.parquet.read_table(files / "out.parquet").num_rows == 51
    shutil.rmtree(Collection(path)._engine.store.cache)
    assert state(path) == found
    if found != after and name != "train":
        COMMANDS[name](Collection(path), files)
        assert state(path) == after


@pytest.mark.parametrize("name", ON_FORMAT_2)
def test_a_killed_command_loses_nothing(name, files, killer, fake_encoder, new_address, request):
    def copy():
        if isinstance(address := new_address(), Path):
            return shutil.copytree(files / "template", address)
        return with_secrets(Collection(files / "template").copy(address).address)

    before = state(undisturbed := copy())
    if isinstance(undisturbed, Path):  # its caches have changed
        undisturbed = copy()
    status, writes = killer(0, name, undisturbed, files)
    assert status == 0
    after, statuses = state(undisturbed), []
    share_on_sqlite = 1 if request.config.option.slow else 1 / 2
    kills = math.ceil(KILLS[name] * (share_on_sqlite if isinstance(undisturbed, Path) else SHARE_ON_POSTGRES))
    for fatal in np.random.default_rng(0).integers(1, int(writes) + 1, kills).tolist():
        path = copy()
        statuses.append(killer(fatal, name, path, files)[0])
        check_and_finish(name, path, files, before, after)
    # Caches are refreshed in the background, so a run may have fewer writes than the first and end before its kill.
    assert set(statuses) <= {0, -signal.SIGKILL}
    assert statuses.count(-signal.SIGKILL) >= len(statuses) / 2


@pytest.mark.parametrize("name", ON_FORMAT_2)
def test_a_full_disk_loses_nothing(name, files, fake_encoder, tmp_path):
    path, calm = (shutil.copytree(files / "template", tmp_path / own) for own in ("full", "calm"))
    before, collection = state(path), Collection(path)
    COMMANDS[name](Collection(calm), files)
    collection.status()
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, unlimited[1]))
    try:
        with pytest.raises((StoreError, AssertionError), match="free space"):
            COMMANDS[name](collection, files)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    check_and_finish(name, path, files, before, state(calm))


def test_a_killed_migration_loses_nothing(killer, fake_encoder, tmp_path):
    status, writes = killer(0, "migrate", unpacked(tmp_path / "calm") / "merged", tmp_path)
    assert status == 0
    for fatal in np.linspace(1, int(writes), KILLS["migrate"], dtype=int).tolist():
        frozen = unpacked(tmp_path / str(fatal))
        assert killer(fatal, "migrate", frozen / "merged", tmp_path)[0] == -signal.SIGKILL
        check_whole(Collection(frozen / "merged"), frozen)


def test_a_migration_on_a_full_disk_loses_nothing(fake_encoder, tmp_path):
    frozen, unlimited = unpacked(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, unlimited[1]))
    try:
        with pytest.raises(StoreError, match="free space"):
            Collection(frozen / "merged").status()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    check_whole(Collection(frozen / "merged"), frozen)
