"""Collections and models saved in a released format keep opening. Never make these fixtures again."""

import json
import shutil
import time
from pathlib import Path

import pytest

from crosslens import Collection
from tests.conftest import DAMAGES, each_present_file
from tests.fakes import paint

ARCHIVE = Path(__file__).with_name("frozen") / "format-1.tar.xz"
KINDS = ["zero-shot", "blend", "dscmr", "itq", "residual", "adapter", "rcca", "amc", "attentive", "facets"]


FORMATS = pytest.mark.parametrize("frozen", [1, 2], indirect=True)


@pytest.fixture
def frozen(tmp_path, request):
    shutil.unpack_archive(ARCHIVE.with_name(f"format-{getattr(request, 'param', 1)}.tar.xz"), tmp_path / "frozen")
    return tmp_path / "frozen"


def check_search(collection, model, origin=None, tolerance=2e-3):
    expected = dict(json.loads(Path(f"{origin or collection.path}.{model}.json").read_text()))
    found = {hit.id: hit.score for hit in collection.search("lime thing", model=model, k=99)}
    assert found == pytest.approx(expected, abs=tolerance)


@FORMATS
def test_each_format_opens_whole(frozen, fake_encoder):
    collection = Collection(frozen / "plain")
    assert ([model.name for model in collection.models.manifests()], collection.models.active) == (KINDS, "blend")
    for kind in KINDS:
        check_search(collection, kind)
    assert (collection.status().items, collection.status().clicks) == (35, 904)
    assert collection.item("1.png").labels == ["cool", "favourite"]
    assert (collection.item("2.png").keywords, collection.item("2.png").fields) == (["edited"], {"price": 3})
    assert collection.item("4.png").suggested_keywords
    assert collection.evaluate()["text_to_image"]["map"] > 0.9
    collection.index(paint(frozen / "new" / "new.png", "red", seed=99).parent)
    assert all(len(collection.search("red", model=kind, k=99)) == 36 for kind in KINDS)


@pytest.mark.parametrize("damage", DAMAGES)
def test_every_models_caches_rebuild(frozen, fake_encoder, damage):
    def check_all():
        collection = Collection(frozen / "plain")
        for kind in ("blend", "itq", "amc"):
            check_search(collection, kind)

    check_all()
    files = [path for path in (frozen / "plain" / "cache").glob("*/*/graph-*/*") if path.name != "lock"]
    assert len(files) >= 6
    for path in each_present_file(files):
        time.sleep(0.01)  # past the file system's clock tick
        damage(path)
        check_all()


@FORMATS
def test_a_tuned_pair_opens_without_its_original_models(frozen):
    check_search(Collection(frozen / "tuned"), "tuned", tolerance=0.02)


@pytest.mark.parametrize("frozen", [2], indirect=True)
def test_what_format_2_added_opens(frozen, fake_encoder):
    collection = Collection(frozen / "shop")
    check_search(collection, "zero-shot")
    assert {mark.id: mark.right for mark in collection.marks()} == {"web": True, "bare": False}
    assert len(collection.item("s").paths) == 2
    assert collection.search("green", mode="visual", where="media=video")[0].segment["seconds"] >= 2
    assert collection.thumbnail(collection.item("web").key) != collection.thumbnail(collection.revert("upload").key)
