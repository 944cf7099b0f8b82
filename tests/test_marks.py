"""Marks correct one query, at once and for good."""

import pytest

from crosslens import Collection
from crosslens.errors import NeedsForceError, QueryError
from crosslens.evaluation.clicks import read_log
from tests.conftest import ids
from tests.fakes import paint
from tests.worlds import NICKNAMES, labelled_folder


@pytest.fixture
def shop(collection, tmp_path):
    collection.index(labelled_folder(tmp_path / "shop", 60))
    return collection


@pytest.mark.parametrize("mode", ["hybrid", "visual", "keyword"])
def test_right_comes_first_and_wrong_is_out_in_any_spelling(shop, mode):
    before = shop.search("red thing", mode=mode, k=60)
    shop.mark("red thing", right=["2.png"], wrong=[before[0].id])
    shop.mark("Red things", right=["5.png", "1.png"])
    for text in ("red thing", " RED  Things "):
        hits = Collection().search(text, mode=mode, k=60)
        assert [(hit.id, hit.weak) for hit in hits[:3]] == [("5.png", False), ("1.png", False), ("2.png", False)]
        assert before[0].id not in ids(hits)
        assert sorted((hit.score for hit in hits), reverse=True) == [hit.score for hit in hits]
    assert "5.png" not in ids(shop.search("red", mode=mode))
    assert shop.unmark("red things") == 4
    assert shop.search("red thing", mode=mode, k=60) == before


def test_the_unmarked_learn(shop):
    shop.mark("lime", right=["1.png", "7.png", "13.png", "19.png"], wrong=["0.png", "2.png"])
    assert {int(hit.id[:-4]) % 6 for hit in shop.search("lime", mode="visual")} == {1}


def test_a_pin_keeps_to_filters_and_pages(collection, feed):
    feed(
        "id,image,title,price", "a,r.png,red boot,10", "b,g.png,green boot,90", "c,b.png,blue hat,20", "d,,gift card,5"
    )
    collection.mark("boots", right=["b", "d"])
    assert ids(collection.search("boots", k=3)) == ["b", "d", "a"]
    assert ids(collection.search("boots under 50", k=2)) == ["d", "a"]
    assert ids(collection.search("boots", where="price=10")) == ["a"]
    assert ids(collection.search("boots without green", k=2)) == ["d", "a"]
    assert ids(collection.search("boots", cursor=collection.search("boots", k=1).next, k=2)) == ["d", "a"]
    assert ids(collection.search("boots", sort="price")) == ["d", "a", "b"]
    assert "d" not in ids(collection.search("boots", like="a", k=1))
    collection.mark("under 50", right=["a"])
    assert ids(collection.search("under 50")) == ["a", "d", "c"]
    assert collection.search("boots", exclude="green")[0].id == "d"
    assert collection.unmark("boots", []) == 0
    collection.mark("boots under 50", right=["b"])
    assert ids(collection.search("boots under 50", k=1)) == ["b"]
    assert "b" not in ids(collection.search("boots under 50", where="price<80"))


def test_marks_follow_their_item_and_guard_its_source(collection, photos, tmp_path):
    collection.index(photos)
    collection.mark("sky", right=["g.png"])
    (photos / "g.png").rename(photos / "moved.png")
    collection.index(photos)
    assert collection.copy(tmp_path / "backup").search("sky")[0].id == "moved.png"
    collection.delete("moved.png")
    assert (collection.marks(), len(collection.search("sky"))) == ([], 2)
    collection.revert("moved.png")
    with pytest.raises(NeedsForceError, match="marks"):
        collection.remove(photos)
    collection.index(paint(tmp_path / "copies" / "copy.png", "green").parent)
    collection.remove(photos)
    assert [(mark.id, mark.right) for mark in collection.marks()] == [("copy.png", True)]


def test_the_command_marks_lists_and_undoes(shop, cli):
    cli("mark", "lime", "--right", "1.png", "--wrong", "2.png")
    cli("mark", "sky", "--right", "2.png")
    listed = cli("mark", "--json")["marks"]
    assert [(one["query"], one["id"], one["right"]) for one in listed] == [
        ("sky", "2.png", True),
        ("lime", "1.png", True),
        ("lime", "2.png", False),
    ]
    assert [one["id"] for one in cli("mark", "Limes", "--undo", "1.png", "--json")["marks"]] == ["2.png"]
    assert "has no mark" in cli("mark", "lime", "--undo", "1.png", ok=False).stderr
    assert "both" in cli("mark", "lime", "--right", "3.png", "--wrong", "3.png", ok=False).stderr
    cli("mark", "lime", "--clear")
    assert len(shop.marks()) == 1
    with pytest.raises(QueryError, match="words"):
        shop.mark(" ", right=["1.png"])


def test_evaluation_is_not_told_the_answer(shop, tmp_path):
    (tmp_path / "queries").write_text("1\tred\n")
    (tmp_path / "qrels").write_text("1 0 1.png 1\n")
    before = shop.evaluate(queries=tmp_path / "queries", qrels=tmp_path / "qrels")
    shop.mark("red", right=["1.png"])
    assert shop.evaluate(queries=tmp_path / "queries", qrels=tmp_path / "qrels") == before


def test_training_learns_from_marks_alone(shop):
    for number in range(120):
        wanted = number % 6
        right = [f"{wanted + 6 * ((number + step) % 10)}.png" for step in range(3)]
        shop.mark(f"{list(NICKNAMES.values())[wanted]} style{number}", right=right, wrong=[f"{(wanted + 1) % 6}.png"])
    assert len(read_log(shop._engine.searchers.snapshot()).queries) == 120
    report = shop.train(learn_from="clicks")
    assert (report.used[0].amount, report.used[0].method, report.activated) == ("480 marks", "facets", True)
    assert report.validation.before < 0.9  # the held-out queries' own marks did not answer them
    assert {int(hit.id[:-4]) % 6 for hit in shop.search("lime please", k=6)} == {1}
