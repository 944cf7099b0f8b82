"""What `train` uses, what it reports, and the harm that a model may not do."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from crosslens.evaluation.clicks import is_in_split
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.regressions import RegressionSuite
from crosslens.evaluation.served import EVALUATED, label_test
from crosslens.evaluation.significance import Comparison, compare
from crosslens.evaluation.splits import second_half
from crosslens.models.pipeline import Pipeline, PipelineConfig
from crosslens.search.protection import with_ranks_kept
from crosslens.search.query import Query
from crosslens.training import stages
from crosslens.training.context import TrainingContext
from crosslens.training.verdict import Finding, objection
from tests.conftest import ids
from tests.fakes import COLOURS, ColourEncoder, paint, spotted
from tests.worlds import click_log, labelled_folder


@pytest.fixture
def shop(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "shop"))
    return collection


def data_of(collection):
    return dataset_of(collection._engine.searchers.snapshot(), collection._engine.searchers.encoder)


@pytest.mark.slow
def test_one_training_uses_every_source_and_stores_its_verdict(shop, tmp_path, cli):
    shop.mark("lime", right=["1.png"])
    report = cli("train", "--clicks", click_log(tmp_path / "clicks.tsv"), "--set", "patience=2", "--json")
    uses = {use["source"]: use for use in report["used"]}
    assert uses["clicks"]["amount"].endswith("clicks and 1 mark")
    assert (uses["labels"]["amount"], uses["captions"]["amount"]) == (
        "3 labels on 150 items",
        "300 captions on 150 items",
    )
    assert {candidate["source"] for candidate in report["candidates"]} == set(uses)
    assert all(bool(use["method"]) != bool(use["reason"]) for use in uses.values())
    assert (uses["clicks"]["method"], report["activated"]) == ("facets", True)
    assert report["gained"][0]["after"] > report["gained"][0]["before"] + 0.5
    assert cli("models", "show", report["name"], "--json")["results"] == report
    shown = cli("models", "show", report["name"]).stdout
    assert all(part in shown for part in (report["date"][:10], report["gained"][0]["query"], "titles", "Made active"))


def test_a_source_that_is_too_small_is_named(shop, tmp_path):
    (tmp_path / "log.csv").write_text("query,id\nlime,1.png\n")
    report = shop.train(clicks=tmp_path / "log.csv", settings={"patience": 1})
    assert (report.learned_from, report.used[0].method) == ("labels", None)
    assert "Only 1 queries" in report.used[0].reason


@pytest.mark.parametrize("method", ["blend", "relation"])
def test_labels_stack_on_captions(shop, monkeypatch, method):
    monkeypatch.setattr(stages.StagedTraining, "_objection", lambda *_: None)
    context = TrainingContext(shop._engine, "auto", None, hashing=False, seed=0)
    training = stages.StagedTraining(context, context.active.manifest.tuning, {"epochs": 1})
    assert context.sources == ["labels", "captions"]
    context.method, training.settings = "residual", {"epochs": 3, "learning_rate": 0.05}
    training.stages.append(training._stage("captions"))
    for parameter in training.kept[0].method.parameters():
        parameter.data += 0.3  # so that the lower stage matters, whichever epoch was kept
    context.method, training.settings = method, {} if method == "blend" else {"epochs": 1}
    stacked = training._stage("labels").method
    images, served = context.data.images[:5], stages.exported(stacked)
    lower, upper = stacked.lower.pipeline(), stacked.upper.pipeline()
    assert served.project("image", images) == pytest.approx(
        upper.project("image", lower.project("image", images)), abs=1e-3
    )
    assert served.project("image", images) != pytest.approx(upper.project("image", images), abs=1e-3)


def test_the_label_test_is_the_average_precision_of_real_searches(shop):
    data = data_of(shop)
    held_out, searcher = data.splits == "val", shop._engine.searchers.get(None, EVALUATED)
    by_query = label_test(data, held_out, taught=False)(searcher).by_query()
    hits = [hit for hit in shop.search("warm", k=150, columns=EVALUATED.columns) if hit.key in data.keys[held_out]]
    ranks = [rank for rank, hit in enumerate(hits, 1) if hit.labels == ["warm"]]
    assert by_query["warm"] == pytest.approx(np.mean([found / rank for found, rank in enumerate(ranks, 1)]))
    assert by_query["warm"] < 0.8 < label_test(data, held_out)(searcher).by_query()["warm"]


def test_the_items_that_decide_choose_nothing(shop):
    first = shop.train("blend", name="first")
    shop.models.remove("first")
    context = TrainingContext(shop._engine, "blend", None, hashing=False, seed=0)
    deciding = shop.by_keys(context.data.keys[context._deciding].tolist()).values()
    assert not {item.key for item in deciding} & set(context.fitting_data().keys)
    for item in deciding:
        shop.update(item.id, captions=["black"])
    second = shop.train("blend")
    assert second.candidates == first.candidates
    assert second.validation != first.validation


def test_what_the_active_model_has_seen_is_not_held_out(shop, tmp_path):
    shop.models.use(shop.train("blend").name)
    rows = "".join(f"shop/{number}.png,{['train', 'val', 'test'][number // 50]}\n" for number in range(150))
    (tmp_path / "splits.csv").write_text("image,split\n" + rows)
    shop.index(tmp_path / "splits.csv")
    context = TrainingContext(shop._engine, "blend", None, hashing=False, seed=0)
    assert set(context.data.splits[np.isin(context.data.keys, context.active.seen)]) == {"train"}
    assert {"val", "test"} < set(context.data.splits)


def test_the_suite_catches_a_scorer_that_discards_the_words(collection, tmp_path):
    brands, kinds = [f"{letter}ax" for letter in "bcdfghjklmnp"], ["clog", "mule", "pump", "flat", "brogan"]
    rows = [f"{number}.png,{brands[number % 12]} boot {kinds[number % 5]}" for number in range(60)]
    for number in range(60):
        paint(tmp_path / "p" / f"{number}.png", list(COLOURS)[number % 5], seed=number)
    (tmp_path / "p" / "metadata.csv").write_text("\n".join(["file_name,caption", *rows]))
    collection.index(tmp_path / "p")
    untrained = collection._engine.searchers.get()
    graphs = {
        "query_state": lambda texts: (texts,),
        "item_state": lambda images: (images,),
        "pair": lambda queries, items: (np.ones((len(queries), 1), np.float32) * items[:, -1],),
    }
    # It claims to know every word, so that no hit is protected.
    stems = frozenset([*brands, *kinds, "boot"])
    blind = untrained.with_pipeline(Pipeline(graphs, PipelineConfig(learned_stems=stems, last_item=99)))
    suite = RegressionSuite(untrained, data_of(collection), None)
    assert all(check.passed for check in suite.run(untrained))
    assert "brands with types" in [check.kind for check in suite.run(blind) if not check.passed]
    protected = blind.with_pipeline(replace(blind.model.pipeline, config=PipelineConfig()))
    assert all(check.passed for check in suite.run(protected) if check.kind in ("titles", "brands with types"))
    finding = Finding("labels", 999, Comparison(0.5, 0.9, 0.3, 0.5, 99), [])
    assert objection(finding, [], suite.run(blind), "zero-shot").startswith("it spoils free-text search")


def test_the_verdict_says_how_much_data_is_needed():
    def reason(comparison, others=()):
        return objection(Finding("clicks", 200, comparison, []), list(others), [], "old")

    assert reason(Comparison(0.5, 0.6, 0.01, 0.19, 28)) is None
    assert "about 500 where there are 200 queries" in reason(Comparison(0.5, 0.6, -0.05, 0.25, 28))
    assert reason(Comparison(0.5, 0.5, -0.1, 0.1, 28)) == "it does not clearly beat old on validation data"
    worse = Finding("labels", 500, Comparison(0.8, 0.6, -0.3, -0.1, 40), [])
    assert "clearly worse than old on the held-out labels" in reason(Comparison(0.5, 0.6, 0.01, 0.19, 28), [worse])


def test_an_interval_on_few_queries_is_not_too_narrow():
    random = np.random.default_rng(0)
    wins = sum(compare(np.zeros(8), random.standard_normal(8)).low > 0 for _ in range(200))
    assert wins <= 10  # 5 are expected


def test_a_click_model_buries_no_new_brand_and_flags_logged_queries(shop, tmp_path):
    assert shop.train(clicks=click_log(tmp_path / "clicks.tsv"), learn_from="clicks").activated
    shop.add(
        paint(tmp_path / "new.png", "black", seed=999).read_bytes(), id="new", captions=["Zorvex overshirt XQ-4471-B"]
    )
    for text in ("lime zorvex", "lime 4471", "Zorvex overshirt"):
        before = ids(shop.search(text, model="zero-shot", k=151)).index("new")
        hits = shop.search(text, k=151)
        assert ids(hits).index("new") <= before
        assert ids(hits[:4]) == ids(shop.search(text, k=4))
    assert sum(hit.captions[0].startswith("green") for hit in shop.search("lime zorvex")) >= 9
    clicked = sorted(shop._engine.store.clicks.queries())
    trained = next(text.replace("lime", "limes") for text in clicked if "lime" in text and is_in_split(text, "train"))
    (tmp_path / "queries").write_text(f"1\t{trained}\n2\tblue\n")
    (tmp_path / "qrels").write_text("1 0 1.png 1\n2 0 2.png 1\n")
    assert shop.evaluate(queries=tmp_path / "queries", qrels=tmp_path / "qrels")["training_log"]["queries"] == 1


@given(st.permutations(range(30)), st.permutations(range(40)), st.lists(st.booleans(), min_size=8, max_size=8))
def test_kept_ranks_are_kept_and_the_rest_stay_in_order(learned, untrained, kept):
    merged = with_ranks_kept(np.array(learned), np.array(untrained[:8]), np.array(kept)).tolist()
    promised = {key: rank for rank, key in enumerate(untrained[:8]) if kept[rank]}
    assert len(set(merged)) == 30
    assert all(merged.index(key) <= rank for key, rank in promised.items())
    others = [key for key in merged if key not in promised]
    assert others == [key for key in learned if key not in promised][: len(others)]


@pytest.mark.parametrize("texts", [("navy shirt", "Navy Shirts", "shirts in navy"), ("t-shirt", "tshirts", "T Shirt")])
def test_a_querys_variants_share_a_split(texts):
    for number in range(30):
        assert len({is_in_split(f"{text} {number}", "train") for text in texts}) == 1


def test_copies_and_variants_share_a_split(collection, tmp_path, monkeypatch):
    # A JPEG must be decoded finely enough to be hashed.
    monkeypatch.setattr(ColourEncoder, "framing", replace(ColourEncoder.framing, resize=128, crop=128))
    rows, random = [], np.random.default_rng(0)
    (tmp_path / "p").mkdir()
    for number in range(40):
        original = Image.fromarray(random.integers(0, 255, (16, 16, 3), np.uint8)).resize((256, 256), Image.BICUBIC)
        original.save(tmp_path / "p" / f"{number}a.png")
        original.resize((200, 200)).save(tmp_path / "p" / f"{number}b.jpg", quality=90)
        paint(tmp_path / "p" / f"{number}c.png", "red", seed=number)
        for copy, group in (("a.png", f"g{number}"), ("b.jpg", ""), ("c.png", f"g{number}")):
            rows.append(
                {"id": f"{number}{copy}", "image": f"{number}{copy}", "label": "xy"[number % 2], "group": group}
            )
    (tmp_path / "p" / "feed.json").write_text(json.dumps(rows))
    collection.index(tmp_path / "p" / "feed.json")
    data = data_of(collection)
    by_number = data.splits[np.argsort([int(item.id[:-5]) for item in collection.items()])].reshape(40, 3)
    assert (by_number == by_number[:, :1]).all()
    assert [int((by_number[:, 0] == split).sum()) for split in ("train", "val", "test")] == [28, 6, 6]
    assert second_half(data.splits == "val", data.labels, data.copies).sum() == 9


def test_a_label_method_reads_regions_wherever_it_is_served(collection, tmp_path):
    grounds, colours = ["white", "black", "blue"], ["red", "green", "yellow"]
    for number in range(90):
        spotted(tmp_path / "p" / f"{number}.png", grounds[number // 30], colours[number % 3], number % 4, 1, number)
    rows = [f"{number}.png,{colours[number % 3]},{colours[number % 3]} spot {number}" for number in range(90)]
    (tmp_path / "p" / "metadata.csv").write_text("\n".join(["file_name,label,caption", *rows]))
    collection.index(tmp_path / "p", encoder="patches")
    searcher = collection._engine.searchers.get(collection.train("blend").name)
    data, pipeline = data_of(collection), searcher.model.pipeline
    assert pipeline.config.region_words == ("green", "red", "yellow")
    assert (data.region_scores.argmax(axis=1) == data.labels.argmax(axis=1)).all()
    in_training = pipeline.project("image", data.images, data.region_scores)
    assert searcher.view.images.rows(data.keys) == pytest.approx(in_training, abs=1e-3)
    item = collection.item("4.png")
    by_item, by_file = (
        searcher.search(Query(target="texts", **one)) for one in ({"likes": [item.id]}, {"images": [item.path]})
    )
    assert [hit.score for hit in by_file] == pytest.approx([hit.score for hit in by_item], abs=0.05)
    assert {hit.labels[0] for hit in by_file} == {"green"}
