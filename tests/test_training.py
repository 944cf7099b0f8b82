import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest

from crosslens import Collection
from crosslens.errors import ModelError
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.splits import stratified
from crosslens.models.saved import ModelRegistry
from crosslens.search.audience import Audience
from crosslens.search.query import Query
from crosslens.training.methods import METHODS
from tests.conftest import ROOT, ids
from tests.fakes import paint
from tests.worlds import labelled_folder

QUICK = {"epochs": 12, "learning_rate": 3e-3, "batch_size": 32}


@pytest.fixture
def labelled(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "labelled"))
    return collection


def mean_map(result):
    return (result["image_to_text"]["map"] + result["text_to_image"]["map"]) / 2


def splits(collection):
    data = dataset_of(collection._engine.searchers.snapshot(), collection._engine.searchers.encoder)
    return dict(zip(data.keys.tolist(), data.splits, strict=True))


@pytest.mark.parametrize("method", ["blend", "dscmr", "relation", "label-codes", "qdcmh", "dcmh"])
def test_each_supervised_method_learns_and_is_served(labelled, method):
    settings = (
        {}
        if method == "blend"
        else QUICK | {name: values[0] for name, values in METHODS[method].method.choices.items()}
    )
    report = labelled.train(method, name="it", settings=settings)
    assert report.test.after > max(0.9, report.test.before + 0.05)
    gallery = "rest" if METHODS[method].hashes else "split"
    assert mean_map(labelled.evaluate("it", gallery=gallery)) > 0.9
    hits = labelled.search("red thing", model="it", mode="visual", k=50)
    assert [hit.labels for hit in hits].count(["warm"]) >= 45
    captions = labelled.search(image=hits[0].path, target="texts", model="it")
    assert {hit.labels[0] for hit in captions} == {"warm"}


@pytest.mark.parametrize("method", ["cca", "dcca", "itq", "residual"])
def test_each_label_free_method_matches_pairs_above_chance(labelled, method):
    labelled.train(method, name="it", settings={"components": 8} if "cca" in method else {})
    assert mean_map(labelled.evaluate("it")) > 0.55


def test_a_winner_is_activated_projects_new_images_and_rolls_back(labelled, tmp_path, cli):
    before = labelled.search("red", k=60)
    report = labelled.train("blend")
    assert (report.activated, labelled.models.active) == (True, "blend-1")
    assert report.validation.low > 0
    assert labelled.search("red", k=60) != before
    labelled.index(paint(tmp_path / "later" / "new.png", "yellow", seed=999).parent)
    assert "new.png" in ids(labelled.search("red", mode="visual", k=51))
    labelled.remove("later")
    assert cli("models", "use", "previous", "--json")["active"] == "zero-shot"
    assert labelled.search("red", k=60) == before
    cli("models", "use", "blend-1")
    assert [model["name"] for model in cli("models", "remove", "blend-1", "--json")["models"]] == ["zero-shot"]
    assert labelled.models.active == "zero-shot"


def test_labels_without_captions_on_a_partly_labelled_collection(collection, tmp_path):
    for number in range(120):
        paint(tmp_path / "p" / f"{number}.png", ["red", "green", "blue"][number % 3], seed=number)
    collection.index(tmp_path / "p")
    for first, name in enumerate(["Tomato", "lime", "sky"]):
        collection.label([f"{number}.png" for number in range(first, 60, 3)], add=[name])
    report = collection.train("blend")
    assert not report.activated
    assert "60 labelled items are too few to tell: 4 could be held out. About 120 are needed" in report.reason
    assert report.concepts.after > 1.5 * report.concepts.before
    searcher = collection._engine.searchers.get(report.name, Audience(columns=("text",)))  # which has no concepts
    assert {int(hit.id[:-4]) % 3 for hit in searcher.search(Query(text="tomato", mode="visual", k=40))} == {0}


def test_the_same_seed_gives_the_same_model(labelled):
    scores = []
    for seed in (1, 1, 2):
        name = labelled.train("dscmr", seed=seed, settings={"epochs": 2, "hidden": 32, "width": 16}).name
        scores.append([hit.score for hit in labelled.search("red", model=name)])
    assert scores[0] == scores[1] != scores[2]


def test_test_items_choose_nothing(labelled):
    first = labelled.train("blend")
    tested = [item.id for item in labelled.items() if splits(labelled)[item.key] == "test"][:8]
    labelled.label(tested, add=["cool"], remove=["warm", "plain"])
    second = labelled.train("blend")
    assert second.validation.after == pytest.approx(first.validation.after)
    assert second.test.after != pytest.approx(first.test.after)


def test_splits_are_stratified_and_never_change(labelled, tmp_path):
    before = splits(labelled)
    labelled.index(labelled_folder(tmp_path / "more", 200))
    after = splits(labelled)
    assert before.items() <= after.items()
    assert [after[key + 150] for key in before] == list(before.values())  # exact copies
    drawn = stratified([["a"]] * 10 + [["b"]] * 90, [None] * 100, (0.8, 0.1, 0.1), 0)
    assert sorted(drawn[:10]) == ["test", *["train"] * 8, "val"]


def test_an_interrupted_training_leaves_the_old_model(labelled, monkeypatch):
    labelled.train("blend", name="old")

    def interrupt(self, model):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ModelRegistry, "save", interrupt)
        labelled.train("blend")
    assert ([model.name for model in Collection().models.manifests()], Collection().models.active) == (
        ["zero-shot", "old"],
        "old",
    )


def test_codes_export_for_faiss_and_serve_as_a_first_stage(labelled, tmp_path):
    labelled.train("itq", bits=24, name="codes")
    labelled.export(tmp_path / "codes.parquet", model="codes")
    codes = np.array(pyarrow.parquet.read_table(tmp_path / "codes.parquet")["code"].to_pylist(), np.uint8)
    index, searcher = pytest.importorskip("faiss").IndexBinaryFlat(24), labelled._engine.searchers.get("codes")
    index.add(codes)
    query = searcher.view.pipeline.project("text", searcher.encoder.text("blue").vector[None])
    distances, _ = index.search(np.packbits(query > 0, axis=1, bitorder="little"), 150)
    assert [hit.score for hit in labelled.search("blue", model="codes", mode="visual", k=150)] == pytest.approx(
        1 - distances[0] / 12, abs=1e-3
    )
    assert labelled.search("blue", model="codes", mode="visual", rescore=True) == labelled.search(
        "blue", model="zero-shot", mode="visual"
    )


WITHOUT_TORCH = "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('tests.fakes', run_name='__main__')"


def test_the_base_install_searches_and_evaluates_with_a_model_but_cannot_train(labelled):
    labelled.train("relation", name="it", settings={"epochs": 1})

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", WITHOUT_TORCH, *arguments], cwd=ROOT, capture_output=True, text=True
        )

    assert [hit["id"] for hit in json.loads(run("search", "red", "--model", "it", "--json").stdout)["hits"]] == ids(
        labelled.search("red", model="it")
    )
    assert "zero-shot → it" in run("evaluate", "--model", "it").stdout
    for command in (["train"], ["benchmark", "x"]):
        assert run(*command).stderr.endswith("pip install '.[train]'\n")


def test_what_cannot_be_learned_says_why(collection, photos):
    collection.index(photos)
    with pytest.raises(ModelError, match="no labels, clicks or captions"):
        collection.train()
    with pytest.raises(ModelError, match="No item has a label"):
        collection.train("dscmr")
    collection.label(["r.png", "g.png"], add=["one"])
    with pytest.raises(ModelError, match="Every label is 'one'"):
        collection.train()
    collection.label(["b.png"], add=["two"])
    with pytest.raises(ModelError, match="too few"):
        collection.train()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "no method 'magic'"),
        ({"bits": 12}, "multiple of 8"),
        ({"method": "dscmr", "bits": 16}, "no setting 'bits'"),
        ({"method": "dscmr", "settings": {"batch_size": "0"}}, "cannot be '0'"),
        ({"method": "dscmr", "learn_from": "captions"}, "learns from labels"),
        ({"method": "blend", "settings": {"epochs": 2}}, "has no epochs"),
        ({"name": "../x"}, "cannot name"),
        ({"name": "zero-shot"}, "is taken"),
    ],
)
def test_bad_requests(labelled, options, message):
    with pytest.raises(ModelError, match=message):
        labelled.train(**options)


def test_a_model_from_another_encoder_is_refused(labelled, tmp_path):
    labelled.train("blend")
    labelled.remove("labelled")
    labelled.index(tmp_path / "labelled", preset="fast")
    with pytest.raises(ModelError, match="trained on the vectors of"):
        labelled.search("red")
    labelled.models.use("zero-shot")
    assert labelled.search("red")[0].labels == ["warm"]


def test_labels_and_edits_outlast_indexing_renaming_and_a_missing_file(collection, photos, tmp_path):
    (photos / "metadata.csv").write_text("file_name,label\ng.png,Old\n")
    collection.index(photos)
    collection.label(["r.png", "g.png"], add=["mine"], remove=["old"])
    collection.update("r.png", captions=["A pepper"], fields={"Stars": 5})
    collection.delete("b.png")
    (photos / "r.png").rename(tmp_path / "away.png")
    assert collection.index(photos).added == 0
    (tmp_path / "away.png").rename(photos / "back.png")
    collection.index(photos)
    assert {item.id: item.labels for item in collection.items()} == {"g.png": ["mine"], "back.png": ["mine"]}
    assert ids(collection.search("pepper", mode="keyword", where="stars>4")) == ["back.png"]
    assert (photos / "b.png").exists()


def test_the_hold_out_from_a_tables_training_split_stays_put(labelled, tmp_path):
    rows = [f"labelled/{number}.png,{'test' if number % 5 == 0 else 'train'}\n" for number in range(150)]
    held, early = [], {item.key for item in labelled.items() if int(item.id[:-4]) < 147}
    for count in (147, 150):
        (tmp_path / "splits.csv").write_text("image,split\n" + "".join(rows[:count]))
        labelled.index(tmp_path / "splits.csv")
        held.append({key for key, split in splits(labelled).items() if split == "val" and key in early})
    assert held[0] == held[1]
    assert len(held[0]) > 5
