import json
import logging
import math
import shutil
import sqlite3

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crosslens.errors import QueryError
from crosslens.search.bm25 import KeywordIndex
from tests.conftest import ids
from tests.fakes import paint

CATALOGUE = [
    ("shirts/red.png", ["red"], {"title": "Crimson shirt", "sku": "AB-1234", "price": 10, "date": "2020-05-01"}),
    (
        "shirts/blue.png",
        ["blue"],
        {"title": "Navy shirts", "sku": "AB-1235", "price": 25.5, "date": "2021-12-31T23:00"},
    ),
    ("flags/two.png", ["red", "blue"], {"title": "Crème brûlée", "label": "Flag", "price": 100}),
    ("flags/old/g.png", ["green"], {"title": "東京タワーの夜景", "keywords": ["Scarlett Red"], "label": "flag"}),
    ("y.png", ["yellow"], {"title": 'NOT a "real" t-shirt: 红色连衣裙'}),
    ("wordless.png", ["red"], {}),
]


@pytest.fixture
def shop(collection, tmp_path):
    for seed, (name, colours, _) in enumerate(CATALOGUE):
        paint(tmp_path / "shop" / name, *colours, seed=seed)
    lines = [json.dumps({"file_name": name} | cells) for name, _, cells in CATALOGUE]
    (tmp_path / "shop" / "metadata.jsonl").write_text("\n".join(lines))
    collection.index(tmp_path / "shop")
    return collection


def test_text_image_both_and_not(shop, tmp_path):
    example = paint(tmp_path / "example.png", "blue", seed=99)
    assert ids(shop.search("green", k=1)) == ["flags/old/g.png"]
    assert ids(shop.search(image=example, k=2)) == ["shirts/blue.png", "flags/two.png"]
    assert ids(shop.search("red", image=example, mode="visual", k=1)) == ["flags/two.png"]
    assert ids(shop.search("red blue", mode="visual", k=1)) == ["flags/two.png"]
    assert ids(shop.search("red blue", exclude="red", mode="visual", k=1)) == ["shirts/blue.png"]
    assert ids(shop.search("shirt", exclude="navy", mode="keyword")) == ["shirts/red.png", "y.png"]


def test_vector_search_gives_plain_cosines(shop):
    (hit,) = shop.search(vector=5 * np.eye(64)[3], k=1)
    assert (hit.id, hit.score) == ("y.png", pytest.approx(1 / math.hypot(1, 0.3), abs=1e-3))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("AB-1235", "shirts/blue.png"),
        ("ab1234", "shirts/red.png"),
        ("red ab-1235", "shirts/blue.png"),
        ("scarlett red", "flags/old/g.png"),
    ],
)
def test_an_exact_code_or_name_comes_first(shop, text, first):
    hit = shop.search(text)[0]
    assert (hit.id, hit.weak) == (first, False)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("creme BRULEE", "flags/two.png"),
        ("東京", "flags/old/g.png"),
        ("タワー", "flags/old/g.png"),
        ("裙", "y.png"),
        ("连衣裙", "y.png"),
        ("NOT", "y.png"),
        ('"real', "y.png"),
        ("-real*", "y.png"),
        ("old", "flags/old/g.png"),
    ],
)
def test_words_are_found_in_any_script_and_operators_are_text(shop, text, found):
    assert ids(shop.search(text, mode="keyword")) == [found]


def test_an_item_without_words_is_not_buried(shop):
    assert set(ids(shop.search("red shirt", k=2))) == {"shirts/red.png", "wordless.png"}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(min_size=1).filter(str.strip))
def test_any_text_can_be_searched(shop, text):
    assert len(shop.search(text)) == len(CATALOGUE)


def test_bm25_orders_as_sqlite_does(collection, tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list("bcdefghjklmnopqr"), random.integers(1, 9))) for _ in range(60)]
    for number, text in enumerate(texts):
        paint(tmp_path / "p" / f"{number:02}.png", "red").with_suffix(".txt").write_text(text)
    collection.index(tmp_path / "p")
    peer = sqlite3.connect(":memory:")
    peer.execute("CREATE VIRTUAL TABLE t USING fts5 (text)")
    peer.executemany("INSERT INTO t VALUES (?)", zip(texts))
    keys, expected = np.array(peer.execute("SELECT rowid, -bm25(t) FROM t('c')").fetchall()).T
    ours = KeywordIndex(collection._engine.searchers.snapshot()).match("c").scores
    assert np.flatnonzero(ours).tolist() == keys.tolist()
    assert np.allclose(ours[ours > 0] / ours.max(), expected / expected.max())


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (["price=10"], {0}),
        (["Price >= 25,5"], {1, 2}),
        (["price=10..99", "price!=10"], {1}),
        (["price<25.5"], {0}),
        (["price=..25.5"], {0, 1}),
        (["date=2021"], {1}),
        (["date<=2021-12-31"], {0, 1}),
        (["date>2020"], {1}),
        (["date=2020-05..2021-11"], {0}),
        (["date=1 May 2020"], {0}),
        (["label=FLAG"], {2, 3}),
        (["label!=flag", "folder!=shirts/"], {4, 5}),
        (["folder=flags"], {2, 3}),
        (["folder=flags/old"], {3}),
        (["folder=flag"], set()),
        (["sku=ab-1234|AB-1235"], {0, 1}),
        (["keyword=scarlett red"], {3}),
        (["id=y.png"], {4}),
        (["sku=' OR 1=1 --"], set()),
    ],
)
def test_filters_are_exact_and_leave_scores_alone(shop, where, expected):
    everything = {hit.id: hit.score for hit in shop.search("red shirt")}
    found = {hit.id: hit.score for hit in shop.search("red shirt", where=where)}
    assert found == {CATALOGUE[place][0]: everything[CATALOGUE[place][0]] for place in expected}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " ", "target": "texts"}, "nothing to rank"),
        ({"text": "x", "where": "colour=red"}, "no field 'colour'.*price"),
        ({"text": "x", "where": "price"}, "Cannot read the filter"),
        ({"text": "x", "where": "date>01/02/2020"}, "could be"),
        ({"text": "x" * 10_001}, "limit"),
        ({"text": "x", "k": 0}, "at least 1"),
        ({"image": b"text"}, "not an image"),
        ({"image": "nowhere.jpg"}, "No such file"),
        ({"vector": [1, 2]}, "64 numbers"),
        ({"vector": [math.nan] * 64}, "finite"),
    ],
)
def test_bad_queries_say_what_is_wrong(shop, options, message):
    with pytest.raises(QueryError, match=message):
        shop.search(**options)


def test_a_long_query_is_cut_with_a_message(shop, caplog):
    with caplog.at_level(logging.WARNING):
        assert shop.search("green " * 70)[0].id == "flags/old/g.png"
    assert "was cut" in caplog.text


def test_captions_are_ranked_by_an_image_or_a_text(shop, tmp_path):
    (tmp_path / "shop" / "wordless.txt").write_text("something green\nsomething red")
    shop.index(tmp_path / "shop")
    assert shop.search(image=tmp_path / "shop/shirts/red.png", target="texts")[0].text == "something red"
    assert shop.search("navy", target="texts")[0].text == "Navy shirts"
    assert len(shop.search("navy", target="texts", where="folder=flags")) == 2


def test_weak_hits_are_marked_not_hidden(shop):
    assert [hit.weak for hit in shop.search("black")] == [True] * 6
    assert [hit.id for hit in shop.search("yellow") if not hit.weak] == ["y.png"]
    assert [hit.id for hit in shop.search("navy") if not hit.weak] == ["shirts/blue.png"]


def test_duplicates_and_export(shop, tmp_path):
    shutil.copy(tmp_path / "shop/y.png", tmp_path / "shop/z.png")
    shop.index(tmp_path / "shop")
    assert [ids(group) for group in shop.duplicates()] == [["y.png", "z.png"]]
    assert shop.export(tmp_path / "out.parquet") == 7
    row = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()[0]
    assert (row["id"], row["captions"], json.loads(row["fields"])["price"]) == ("shirts/red.png", ["Crimson shirt"], 10)
    assert shop.search(vector=row["vector"])[0].key == row["key"]
