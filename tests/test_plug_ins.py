"""The examples of docs/plug-ins.md, as a user would run them."""

import re
import runpy
import shutil

import pytest
from fastapi.testclient import TestClient

from crosslens import Collection
from crosslens.benchmark import Benchmark
from crosslens.errors import EncoderError
from crosslens.server.app import create_app
from tests.conftest import ROOT
from tests.worlds import labelled_folder

METHOD, ENCODER = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plug-ins.md").read_text(), re.DOTALL)
QUICK = {"epochs": 15, "batch_size": 20, "learning_rate": 0.01, "temperature": 0.2}


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CROSSLENS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Installs some code as a package with one entry point."""

    def install(code, group, name, class_name):
        (about := tmp_path / "site" / f"{name}_package-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}_package\nVersion: 1\n")
        (about / "entry_points.txt").write_text(f"[crosslens.{group}]\n{name} = {name}_package:{class_name}\n")
        (about.parent / f"{name}_package.py").write_text(code)
        monkeypatch.syspath_prepend(about.parent)

    return install


def test_the_example_method_is_benchmarked_trained_and_searched_with(cli, tmp_path, installed):
    (tmp_path / "my.py").write_text(METHOD)
    installed(METHOD, "methods", "soft", "Soft")
    photos, settings = labelled_folder(tmp_path / "photos"), [f"--set={k}={v}" for k, v in QUICK.items()]
    rows = cli("benchmark", photos, "--methods", "zero-shot,my.py:Soft,soft", "--seeds", 1, *settings, "--json")[
        "methods"
    ]
    assert rows["Soft"]["mean"] == rows["soft"]["mean"]
    assert rows["Soft"]["mean"]["mean"] > 0.95 > rows["zero-shot"]["mean"]["mean"]
    in_python = Benchmark(
        source=photos, methods=[runpy.run_path("my.py")["Soft"]], workspace=tmp_path, seeds=1, settings=QUICK
    )
    assert in_python.run().as_json()["methods"]["Soft"]["mean"] == rows["Soft"]["mean"]
    cli("index", photos)
    assert cli("train", "--method", "my.py:Soft", *settings, "--json")["name"] == "Soft-1"
    assert "no subclass of Method" in cli("train", "--method", "my.py:Schedule", ok=False).output
    (tmp_path / "my.py").unlink()
    hits = Collection().search("red thing", model="Soft-1", mode="visual", k=20)
    assert {hit.labels[0] for hit in hits} == {"warm"}


def test_the_example_encoder_indexes_and_searches(photos, tmp_path, installed):
    (tmp_path / "my.py").write_text(ENCODER)
    installed(ENCODER, "encoders", "hues", "Colours")
    for number, encoder in enumerate(["my.py:Colours", "hues", runpy.run_path("my.py")["Colours"]]):
        for _ in range(2):
            Collection(f"c{number}").index(photos, encoder=encoder)
        assert Collection(f"c{number}").search("something green")[0].id == "g.png"
    (tmp_path / "my.py").write_text(ENCODER + '\nColours.revision = "2"\n')
    with pytest.raises(EncoderError, match="no longer at revision 1"):
        Collection("c0").search("blue")


def test_neither_a_collection_nor_a_request_runs_code_unasked(photos, tmp_path):
    (tmp_path / "my.py").write_text(ENCODER)
    Collection().index(photos, encoder="my.py:Colours")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "my.py").write_text("raise SystemExit('it ran')")
    with pytest.raises(EncoderError, match="To run it"):
        Collection().search("blue")
    client = TestClient(create_app(Collection()), base_url="http://localhost")
    assert client.post("/api/jobs/reencode", json={"encoder": "my.py:Colours"}).status_code == 400
    assert client.post("/api/jobs/train", json={"method": "my.py:Soft"}).status_code == 422
