import gc
import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from benchmarks.data import DATA
from benchmarks.postgres_server import PROGRAMS, PostgresServer
from crosslens import Collection, encoders
from crosslens.cli import main
from crosslens.files import cache_folder
from crosslens.store.address import backend_at
from tests.fakes import load_fake, paint, reuse_compiled_graphs, reuse_onnx_registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
ROOT = Path(__file__).parents[1]
DAMAGES = [
    Path.unlink,
    lambda path: path.write_bytes(b""),
    lambda path: path.write_bytes(b"\x7f" * path.stat().st_size),
]


def each_present_file(paths):
    """Yield each of a cache's files in turn, under the name that it has by then. A rebuild changes the suffixes."""
    for path in paths:
        (present,) = (one for one in path.parent.iterdir() if one.stem == path.stem)
        yield present


SLOWEST = ["cluster", "kills", "encoders", "page_truth", "page", "verdict", "stateful", "training", "clicks", "siglip"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("it is slow; pass --slow")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left with one at the end."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


def pytest_collection_finish():
    if "torch" in sys.modules:
        reuse_onnx_registry()
    reuse_compiled_graphs()
    gc.freeze()  # or each full collection goes through all of PyTorch's objects


@pytest.fixture(autouse=True)
def own_collection(tmp_path, monkeypatch, request):
    """`CROSSLENS_TEST_BACKEND=postgres` runs any test on PostgreSQL. Those that look into the folder then fail."""
    on_postgres = os.environ.get("CROSSLENS_TEST_BACKEND") == "postgres"
    address = request.getfixturevalue("new_url")() if on_postgres else str(tmp_path / "collection")
    monkeypatch.setenv("CROSSLENS_COLLECTION", address)


def postgres_server(*primary, **settings):
    if not PROGRAMS:
        pytest.skip("PostgreSQL is not installed")
    return PostgresServer(*primary, fsync="off", **settings)  # no test cuts the power


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def own_caches():
    """Deletes the caches that a test's PostgreSQL collections leave beside the encoders."""
    yield
    for folder in (cache_folder() / "postgres").glob(f"test-{os.getpid()}-*"):
        shutil.rmtree(folder, ignore_errors=True)


def new_name():
    return f"test-{os.getpid()}-{secrets.token_hex(4)}"


@pytest.fixture
def new_url(postgres, own_caches):
    """Gives the addresses of PostgreSQL collections that do not exist yet."""
    return lambda: postgres.url(new_name())


@pytest.fixture(params=["sqlite", "postgres"])
def new_address(request, tmp_path):
    """Does the same for each back end in turn."""
    if request.param == "postgres":
        return request.getfixturevalue("new_url")
    return lambda: tmp_path / new_name()


@pytest.fixture
def fake_encoder(monkeypatch):
    monkeypatch.setattr(encoders, "load_encoder", load_fake)


@pytest.fixture
def collection(fake_encoder):
    return Collection()


@pytest.fixture
def photos(tmp_path):
    for name in ("red", "green", "blue"):
        paint(tmp_path / "photos" / f"{name[0]}.png", name)
    return tmp_path / "photos"


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the real data is absent; point CROSSLENS_TEST_DATA at it")
    return DATA


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def cli(fake_encoder):
    def run(*arguments, ok=True):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code == 0) == ok, result.output
        return (
            json.loads(result.stdout)
            if ok and "--json" in arguments and not (arguments[0] == "search" and "--queries" in arguments)
            else result
        )

    return run


def start(*arguments, **options):
    """Run the command line, with the fake encoder, in a process of its own."""
    command = [sys.executable, "-m", "tests.fakes", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def keys(collection):
    return {item.id: item.key for item in collection.items()}


def click_on(collection, item, query="anything"):
    event = {"action_name": "click", "event_attributes": {"object": {"object_id": item}}}
    collection.record_events([{"query_id": f"{query} {item}", "user_query": query} | event])


def clicked(collection):
    return dict(sql(collection, "SELECT id, sum(clicks) FROM clicks JOIN items ON key = item GROUP BY key"))


@pytest.fixture
def feed(collection, photos):
    """Writes a table beside the photos, and indexes it."""

    def index(*lines, file="feed.csv", **options):
        (photos / file).write_text("\n".join(lines) + "\n")
        return collection.index(photos / file, **options)

    return index


def sql(collection, statement, *parameters):
    """Look at the file itself, as a backup tool would."""
    if collection.is_shared:
        return backend_at(collection.address).rows(statement, *parameters)
    with closing(sqlite3.connect(collection.path / "collection.sqlite", isolation_level=None)) as connection:
        return connection.execute(statement, parameters).fetchall()


def ids(found):
    return [item.id for item in found]


def by_id(collection):
    return {item.id: item for item in collection.items()}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
