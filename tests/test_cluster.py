"""Indexing on real Ray clusters and from a real S3-compatible server, all on loopback."""

import io
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from pyarrow.fs import FileSelector

from benchmarks import films
from benchmarks.postgres_server import free_port
from crosslens import Collection
from crosslens.buckets import s3
from crosslens.errors import SourceError, StoreError
from crosslens.ingest.ray_session import quiet_home
from crosslens.server.app import create_app
from crosslens.sources.names import shards_among
from tests.conftest import ROOT, by_id, ids, sql, start, wait_until
from tests.fakes import POISON, film, paint, picture
from tests.worlds import labelled_folder, shard_of


@pytest.fixture(scope="module", autouse=True)
def loopback_only(tmp_path_factory):
    attempts = tmp_path_factory.mktemp("guard") / "attempts"
    settings = {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests" / "loopback"), str(ROOT)]),
        "OUTSIDE_ATTEMPTS": str(attempts),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",  # or a cluster reports once that its statistics are off
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test-user",
        "AWS_SECRET_ACCESS_KEY": "test-password",
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        yield
    assert not attempts.exists(), attempts.read_text()


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def bucket(loopback_only, tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("MinIO is not installed")
    from pyarrow.fs import S3FileSystem

    endpoint, folder = os.environ["AWS_ENDPOINT_URL"], tmp_path_factory.mktemp("minio")
    settings = {"MINIO_ROOT_USER": "test-user", "MINIO_ROOT_PASSWORD": "test-password", "HOME": str(folder)}
    settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = ["minio", "server", "--quiet", "--address", endpoint.removeprefix("http://"), folder / "data"]
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: answers(int(endpoint.rpartition(":")[2])))
            s3.cache_clear()
            maker = S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)

            def made():
                with suppress(OSError):
                    return maker.create_dir("photos") is None

            wait_until(made)
            yield "s3://photos"
        finally:
            server.kill()
            s3.cache_clear()


def upload(folder, address):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with s3().open_output_stream(f"{address[5:]}/{path.relative_to(folder)}") as stream:
            stream.write(path.read_bytes())
    return address


@pytest.fixture(scope="module")
def cluster(loopback_only):
    """The address of a two-node cluster, and the process whose descendants it is."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system, this keeps Ray to loopback
        environment = os.environ | {"HOME": quiet_home(folder), "FAKE_ENCODER_DELAY": "0.15"}
        command, pipes = (
            [sys.executable, "-m", "tests.two_nodes", folder],
            dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
        )
        with psutil.Popen(command, env=environment, text=True, **pipes) as nodes:
            yield nodes.stdout.readline().strip(), nodes
            nodes.communicate(timeout=60)


def write_shard(path, samples):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(shard_of(samples))
    return path


def png(colour, seed=0):
    picture(colour, seed=seed).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def contents(collection):
    items = list(collection.items())
    snapshot = collection._engine.searchers.snapshot()
    rows = [(item.key, item.id, item.captions, item.labels, item.fields) for item in items]
    return (
        rows,
        snapshot.images.vectors[:].tolist(),
        snapshot.extra_images.vectors[:].tolist(),
        snapshot.captions.vectors[:].tolist(),
        len(collection.status().skipped),
    )


def finished(process):
    output, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return json.loads(output)


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "00012.tar": 1,
        "train-0003.tar": 1,
        "x_00001-of-00128.tar": 1,
        "backup.tar": 0,
        "photos-2019.tar": 0,
        "20190412.tar": 0,
    }.items(),
)
def test_only_numbered_tar_files_in_a_folder_are_shards(name, expected):
    assert len(shards_among([name])) == expected


def test_a_shard_gives_images_words_and_previews(collection, tmp_path):
    samples = {"a.png": png("red"), "a.txt": b"a tomato", "a.cls": b"7", "b.png": png("blue"), "c.png": png("red")}
    shard = write_shard(tmp_path / "set" / "00000.tar", samples | {"c.json": b'{"caption": "a twin", "year": 2020}'})
    collection.index(shard.parent)
    items = by_id(collection)
    assert [(item.captions, item.labels) for item in items.values()] == [
        (["a tomato"], ["7"]),
        ([], []),
        (["a twin"], []),
    ]
    assert ids(collection.search("red", where="year=2020")) == ["00000.tar/c.png"]
    with TestClient(create_app(collection), base_url="http://127.0.0.1") as client:
        assert client.get(f"/api/items/{items['00000.tar/b.png'].key}/original").content == png("blue")
    assert collection.index(shard.parent).unchanged == 3
    shard.write_bytes(shard.read_bytes()[:1024])
    assert "not a whole" in collection.index(paint(shard.parent / "loose.png", "green").parent).skipped[0].reason
    assert {"00000.tar/b.png", "00000.tar/c.png"} < set(by_id(collection))


def test_a_shard_is_listed_once_and_its_items_follow_a_move(collection, tmp_path, monkeypatch):
    shard = write_shard(tmp_path / "old" / "00000.tar", {"a.png": png("red"), "a.json": b'{"id": "first"}'})
    collection.index(shard.parent)
    with monkeypatch.context() as patch:
        patch.delattr(tarfile, "open")
        assert collection.index(shard.parent).unchanged == 1
    collection.label(["first"], add=["kept"])
    collection.index(shard.parent.rename(tmp_path / "a longer name"))
    assert [(item.id, item.labels) for item in collection.items()] == [("first", ["kept"])]


def test_a_bucket_gives_what_its_folder_does(collection, bucket, tmp_path):
    folder = labelled_folder(tmp_path / "set", 12)
    paint(folder / "more" / "x.png", "red", seed=99).with_suffix(".txt").write_text("a sidecar")
    shutil.copy(folder / "more" / "x.png", folder / "more" / "twin.png")
    write_shard(folder / "shards" / "00000.tar", {"a.png": png("blue", 98), "a.txt": b"in a shard"})
    film(folder / "more" / "clip.mp4", ("yellow", 2), ("white", 2))
    (local := Collection(tmp_path / "local")).index(folder)
    collection.index(address := upload(folder, f"{bucket}/same"))

    def words(one):
        return {item.id: (item.captions, item.labels) for item in one.items()}

    assert words(collection) == words(local)
    assert collection.search("a sidecar")[0].path == f"{address}/more/x.png"
    clip = collection.item("more/clip.mp4").key
    assert collection.thumbnail(clip, seconds=3) == local.thumbnail(local.item("more/clip.mp4").key, seconds=3)
    s3().delete_file("photos/same/more/twin.png")
    report = collection.index(f"{address}/")
    assert (report.removed, report.unchanged, report.encoded) == (1, 15, 0)
    with pytest.raises(SourceError, match="nothing there"):
        collection.index(f"{bucket}/absent")
    (tmp_path / "table.csv").write_text("id,image\nseven,7.png\n")
    (other := Collection(tmp_path / "other")).index(tmp_path / "table.csv", images=address)
    assert other.item("seven").path == f"{address}/7.png"


def test_a_shared_collections_files_may_be_in_a_bucket(collection, bucket, new_url, photos):
    collection.index(photos)
    collection.add(png("yellow"), id="upload")
    url = new_url()
    with pytest.raises(StoreError, match="Cannot write to s3://absent"):
        collection.copy(f"{url}&files=s3://absent/shop")
    collection.copy(f"{url}&files={bucket}/kept/")
    shutil.rmtree(photos)
    shared = Collection(url)

    def objects():
        return [one for one in s3().get_file_info(FileSelector("photos/kept", recursive=True)) if one.is_file]

    assert (len(objects()), sql(shared, "SELECT name FROM file_parts")) == (4, [])
    assert shared.original(shared.item("upload").key) == png("yellow")
    assert shared.thumbnail(shared.item("r.png").key).startswith(b"\xff\xd8")
    with pytest.raises(StoreError, match="keeps its files in s3://photos/kept"):
        Collection(f"{url}&files={bucket}/other").status()
    shared.remove("photos")
    assert len(objects()) == 1


@pytest.mark.slow
def test_a_local_cluster_equals_a_local_run_and_listens_on_loopback(collection, tmp_path):
    folder = labelled_folder(tmp_path / "set", 100)
    (folder / "broken.png").write_bytes(b"no image")
    (folder / "broken.mp4").write_bytes(b"no video")
    film(folder / "clip.mp4", ("yellow", 2), ("white", 2))
    (local := Collection(tmp_path / "local")).index(folder)
    driver, listeners = start("index", folder, "--ray", "local", "--json"), set()
    while driver.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(driver.pid).children(recursive=True):
                listeners |= {one.laddr.ip for one in child.net_connections() if one.status == "LISTEN"}
        time.sleep(0.5)
    assert finished(driver)["encoded"] == 101
    assert contents(collection) == contents(local)
    assert listeners
    assert listeners <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_key_with_two_slashes_is_reported_and_the_rest_is_indexed(collection, bucket, photos, monkeypatch):
    """S3 allows such keys and MinIO does not, so one is added to a real listing."""
    from pyarrow.fs import FileInfo, FileType

    address, odd = upload(photos, f"{bucket}/odd"), FileInfo("photos/odd/a//b.png", FileType.File, size=1, mtime_ns=1)

    def get_file_info(wanted):
        return s3().get_file_info(wanted) if isinstance(wanted, str) else [*s3().get_file_info(wanted), odd]

    monkeypatch.setattr("crosslens.sources.bucket.s3", lambda: SimpleNamespace(get_file_info=get_file_info))
    report = collection.index(address)
    assert (report.added, [one.path for one in report.skipped]) == (3, [f"{address}/a//b.png"])


@pytest.mark.slow
def test_a_file_that_crashes_a_worker_or_its_decoder_costs_only_itself(collection, cluster, photos):
    address, nodes = cluster
    random = np.random.default_rng(0)
    cells = (random.integers(256, size=(4, 6, 3), dtype=np.uint8) for _ in range(600))
    films.write(photos / "bad.mp4", (Image.fromarray(one).resize((96, 64)) for one in cells), rate=1)
    film(photos / "good.mp4", ("yellow", 2))
    Image.new("RGB", (32, 32), POISON).save(photos / "c.png")

    def crash():
        for child in nodes.children(recursive=True):
            with suppress(psutil.Error):
                if "crosslens.media.isolation" in child.cmdline() and "bad.mp4" in str(child.open_files()):
                    return child.send_signal(signal.SIGSEGV) is None
        return False

    driver = start("index", photos, "--ray", address, "--json")
    wait_until(crash, 180)
    report = finished(driver)
    reasons = {os.path.basename(one["path"]): one["reason"].partition(";")[0] for one in report["skipped"]}
    assert reasons == {"bad.mp4": "its decoder crashed", "c.png": "it crashed a worker again and again"}
    assert report["added"] == 4


@pytest.mark.slow
def test_killing_a_worker_and_then_the_driver_loses_nothing(fake_encoder, cluster, bucket, new_url, tmp_path):
    """It writes to PostgreSQL, and the other clusters to SQLite."""
    (address, nodes), total, collection = cluster, 1200, Collection(url := new_url())
    for number in range(3):
        samples = {f"{seed}.png": png("green", seed) for seed in range(number, total, 3)}
        write_shard(tmp_path / "set" / f"{number:05}.tar", samples)
    source = upload(tmp_path / "set", f"{bucket}/shards")
    (local := Collection(tmp_path / "local")).index(tmp_path / "set")

    def actors():
        return [child for child in nodes.children(recursive=True) if "_Actor" in " ".join(child.cmdline())]

    driver = start("index", source, "--ray", address, "-c", url, "--json")
    wait_until(lambda: collection.status().items >= 64 and len(actors()) == 2, 120)
    assert len({actor.ppid() for actor in actors()}) == 2  # one on each node
    actors()[0].kill()
    at_the_kill = collection.status().items
    wait_until(lambda: collection.status().items > at_the_kill + 250, 120)
    driver.kill()
    driver.wait()
    committed = collection.status().items
    assert committed < total
    assert finished(start("index", source, "--ray", address, "-c", url, "--json"))["encoded"] == total - committed
    assert contents(collection) == contents(local)
    assert np.count_nonzero(collection._engine.searchers.snapshot().present) == total
    assert sql(collection, "SELECT count(*) FROM files") == [(total,)]
