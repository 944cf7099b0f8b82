"""Slips, prefixes, partial codes and completions."""

import numpy as np
import pytest

from tests.conftest import ids
from tests.fakes import ColourEncoder

ENGLISH = {"flo", "flos", "frying"}  # as if "flo" were a noun
ENGLISH |= {"red", "green", "blue", "sweat", "yellow", "shoes", "shirt", "shorts", "short", "skirt", "sun", "bench"}


@pytest.fixture(autouse=True)
def knows_english(monkeypatch):
    monkeypatch.setattr(ColourEncoder, "usual_case", lambda _, word: "lower" if word.lower() in ENGLISH else "rare")


@pytest.fixture
def shop(feed, collection):
    feed(
        "id,image,title,brand,sku,tags",
        "1,r.png,Running shoes,Adidas,AD-48213-M,sport",
        "2,g.png,Linen shirt,Fabindia,FB-77120-L,summer",
        "3,b.png,Redwood flip flops,Adidas,AD-90011-S,summer",
        "4,b.png,Round sunglasses,Ray-Ban,RB-3447,summer",
        "5,g.png,Oxford shirt,Arrow,AR-1000,office",
    )
    return collection


@pytest.mark.parametrize(
    ("typed", "meant", "first"),
    [
        ("adiddas shoes", "adidas shoes", "1"),
        ("Fabnidia", "fabindia", "2"),
        ("sunglsases", "sunglasses", "4"),
        ("flipflops", "flip flops", "3"),
        ("adidas sh", "adidas shoes", "1"),
        ("linen sh", "linen shirt", "2"),
        ("sun", "sunglasses", "4"),
        ("flip flo", "flip flops", "3"),
        ("oxfrd shirt in", "oxford shirt in", "5"),
    ],
)
def test_slips_and_prefixes_find_their_products(shop, typed, meant, first):
    results = shop.search(typed)
    assert (results.corrected, results[0].id, results[0].weak) == (meant, first, False)
    assert shop.search(typed, literal=True).corrected is None


@pytest.mark.parametrize("typed", ["skirt", "flo", "frying flo", "red", "sun shirt", "AD-48213-M", "zzzzz", "shirts"])
def test_a_real_word_is_left_alone(shop, typed):
    assert shop.search(typed).corrected is None


def test_a_photo_search_is_not_finished_from_file_names(collection, photos):
    (photos / "r.png").rename(photos / "Sunderland beach.png")
    collection.index(photos)
    found = [collection.search(text).corrected for text in ("sun", "bench", "Sunderlnad")]
    assert found == [None, None, "sunderland"]


@pytest.mark.parametrize("typed", ["AD-48213", "ad48", "48213", "48213-M", "shoes AD-482"])
def test_a_partial_code_comes_first(shop, typed):
    assert ids(shop.search(typed, matches=True))[0] == "1"


def test_only_a_brands_own_products_match_it(feed, collection, monkeypatch):
    feed("id,image,title", "1,r.png,Scarlet hat", "2,r.png,Other hat", "3,g.png,Red scarf")
    monkeypatch.setattr(ColourEncoder, "_word", lambda *_: np.eye(64)[0])  # every word looks red
    assert [collection.search(text).total for text in ("scarlet", "red")] == [1, 3]


def test_completions(shop, cli):
    def offered(text):
        return [(one.kind, one.text) for one in shop.complete(text)]

    assert offered("adi") == offered("adiddas") == [("brand", "Adidas")]
    assert offered("shi") == [("word", "shirt"), ("title", "Linen shirt"), ("title", "Oxford shirt")]
    assert offered("Adidas s")[:3] == [("word", f"Adidas {word}") for word in ("summer", "shoes", "sport")]
    assert ("brand", "Ray-Ban") in offered("ray-b")
    assert ("word", "ray-round") not in offered("ray-r")
    assert offered("SUM") == [("keyword", "summer")]
    assert offered("ad-90") == [("sku", "AD-90011-S")]
    assert offered("") == offered("%") == offered("qqq") == offered("x" * 5000) == []
    shop.record_events([{"query_id": "1", "user_query": "Shiny shoes"}])
    assert cli("complete", "shi", "-k", 1, "--json") == {"completions": [{"text": "shiny shoes", "kind": "query"}]}
    shop.delete("4")
    assert offered("sung") == []
