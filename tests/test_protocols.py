"""A benchmark does what it was asked, and says so."""

import csv
import json

import numpy as np
import pytest

import crosslens
from crosslens.benchmark import Benchmark
from crosslens.errors import ModelError
from crosslens.research import benchmark, intervals
from crosslens.research.label_noise import with_label_noise
from crosslens.research.report import report_page
from crosslens.training.methods import METHODS
from tests.worlds import FEATURE_CLASSES as CLASSES
from tests.worlds import IMAGES, TAGS

TEXTS = IMAGES + np.random.default_rng(1).standard_normal(IMAGES.shape) * 0.2
SPLITS = np.array(["train"] * 96 + ["test"] * 24)
QUICK = {"epochs": 2, "hidden": 16}


@pytest.fixture
def prepared(tmp_path):
    def prepare(methods, arrays=None, **options):
        np.savez(tmp_path / "f.npz", **arrays or {"images": IMAGES, "texts": TEXTS, "labels": CLASSES, "split": SPLITS})
        return Benchmark(
            source=tmp_path / "f.npz", methods=methods.split(), workspace=tmp_path, **{"seeds": 1} | options
        )

    return prepare


def mean_map(run):
    return np.mean([scores.mean("map") for scores in run.scores.values()])


def test_a_setting_spares_ablations_and_methods_without_epochs(prepared):
    full, ablation, solved = prepared("dscmr dscmr2 cm", settings=QUICK | {"common_weight": 0.1}).run().runs
    assert (full.settings["common_weight"], ablation.settings["common_weight"]) == (0.1, 0)
    assert (full.settings["epochs"], solved.settings["epochs"]) == (2, 0)
    with pytest.raises(ModelError, match="defined by common_weight=0"):
        METHODS["dscmr2"].settings({"common_weight": 0.1})


def test_a_database_and_its_queries_are_kept(prepared):
    arrays = {"I_db": IMAGES[:90], "T_db": TEXTS[:90], "L_db": CLASSES[:90]}
    arrays |= {"I_query": IMAGES[90:], "T_query": TEXTS[90:], "L_query": CLASSES[90:], "notes": np.ones(3)}
    results = prepared("zero-shot", arrays, train_size=40, seeds=2).run()
    assert results.protocol.sizes == {"train": 36, "val": 4, "test": 30, "in the gallery": 90}
    gallery = {"gallery_images": IMAGES[:90], "gallery_texts": TEXTS[:90], "gallery_labels": CLASSES[:90]}
    expected = crosslens.score(IMAGES[90:], TEXTS[90:], CLASSES[90:], **gallery).image_to_text.mean("map")
    assert [run.scores["image_to_text"].mean("map") for run in results.runs] == pytest.approx([expected] * 2)
    assert "not used: notes" in results.as_text()


def test_adding_a_hashing_method_changes_no_row_and_every_output_has_the_protocol(prepared, monkeypatch):
    monkeypatch.setattr("crosslens.research.report.figures", lambda results: [])
    alone, together = prepared("cm").run(), prepared("cm itq").run()
    assert mean_map(alone.runs[0]) == mean_map(together.runs[0])
    for output in (together.as_text(), together.as_latex(), report_page(together)):
        assert all(
            part in output for part in ("own; each seed", "(split)", "float32", "Seeds: 0", "bits=64", "crosslens 0.")
        )
    assert together.as_json()["protocol"]["gallery"] == "split"


def test_zero_shot_says_when_it_is_chance_and_pairs_need_no_labels(prepared):
    results = prepared("zero-shot cm", {"images": IMAGES, "texts": TAGS}).run()
    assert (results.measure, results.protocol.relevance) == ("hit@1", "pair")
    assert "zero-shot is the chance level" in results.as_text()


def test_a_recipe_does_not_tune_ready_features(cli, prepared):
    arguments = ("benchmark", prepared("").source, "--recipe", "relation", "--set", "epochs=1", "--seeds", 1)
    assert "fine-tuning is left out" in cli(*arguments).stdout
    assert "cannot be fine-tuned" in cli(*arguments, "--finetune", 1, ok=False).output


def test_compared_methods_get_equally_many_trials_at_each_point_of_two_sweeps(prepared):
    runs = prepared("qdcmh triplet", settings=QUICK, sweep={"beta": [1, 2], "gamma": [0.2]}).run().runs
    assert [run.title for run in runs[:2]] == ["qdcmh beta=1 gamma=0.2", "qdcmh beta=2 gamma=0.2"]
    assert [run.trials for run in runs] == [4] * 4


def test_a_stopped_benchmark_carries_on_unless_its_data_changed(prepared, monkeypatch):
    expected, trained, real = prepared("cm itq").run().as_json(), [], benchmark._trained

    def stopping_once(selector, name, *rest):
        trained.append(name)
        if len(trained) in (2, 5):
            raise KeyboardInterrupt
        return real(selector, name, *rest)

    monkeypatch.setattr(benchmark, "_trained", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        prepared("cm itq").run()
    resumed = prepared("cm itq").run().as_json()
    assert [resumed["methods"][name]["mean"] for name in ("cm", "itq")] == [
        own["mean"] for own in expected["methods"].values()
    ]
    with pytest.raises(KeyboardInterrupt):
        prepared("cm itq").run()
    prepared("cm itq", {"images": -IMAGES, "texts": TEXTS, "labels": CLASSES, "split": SPLITS}).run()
    assert trained == ["cm", "itq", "itq", "cm", "itq", "cm", "itq"]


@pytest.mark.parametrize("gallery", ["rest", "fused"])
def test_exported_codes_score_as_the_table_says(prepared, tmp_path, gallery):
    (run,) = prepared("itq", gallery=gallery, export=tmp_path / "out", settings={"bits": 8}).run().runs
    arrays = {name: array for name, array in np.load(tmp_path / "out/itq-seed-0.npz").items() if "keys" not in name}
    assert np.array_equal(arrays["gallery_images"], arrays["gallery_texts"]) == (gallery == "fused")
    expected = run.scores["text_to_image"].mean("map")
    assert crosslens.score(**arrays).text_to_image.mean("map") == pytest.approx(expected)
    rows = csv.DictReader((tmp_path / "out/scores.csv").read_text().splitlines())
    assert np.mean([float(row["map"]) for row in rows if row["direction"] == "text_to_image"]) == pytest.approx(
        expected
    )
    assert json.loads((tmp_path / "out/results.json").read_text())["protocol"]["gallery"] == gallery


def test_refitting_takes_the_validation_items_for_the_chosen_epochs(prepared, monkeypatch):
    method, fitted = METHODS["dscmr"].method, []
    real = method.__init__
    monkeypatch.setattr(method, "__init__", lambda one, *parts: fitted.append(parts) or real(one, *parts))
    results = prepared("dscmr", refit=True, settings={"epochs": 5, "hidden": 16}).run()
    sizes, ((first, _), (second, settings)) = results.protocol.sizes, fitted
    assert (len(first), len(second)) == (sizes["train"], sizes["train"] + sizes["val"])
    assert settings.epochs == results.runs[0].best_epoch


def test_label_noise_reaches_training_and_validation_alone(prepared):
    clean = prepared("sm")._splitter.split(0)
    is_wrong = (with_label_noise(clean, 0.5, 0).labels != clean.labels).any(axis=1)
    assert [is_wrong[clean.splits == name].mean() for name in ("train", "val", "test")] == pytest.approx(
        [0.5, 0.5, 0], abs=0.02
    )
    right, wrong = (prepared("sm", label_noise=share, export=None).run().runs[0] for share in (0, 0.75))
    assert mean_map(wrong) < mean_map(right)
    assert np.array_equal(wrong.scores["text_to_image"].relevant, right.scores["text_to_image"].relevant)


def test_intervals_rarely_tell_a_method_from_itself_with_other_seeds():
    random, false_alarms = np.random.default_rng(0), 0
    for _ in range(40):
        of_queries = random.random(60)
        before, after = (
            [of_queries + random.normal(0, 0.02) + random.normal(0, 0.01, 60) for _ in range(3)] for _ in "ab"
        )
        gain = intervals.on_one_split(before, after)
        false_alarms += gain.low > 0 or gain.high < 0
    assert false_alarms <= 4
    assert intervals.on_one_split(before, [values + 0.2 for values in after]).low > 0.1


@pytest.mark.parametrize("name", ["sm", "scm", "clip4cmr", "mrl", "prdh", "dsph", "ucch", "seph", "scm-hashing"])
def test_each_baseline_learns(prepared, name):
    spec = METHODS[name]
    settings = spec.own_settings({"epochs": 8, "learning_rate": 3e-3, "batch_size": 32, "hidden": 32, "bits": 16})
    settings |= {setting: values[0] for setting, values in spec.method.choices.items()}
    (run,) = (
        prepared(
            name, {"images": IMAGES, "texts": TEXTS[:, ::-1], "labels": CLASSES, "split": SPLITS}, settings=settings
        )
        .run()
        .runs
    )
    assert mean_map(run) > 0.7
