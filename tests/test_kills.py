"""Every writing command is killed at random points, 200 times in all, and meets a full disk."""

import json
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest

from crosslens import Collection, encoders
from crosslens.errors import StoreError
from tests.conftest import ROOT
from tests.fakes import load_fake, paint
from tests.killer import COMMANDS
from tests.worlds import click_log, labelled_folder

KILLS = dict.fromkeys(COMMANDS, 14) | {"index": 50, "train": 10}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sources, and in `template` a collection with hand-set labels, clicks and two models."""
    folder = tmp_path_factory.mktemp("kills")
    for number in range(16):
        paint(folder / "more" / f"m{number}.png", "red", seed=100 + number).with_suffix(".txt").write_text(
            f"m {number}"
        )
    click_log(folder / "log.tsv", 36)
    (folder / "more.tsv").write_text("query\tid\tclicks\n" + "".join(f"q{n}\t{n}.png\t2\n" for n in range(20)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoders, "load_encoder", load_fake)
        (collection := Collection(folder / "template")).index(labelled_folder(folder / "photos", 36))
        collection.index(paint(folder / "extra" / "e.png", "blue", seed=99).parent)
        collection.label(["1.png", "2.png"], add=["favourite"])
        for name, components in (("spare", 3), ("kept", 4)):
            collection.train("cca", name=name, settings={"ridge": 1, "components": components})
        collection.models.use("kept")
        collection.import_clicks(folder / "log.tsv")
        collection.database().execute("PRAGMA wal_checkpoint(TRUNCATE)")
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
    assert collection.database().value("PRAGMA integrity_check") == "ok"
    models = [manifest.name for manifest in collection.models.manifests()]
    hits = {name: [(hit.id, hit.score) for hit in collection.search("red thing", model=name, k=99)] for name in models}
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
        assert pyarrow.parquet.read_table(files / "out.parquet").num_rows == 37
    shutil.rmtree(path / "cache", ignore_errors=True)
    assert state(path) == found
    if found != after and name != "train":
        COMMANDS[name](Collection(path), files)
        assert state(path) == after


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command_loses_nothing(name, files, killer, fake_encoder, tmp_path):
    def copy(number):
        return shutil.copytree(files / "template", tmp_path / str(number))

    before, (status, writes) = state(copy("before")), killer(0, name, undisturbed := copy("calm"), files)
    assert status == 0
    after = state(undisturbed)
    assert sum(KILLS.values()) == 200
    for number, fatal in enumerate(np.random.default_rng(0).integers(1, int(writes) + 1, KILLS[name]).tolist()):
        path = copy(number)
        assert killer(fatal, name, path, files)[0] == -signal.SIGKILL
        check_and_finish(name, path, files, before, after)


@pytest.mark.parametrize("name", COMMANDS)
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
