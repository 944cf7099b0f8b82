"""Other systems and containers, by simulating how they differ from the Linux that the tests run on."""

import mimetypes
import os
import runpy
import sqlite3
import subprocess
import sys
import unicodedata
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from fastapi.testclient import TestClient

from crosslens import Collection, cores
from crosslens.encoders.runtime import settings_for
from crosslens.errors import CrosslensError, StoreError
from crosslens.server.app import create_app
from crosslens.sources import places
from crosslens.store import checkpoints
from tests.conftest import ROOT, by_id, start
from tests.fakes import paint

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it simulates another system on Linux")


@pytest.fixture
def windows_files(monkeypatch):
    """A file that is open or mapped cannot be deleted, replaced or renamed, and nor can a folder above it."""

    def refusing(call, path_count):
        def guarded(*arguments, **options):
            folder = os.readlink(f"/proc/self/fd/{options['dir_fd']}") if options.get("dir_fd") else ""
            held = Path("/proc/self/maps").read_text() + "".join(
                f"{one.path}\n" for one in psutil.Process().open_files()
            )
            for path in (Path(folder, os.fsdecode(one)).absolute() for one in arguments[:path_count]):
                if (f"{path}\n" in held or f"{path}/" in held) and not path.name.endswith("lock"):
                    raise PermissionError(13, "The file is being used by another process", str(path))
            return call(*arguments, **options)

        return guarded

    for name, path_count in {"unlink": 1, "remove": 1, "replace": 2, "rename": 2}.items():
        monkeypatch.setattr(os, name, refusing(getattr(os, name), path_count))


@on_linux
def test_nothing_needs_an_open_file_to_be_deleted(collection, photos, tmp_path, windows_files):
    collection.index(photos)
    server = Collection()
    assert server.search("red")[0].id == "r.png"
    for path in collection.path.glob("cache/*/*/state.json"):
        path.unlink()
    paint(photos / "y.png", "yellow")
    collection.index(photos)
    assert server.search("yellow")[0].id == "y.png"
    collection.reencode(preset="fast")
    assert collection.copy(tmp_path / "backup").search("red")[0].id == server.search("red")[0].id == "r.png"
    assert collection.remove(photos) == 4
    assert server.status().items == 0


def test_files_that_change_places_are_noticed_without_a_change_time(collection, tmp_path, monkeypatch):
    """On Windows, `st_ctime` is when the name was first used."""
    monkeypatch.setattr(places, "_ON_WINDOWS", True)
    first, second = (SimpleNamespace(st_size=9, st_mtime_ns=5, st_ctime_ns=1, st_ino=number) for number in (1, 2))
    assert places.stamp_of(first) != places.stamp_of(second)
    red, blue = tmp_path / "photos/a.bmp", tmp_path / "photos/b.bmp"
    for path, colour in ((red, "red"), (blue, "blue")):
        paint(path, colour)
        os.utime(path, (0, 0))
    collection.index(red.parent)
    for old, new in ((red, tmp_path / "aside"), (blue, red), (tmp_path / "aside", blue)):
        old.rename(new)
    assert collection.index(red.parent).renamed == 2
    assert collection.search("red")[0].id == "b.bmp"


def test_scripts_are_served_as_scripts_whatever_the_registry_says(collection, photos):
    collection.index(photos)
    mimetypes.add_type("text/plain", ".js")
    client = TestClient(create_app(collection), base_url="http://localhost")
    script = client.get("/").text.partition('type="module" src="')[2].partition('"')[0]
    assert client.get(f"/{script}").headers["content-type"].startswith("text/javascript")


def test_redirected_output_is_utf_8_under_any_code_page(collection, photos):
    paint(photos / "東京タワー.png", "yellow")
    collection.index(photos)
    run = start("search", "yellow", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert "東京タワー.png" in run.communicate()[0]


WITHOUT_LINUX = """
import os, runpy
for name in ("sched_getaffinity", "posix_fadvise", "fork", "register_at_fork", "getuid"):
    delattr(os, name)
os.process_cpu_count = os.cpu_count
runpy.run_module("tests.fakes", run_name="__main__")
"""


@on_linux
def test_indexing_and_searching_need_none_of_linuxs_own_calls(photos):
    for arguments in (["index", photos], ["search", "red", "--paths", "-k", "1"]):
        run = subprocess.run([sys.executable, "-c", WITHOUT_LINUX, *arguments], cwd=ROOT, capture_output=True)
        assert run.returncode == 0, run.stderr.decode()
    assert run.stdout.strip() == bytes(photos / "r.png")


def test_a_table_finds_the_decomposed_names_of_a_mac(collection, photos, feed):
    paint(photos / unicodedata.normalize("NFD", "Müller.png"), "yellow")
    assert not feed("file_name,caption", "MÜLLER.PNG,a miller").skipped
    assert [item.captions for item in by_id(collection).values()] == [["a miller"]]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, files, expected):
    for name, content in (files | {"own": "1:cpu:/docker\n0::/pod/box\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.delenv(cores.THREADS, raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_quotas", cores._quotas.__wrapped__)
    assert cores.cores() == settings_for(bulk=True).get("INFERENCE_NUM_THREADS", 64) == expected


@pytest.mark.parametrize("value", ["0", "-2", "many"])
def test_a_thread_limit_that_is_no_count_is_refused(monkeypatch, value):
    monkeypatch.setenv("CROSSLENS_THREADS", value)
    with pytest.raises(CrosslensError, match="CROSSLENS_THREADS"):
        cores.cores()


def test_kernels_run_where_nothing_can_be_cached(tmp_path, monkeypatch):
    from crosslens.compiled import kernel

    (source := tmp_path / "read_only.py").write_text("def double(x):\n    return 2 * x\n")
    (tmp_path / "__pycache__").touch()  # so that no such folder can be made, even by root
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(source))
    assert kernel(runpy.run_path(str(source))["double"])(21) == 42


def test_an_old_sqlite_is_named_as_the_cause(photos, fake_encoder, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"needs 3\.35"):
        Collection().index(photos)


def test_only_mended_versions_of_sqlite_are_trusted():
    versions = [(3, 35, 0), (3, 44, 5), (3, 44, 6), (3, 46, 1), (3, 50, 6), (3, 50, 7), (3, 51, 2), (3, 51, 3)]
    assert [one for one in versions if not checkpoints.has_reset_bug(one)] == [(3, 44, 6), (3, 50, 7), (3, 51, 3)]


@pytest.mark.parametrize("version", [(3, 46, 1), (3, 51, 3)])
def test_the_log_stays_short_and_no_commit_meets_an_unsafe_checkpoint(collection, photos, monkeypatch, version):
    collection.index(photos)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    monkeypatch.setattr(checkpoints, "_LEAST_BYTES", 1 << 20)
    backend, could_write = collection._engine.store._backend, []

    def try_writing(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(collection.path / "collection.sqlite", timeout=0)) as other:
                try:
                    could_write.append(bool(other.execute("BEGIN IMMEDIATE")))
                except sqlite3.OperationalError:
                    could_write.append(False)

    backend._connection.set_trace_callback(try_writing)
    for number in range(120):
        collection.update("r.png", captions=[f"caption {number}"])
    assert set(could_write) == {not checkpoints.has_reset_bug(version)}
    assert (collection.path / "collection.sqlite-wal").stat().st_size <= 4 << 20
