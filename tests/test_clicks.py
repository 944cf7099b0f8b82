import itertools
import json

import numpy as np
import pytest
import torch

from crosslens.errors import ModelError, QueryError, SourceError
from crosslens.evaluation.clicks import position_bias, read_log
from crosslens.models.tagging import Voters
from crosslens.training.data.clicks import ClickData
from crosslens.training.methods import METHODS
from crosslens.training.methods.amc import click_margin_loss
from tests.conftest import ids, sql
from tests.fakes import paint
from tests.worlds import NICKNAMES, click_log, labelled_folder

UBI = [
    {
        "action_name": "click",
        "query_id": "a",
        "event_attributes": {"object": {"object_id": "g.png"}, "position": {"ordinal": 2}},
    },
    {"query_id": "a", "user_query": "Lime", "query_response_hit_ids": ["r.png", "g.png", "nobody"]},
    {"action_name": "hover", "query_id": "a", "event_attributes": {"object": {"object_id": "r.png"}}},
]
TRIADS, IMPRESSIONS = [("lime", 2, -1, 3)], [("lime", 1, 1, 0), ("lime", 2, 2, 1)]
LOGS = {
    "triads.csv": ("Clicks in May\n\nQuery;Item ID;Click count\nLime ;g.png;3\nx;nobody;1\n", TRIADS),
    "TrainClickLog.tsv": ('g.png\tlime\t3\nnobody\t"open quote\t1\n', TRIADS),
    "shown.tsv": (
        "search_id\tquery\tid\tposition\tclicked\n1\tlime\tr.png\t1\t\n1\tlime\tg.png\t2\tTRUE\n1\tlime\tnobody\t3\tno\n",
        IMPRESSIONS,
    ),
    "no-ids.csv": ("query,id,rank,clicked\nlime,r.png,1,0\nlime,g.png,2,1\nlime,nobody,3,0\n", IMPRESSIONS),
    "ubi.jsonl": ("\n".join(map(json.dumps, UBI)), IMPRESSIONS),
    "ubi.json": (json.dumps(UBI[::-1]), IMPRESSIONS),
}


def stored(collection):
    return sql(
        collection, "SELECT query, item, position, clicks FROM clicks JOIN searches ON key = search ORDER BY 1, 2, 4"
    )


@pytest.fixture
def pair(collection, tmp_path):
    for name in ("red", "green"):
        collection.index(paint(tmp_path / name / f"{name[0]}.png", name).parent)
    return collection


@pytest.fixture
def shop(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "shop"))
    collection.import_clicks(click_log(tmp_path / "clicks.tsv"))
    return collection


@pytest.mark.parametrize("name", LOGS)
def test_each_layout_counts_once_and_reports_unknown_ids(pair, tmp_path, name):
    text, expected = LOGS[name]
    (tmp_path / name).write_text(text)
    for _ in range(2):
        report = pair.import_clicks(tmp_path / name)
        assert (report.unknown_rows, report.unknown_examples) == (1, ["nobody"])
        assert stored(pair) == expected
    assert [row[1] for row in pair._engine.store.clicks.tallies(10)] == [row[1] for row in expected]


def test_a_log_that_has_grown_adds_only_its_new_rows(pair, tmp_path):
    for text in ("lime,g.png\nlime,g.png\n", "lime,g.png\nlime,g.png\nrose,r.png\n"):
        (tmp_path / "log.csv").write_text("query,id\n" + text)
        pair.import_clicks(tmp_path / "log.csv")
    assert pair.status().clicks == 3


@pytest.mark.parametrize(
    ("text", "message"), [("query,id,clicks\nx,r.png,many\n", "row 2: 'many'"), ("a,b\n1,2\n", "need a header")]
)
def test_bad_logs(pair, tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(SourceError, match=message):
        pair.import_clicks(tmp_path / "log.csv")


def test_position_bias_is_not_confused_with_relevance():
    random = np.random.default_rng(0)
    pairs, ctr = np.repeat(np.arange(2000), 6), np.linspace(0.9, 0.05, 2000)
    positions = (1 + pairs / 200 + random.integers(6, size=len(pairs))).astype(int)  # better items are shown higher
    clicks = random.binomial(20, ctr[pairs] * positions**-0.6)
    assert position_bias(positions, pairs, np.full(len(pairs), 20), clicks) == pytest.approx(positions**-0.6, rel=0.15)


def test_whole_queries_are_held_out(shop):
    log = read_log(shop._engine.searchers.snapshot())
    parts = [set(log.part(name).queries) for name in ("train", "choosing", "deciding", "test")]
    assert all(parts)
    assert sum(map(len, parts)) == len(set.union(*parts)) == len(log.queries)


def test_the_margin_loss_sets_clicked_items_against_unclicked_ones(shop):
    searcher = shop._engine.searchers.get()
    data, rows = ClickData(read_log(searcher.snapshot), searcher), torch.arange(20)
    clicked = torch.zeros(len(data), 150)
    clicked[data.log.query_numbers, data.log.items - 1] = torch.tensor(data.log.clicks > 0).float()
    loss = click_margin_loss(
        data, rows, lambda texts, items: 0.4 * clicked[rows][:, items], METHODS["amc"].settings({"margin": 1})
    )
    assert loss.item() == pytest.approx(3 * (1 - 0.4))


def test_clicks_teach_words_for_queries_that_are_not_in_the_log(shop):
    def limes():
        return sum(hit.captions[0].startswith("green") for hit in shop.search("lime please", k=20))

    before, report = limes(), shop.train(learn_from="clicks")
    assert (report.learned_from, report.activated) == ("clicks", True), report
    assert before < 12 < 18 < limes()


def test_every_word_of_a_query_must_be_met(collection, tmp_path):
    """Simulated shoppers want two colours at once. No logged query asks for lime with sky."""
    pairs = list(itertools.combinations(NICKNAMES, 2))
    for number in range(150):
        paint(tmp_path / "shop" / f"{number}.png", *pairs[number % 15], seed=number)
    random, lines = np.random.default_rng(0), ["search_id,query,id,position,clicked"]
    for search in range(1500):
        if (wanted := pairs[search % 15]) != ("green", "blue"):
            query = f"{NICKNAMES[wanted[0]]} {NICKNAMES[wanted[1]]} style{random.integers(20)}"
            shown = enumerate(random.choice(150, 12, replace=False), 1)
            lines += [f"{search},{query},{item}.png,{place},{int(pairs[item % 15] == wanted)}" for place, item in shown]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    collection.index(tmp_path / "shop")
    assert collection.train(clicks=tmp_path / "log.csv").method == "facets"
    hits = collection.search("lime sky", k=150, explain=True)
    assert {pairs[int(hit.id[:-4]) % 15] for hit in hits[:10]} == {("green", "blue")}
    only_green = next(hit for hit in hits if pairs[int(hit.id[:-4]) % 15] == ("red", "green"))
    assert only_green.explanation["query_words"]["lime"] > 5 * only_green.explanation["query_words"]["sky"]
    collection.update(hits[0].id, captions=["its first caption"])  # which the model has no weights for
    captioned = next(hit for hit in collection.search("lime sky", k=150, explain=True) if hit.id == hits[0].id)
    assert captioned.explanation["query_words"] == pytest.approx(hits[0].explanation["query_words"], abs=1e-3)
    unheard = collection.search("yellow", explain=True)[0]
    assert unheard.score == pytest.approx(sum(unheard.explanation["terms"].values()), abs=1e-3)


def test_a_useless_or_small_log_changes_nothing(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "shop"))
    (tmp_path / "small.csv").write_text("query,id\nlime,1.png\n")
    with pytest.raises(ModelError, match="too few"):
        collection.train(clicks=tmp_path / "small.csv", learn_from="clicks")
    assert not collection.train(clicks=click_log(tmp_path / "noise.tsv", useful=False), learn_from="clicks").activated


def test_clicks_build_on_labels(shop):
    shop.train("blend")
    shop.train("adapter", name="both")
    graphs = [shop._engine.models.load(name).pipeline.graphs for name in ("blend-1", "both")]
    assert graphs[0]["image"].content == graphs[1]["image"].content


@pytest.mark.slow
def test_amc_stores_regions_reranks_and_explains(shop, tmp_path, cli):
    shop.train("amc", name="amc", settings={"epochs": 25, "learning_rate": 0.01})
    shop.index(paint(tmp_path / "new" / "wordless.png", "green", seed=999).parent)
    assert shop._engine.searchers.snapshot().vectors.grid_of(np.arange(1, 152))[1].all()
    hits = cli("search", "lime style3", "--model", "amc", "--explain", "-k", 151, "--json")["hits"]
    assert sum(hit["id"] == "wordless.png" or hit["captions"][0].startswith("green") for hit in hits[:10]) >= 9
    whys = {hit["id"]: hit["explanation"] for hit in hits}
    assert whys["wordless.png"]["pixels"] == 1
    why = whys["1.png"]
    assert "green" in why["keywords"]
    assert [why["pixels"] + why["words"], sum(why["keywords"].values()), np.sum(why["regions"])] == pytest.approx(
        [1] * 3, abs=1e-2
    )
    assert ids(shop.search("lime", model="amc", k=5, offset=5)) == ids(shop.search("lime", model="amc"))[5:]
    assert "regions" not in shop.search("lime", model="amc", mode="visual", explain=True)[0].explanation


def test_amc_learns_from_captions_alone(shop):
    report = shop.train("amc", learn_from="captions", settings={"epochs": 20, "learning_rate": 0.01, "margin": 0.2})
    assert report.test.after > 0.15  # chance is .04
    assert shop.evaluate(report.name)["text_to_image"]["map"] > 0.55


def test_no_image_votes_for_itself():
    voters = Voters(np.array([1, 2]), np.eye(2, dtype=np.float32), [["own"], ["other"]])
    assert voters.suggest(np.array([1]), np.eye(2, dtype=np.float32)[:1], 5) == [[("other", 1.0)]]


def test_suggestions_stay_apart_from_keywords(shop, tmp_path):
    shop.index(paint(tmp_path / "new" / "x.png", "blue", seed=999).parent)
    assert "blue" in dict(shop.tag(["x.png"], k=4)["x.png"])
    assert (list(shop.tag("x.png")), shop.tag([])) == (["x.png"], {})
    for wrong in ({"vocabulary": "red"}, {"k": 0}, {"image": b""}):
        with pytest.raises(QueryError, match=r"a list|at least|not both"):
            shop.tag(["x.png"], **wrong)
    assert shop.tag(["x.png"], vocabulary=["red", "blue sky"], k=1)["x.png"][0][0] == "blue sky"
    assert (shop.item("x.png").keywords, shop.item("x.png").suggested_keywords) == ([], ["blue sky"])
    assert shop.search("sky", mode="keyword") == []


def test_judged_queries_and_clicktures_protocol(pair, tmp_path):
    (tmp_path / "queries").write_text("1\tgreen\n2\tred\n")
    (tmp_path / "qrels").write_text("1 0 r.png 1\n1 0 g.png 0\n2 0 r.png 2\n2 0 gone.png 2\n")
    found = pair.evaluate(queries=tmp_path / "queries", qrels=tmp_path / "qrels")["text_to_image"]
    assert (found["map"], found["mrr"]) == (0.5, 0.75)
    (tmp_path / "dev").write_text("green\tg.png\tGood\ngreen\tr.png\tExcellent\nred\tr.png\tBad\n")
    found = pair.evaluate(qrels=tmp_path / "dev", judged_only=True, measures=["ndcg@2", "dcg@2"])["text_to_image"]
    second = 1 / np.log2(3)
    assert [found["ndcg@2"], found["dcg@2"]] == pytest.approx(
        [(3 + 7 * second) / (7 + 3 * second), (3 + 7 * second) / (7 + 7 * second)]
    )
    assert found["queries_kept"] == {"ndcg@2": 1, "dcg@2": 1}


def test_a_query_never_sees_its_own_answer(shop, tmp_path):
    (tmp_path / "qrels").write_text("1 0 7.png 1\n")
    for text, mode in (("green thing 7", "visual"), ("cool", "hybrid")):
        (tmp_path / "queries").write_text(f"1\t{text}\n")
        assert shop.evaluate(queries=tmp_path / "queries", qrels=tmp_path / "qrels")["mode"] == mode
    assert (
        shop.evaluate(queries=tmp_path / "queries", qrels=tmp_path / "qrels", mode="keyword")["text_to_image"]["map"]
        == 0
    )


def test_logs_that_only_begin_alike_both_count(pair, tmp_path):
    days = ["lime,g.png,500\nrose,r.png,1\n", "lime,g.png,500\nrose,r.png,2\n", "lime,g.png,500\nleaf,g.png,3\n"]
    later = [days[1] + "leaf,g.png,7\n", days[0], days[1], "lime,g.png,500\n"]
    new = []
    for text in days + later:
        (tmp_path / "log.csv").write_text("query,id,clicks\n" + text)
        new.append(pair.import_clicks(tmp_path / "log.csv").new_clicks)
    assert (new, pair.status().clicks) == ([501, 502, 503, 7, 0, 0, 0], 1513)
