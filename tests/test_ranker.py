"""Search, evaluation and click training give the same scores."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from crosslens import Collection
from crosslens.errors import ModelError
from crosslens.evaluation.clicks import read_log
from crosslens.models.pipeline import PipelineConfig
from crosslens.search.fusion import Standardiser, best_per_item
from crosslens.search.gallery import score_gallery
from crosslens.search.query import Query
from crosslens.search.scorer_inputs import Batch
from crosslens.search.signals import ArraySignal
from crosslens.search.top_k import Plan, top_k
from crosslens.store.migrations.model_config import config_from_format_1
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.items import ItemTensors
from tests.conftest import ROOT
from tests.fakes import paint
from tests.worlds import click_log, labelled_folder

TEXTS = ["lime thing", "red", "one blue picture"]


@pytest.fixture
def trained(tmp_path, fake_encoder):
    """A collection with a click log and a model of each kind."""
    shutil.unpack_archive(ROOT / "tests/frozen/format-1.tar.xz", tmp_path / "frozen")
    return Collection(tmp_path / "frozen" / "plain")


def by_key(ranking):
    return ranking.scores[np.argsort(ranking.keys)]


def check_gallery(searcher):
    keys = np.flatnonzero(searcher.snapshot.present)
    vectors = np.stack([searcher.encoder.text(text).vector for text in TEXTS])
    scores = score_gallery(searcher.model.pipeline, searcher.view.items(keys), vectors, queries="text", aligned=True)
    matrix = scores.rows(slice(None))
    if scores.bits:
        matrix = 1 - 2 * matrix.astype(float) / scores.bits
    for text, row in zip(TEXTS, matrix, strict=True):
        assert row == pytest.approx(by_key(searcher.ranking(Query(text=text, mode="visual", k=999))), abs=1e-3)


@pytest.mark.parametrize("model", ["zero-shot", "blend", "itq", "adapter", "rcca", "amc", "attentive", "facets"])
def test_evaluation_scores_images_as_a_visual_search_does(trained, model):
    check_gallery(trained._engine.searchers.get(model))


@pytest.mark.parametrize("keywords", ["suggested_keywords", "no_keywords"])
@pytest.mark.parametrize("adds", [False, True])
def test_a_scorer_gets_the_inputs_that_it_declares_in_both(trained, keywords, adds):
    model = trained._engine.models.load("amc")
    config = replace(model.pipeline.config, item_inputs=("image", "grid", keywords), adds_to_first_stage=adds)
    model = replace(model, pipeline=replace(model.pipeline, config=config), seen=np.arange(1, 30))
    searcher = trained._engine.searchers.over(model)
    check_gallery(searcher)
    assert "regions" in searcher.search(Query(text="red", mode="visual", explain=True))[0].explanation


@pytest.mark.parametrize("model", ["zero-shot", "blend", "adapter", "rcca"])
def test_evaluation_scores_captions_as_a_search_does(trained, model):
    searcher = trained._engine.searchers.get(model)
    snapshot = searcher.snapshot
    image = Batch(snapshot.images.rows(np.array([trained.item("1.png").key])))
    captions = snapshot.captions.rows(np.flatnonzero(snapshot.captions.live))
    scores = score_gallery(searcher.model.pipeline, image, captions, queries="image", aligned=True)
    ranking = searcher.ranking(Query(likes=["1.png"], target="texts", k=999))
    assert scores.rows(slice(None))[0] == pytest.approx(by_key(ranking), abs=1e-3)


def check_click_training(searcher):
    data = ClickData(read_log(searcher.snapshot), searcher)
    items = torch.arange(0, len(data.keys), 2)
    for row, scores in enumerate(data.base_scores(torch.arange(4), items)):
        hits = searcher.search(Query(text=data.log.queries[row], k=999, explain=True))
        first_stage = {hit.key: sum(hit.explanation["terms"].values()) for hit in hits}
        assert scores.numpy() == pytest.approx([first_stage[key] for key in data.keys[items]], abs=5e-3)


@pytest.mark.parametrize("model", ["zero-shot", "blend", "adapter"])
def test_click_training_scores_as_a_hybrid_search_does(trained, tmp_path, model):
    trained.index(paint(tmp_path / "new" / "uncaptioned.png", "green", seed=99).parent)
    trained.update("1.png", captions=[f"red {number}" for number in range(8)] + ["green"])
    check_click_training(trained._engine.searchers.get(model))


def test_click_training_scores_as_a_search_does_without_any_caption(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "shop", 36, captions=False))
    collection.import_clicks(click_log(tmp_path / "clicks.tsv", 36))
    check_click_training(collection._engine.searchers.get())


def test_training_gets_the_inputs_that_a_search_provides(trained):
    searcher = trained._engine.searchers.get("amc")
    keys = np.flatnonzero(searcher.snapshot.present)
    pipeline = searcher.model.pipeline
    inputs = ItemTensors(pipeline.config.item_inputs, searcher.view.items(keys))[torch.arange(len(keys))]
    states = pipeline.run("item_state", *(tensor.numpy() for tensor in inputs))
    assert np.allclose(states, searcher.view.item_states(keys, ""), atol=1e-2)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_the_formulas_against_plain_loops(convert):
    scores = convert(np.float32([[-3, -1, 5, 2, 4]]))
    assert best_per_item(scores, np.array([0, 0, 2, 2, 2]), 4).tolist() == [[-1, 0, 5, 0]]
    sample, queries = np.random.default_rng(0).standard_normal((2, 6, 3), np.float32)
    expected = [((6 * np.var(sample @ query) + 4 * 0.03**2 * query @ query) / 10) ** 0.5 for query in queries]
    assert Standardiser(convert(sample)).spread(convert(queries))[:, 0].tolist() == pytest.approx(expected, rel=1e-4)


def test_scores_do_not_rise_when_a_shortlist_misses_a_good_key():
    estimates = np.linspace(2, 1, 3000, dtype=np.float32)
    exact = estimates.copy()
    exact[-1] = 9
    plan = Plan([ArraySignal(estimates)], lambda keys: {"pixels": exact[keys]}, [np.ones(3000, bool)])
    keys, scores = top_k(plan, 3000)
    assert 2999 in keys[200:]
    assert (np.diff(scores) <= 0).all()


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs"),
    [
        ({}, "image", ""),
        ({"attends": True}, "image repeated_image no_keywords", "modality_weights keyword_weights"),
        (
            {"attends": True, "regions": True, "keywords": "suggested"},
            "image grid suggested_keywords",
            "modality_weights keyword_weights region_weights",
        ),
        ({"by_word": True, "keywords": "own"}, "image mean_caption term_buckets word_matches", "word_probabilities"),
    ],
)
def test_format_1_flags_become_names(flags, inputs, outputs):
    stored = config_from_format_1({"weights": {"captions": 1, "keywords": 2, "wordless": 3}, "bits": None} | flags)
    assert (stored["item_inputs"], stored["pair_outputs"]) == (inputs.split(), outputs.split())
    assert json.loads(json.dumps(PipelineConfig.from_json(stored).to_json())).items() >= stored.items()


def test_an_unknown_input_is_refused(trained):
    model = trained._engine.models.load("rcca")
    pipeline = replace(model.pipeline, config=PipelineConfig(item_inputs=("smell",)))
    with pytest.raises(ModelError, match="reads 'smell'"):
        trained._engine.searchers.over(replace(model, pipeline=pipeline)).search(Query(text="red"))
