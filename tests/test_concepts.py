"""Labels teach their names at once."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosslens import Collection
from crosslens.errors import QueryError, UnknownItemError
from crosslens.index import two_stage
from crosslens.index.whitening import Whitener, Whitening
from crosslens.search.feedback import classifier
from crosslens.terms import spelling_key
from tests.conftest import ROOT, ids
from tests.fakes import paint, spotted
from tests.test_training import WITHOUT_TORCH

GROUNDS = ("white", "black", "blue")
SPOTS = ("red", "green", "yellow", None, None, None)


def name(ground, spot, number):
    return f"{ground[:3]}{(spot or 'none')[:3]}{number}.png"


def with_spot(spot, grounds=GROUNDS):
    return {name(ground, spot, number) for ground in grounds for number in range(24) if SPOTS[number % 6] == spot}


@pytest.fixture
def spots(collection, tmp_path):
    """Each picture is a plain ground, and half have a small spot. Berta is the red one."""
    for shade, ground in enumerate(GROUNDS):
        for number in range(24):
            spot, seed = SPOTS[number % 6], 100 * shade + number
            spotted(tmp_path / "p" / name(ground, spot, number), ground, spot or ground, number % 4, shade, seed)
    collection.index(tmp_path / "p", encoder="patches")
    return collection


BERTA = ["whired0.png", "blared6.png", "blured12.png"]


@pytest.mark.parametrize("large", [False, True])
def test_a_name_finds_its_examples_and_then_their_like(spots, monkeypatch, large):
    if large:
        monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 10)
        spots = Collection()
    assert not spots.search("Berta").total
    spots.label(BERTA, add=["Berta"])
    for text in ("Berta", " berta", "BERTAS", "photos of Berta"):
        hits = spots.search(text, k=20)
        assert (set(ids(hits[:3])), set(ids(hits[:12]))) == (set(BERTA), with_spot("red"))
        assert ([hit.weak for hit in hits], hits.total) == ([False] * 12 + [True] * 8, 12)
        assert hits.concepts == ["Berta"]
        assert all(first.score >= second.score for first, second in itertools.pairwise(hits))
    spots.label(BERTA, remove=["bertas"])
    assert (spots.search("Berta").total, spots.status().labels) == (0, {})


def test_one_example_is_enough(collection, tmp_path):
    for number in range(30):
        paint(tmp_path / "p" / f"{number}.png", ["red", "green", "blue", "white", "black"][number % 5], seed=number)
    collection.index(tmp_path / "p")
    collection.label("1.png", add=["Kermit"])
    hits = collection.search("kermit", k=6)
    assert (hits[0].id, {int(hit.id[:-4]) % 5 for hit in hits}) == ("1.png", {1})


def test_a_name_composes_with_words_other_names_and_negations(spots):
    spots.label(BERTA, add=["Berta"])
    spots.label(["whigre1.png", "blagre7.png", "blugre13.png"], add=["Old Rex"])
    for text in ("Berta on blue", "blue with Berta", "Berta's blue"):
        assert set(ids(spots.search(text, matches=True))) == with_spot("red", ["blue"])
        assert set(ids(spots.search(text, k=4))) == with_spot("red", ["blue"])
    assert set(ids(spots.search("Berta OR old rex", k=99, matches=True))) == with_spot("red") | with_spot("green")
    assert all(hit.labels for hit in spots.search("Berta or old rex", k=6))
    assert spots.search("Berta and Old Rex").total == 0
    for found in (spots.search("blue without Berta", k=99), spots.search("blue", exclude="Berta", k=99)):
        assert found.total == 20
        assert not {hit.id for hit in found[:20]} & with_spot("red")


def test_counter_examples_tell_a_thing_from_its_kind(collection, tmp_path):
    kinds = [("red", "red", "white"), ("red", "red", "black"), ("green",), ("blue",), ("yellow",), ("blue", "green")]
    for number in range(60):
        paint(tmp_path / "p" / f"{number}.png", *kinds[number % 6], seed=number)
    collection.index(tmp_path / "p")

    def margin():
        scores = {int(hit.id[:-4]): hit.score for hit in collection.search("Berta", k=60, mode="visual")}
        return np.mean([scores[n] for n in (24, 30, 36)]) / np.mean([scores[n] for n in (25, 31, 37)])

    collection.label(["0.png", "6.png", "12.png", "1.png"], add=["Berta"])
    before = margin()
    collection.label(add=["Berta"], counter_examples=["1.png", "7.png", "13.png"])
    assert collection.item("1.png").labels == []
    assert not 0 < margin() < 1.2 * before
    assert {int(hit.id[:-4]) % 6 for hit in collection.search("Berta", matches=True, k=60)} == {0}
    assert "7.png" not in ids(collection.search("Berta", k=60))
    collection.label("7.png", add=["Berta"])
    collection.label(remove=["Berta"], counter_examples=["13.png"])
    assert [mark.id for mark in collection.marks("berta")] == ["1.png"]


def test_a_tables_labels_teach_but_leave_ordinary_words_alone(spots, tmp_path):
    def found(text):
        return [(hit.id, hit.weak) for hit in spots.search(text, k=72) if not hit.labels and hit.id not in labelled]

    labelled = dict.fromkeys(BERTA, "Berta") | dict.fromkeys(["blanon3.png", "blanon4.png", "blanon5.png"], "green")
    before = [found(text) for text in ("green", "green on white")]
    (tmp_path / "p" / "metadata.csv").write_text("\n".join(["file_name,label", *map(",".join, labelled.items())]))
    spots.index(tmp_path / "p")
    assert [found(text) for text in ("green", "green on white")] == before
    assert set(ids(spots.search("Berta", matches=True, k=72))) == with_spot("red")


def test_a_label_is_not_read_as_a_date_a_negation_or_a_keyword(spots):
    spots.update("whinon3.png", keywords=["Berta"], fields={"date": "2019-05-06"})
    for label in ("May 2019", "Not Mine", "Berta"):
        spots.label(BERTA, add=[label])
        hits = spots.search(label, matches=True, k=72)
        assert (hits.understood, set(ids(hits)) - {"whinon3.png"}) == ([], with_spot("red"))
    assert spots.search("Berta in 2019").understood == ["date=2019"]


def test_a_filler_is_no_label_within_a_query(spots):
    before = [spots.search(text) for text in ("photos of green", "show me green")]
    spots.label(BERTA, add=["photos", "me"])
    assert [ids(spots.search(text)) for text in ("photos of green", "show me green")] == list(map(ids, before))
    assert spots.search("me on blue").concepts == ["me"]


def test_taking_back_leaves_a_table_its_say(collection, feed):
    feed("id,image,label", "a,r.png,", "b,g.png,Daisy")
    assert collection.label("a", remove=["Daisy"]) == 0
    assert collection.label(add=["Daisy"], counter_examples=["b"]) == 1
    feed("id,image,label", "a,r.png,Daisy", "b,g.png,Daisy")
    assert [item.labels for item in collection.items()] == [["Daisy"], []]
    collection.label(remove=["Daisy"], counter_examples=["b"])
    assert collection.item("b").labels == ["Daisy"]
    with pytest.raises(QueryError, match="empty"):
        collection.label("a", add=[" "])


def test_names_that_are_spelled_alike_stay_apart(spots):
    spots.label(BERTA, add=["Andrea"])
    spots.label([BERTA[0], "whigre1.png"], add=["Andreas"])
    assert [set(ids(spots.search(text, mode="keyword", k=size))) for text, size in (("andrea", 3), ("andreas", 2))] == [
        set(BERTA),
        {BERTA[0], "whigre1.png"},
    ]
    spots.mark("Andreas", right=["whinon3.png"])
    spots.label([BERTA[0], "whinon3.png"], remove=["Andreas"])
    assert (spots.item(BERTA[0]).labels, len(spots.marks())) == (["Andrea"], 1)


def test_a_name_goes_with_an_example_and_in_any_spacing(spots):
    spots.label(BERTA, add=["Sun Flower"])
    assert set(ids(spots.search("sunflower", like="blunon3.png", k=3))) <= with_spot("red", ["blue"])
    assert set(ids(spots.search("sunflower", mode="keyword"))) == set(BERTA)
    spots.label(add=["Sun Flower"], counter_examples=["blured0.png"])
    assert "blured0.png" not in ids(spots.search("sunflower on blue", k=72))
    spots.update("blured0.png", labels=["Sun Flower"])
    assert "blured0.png" in ids(spots.search("sunflower", k=4))


def test_hidden_labels_teach_nothing_and_keyword_mode_finds_only_the_labelled(spots):
    before = spots.search("Berta", columns=["text"])
    spots.label(BERTA, add=["Berta"], counter_examples=[before[0].id])
    assert [(hit.id, hit.score) for hit in spots.search("Berta", columns=["text"])] == [(h.id, h.score) for h in before]
    assert set(ids(spots.search("Berta", mode="keyword"))) == set(BERTA)
    assert set(ids(spots.search("Berta", mode="visual", k=12))) == with_spot("red")


def test_another_process_sees_a_label_at_once_without_torch(spots):
    spots.search("Berta")
    command = [sys.executable, "-c", WITHOUT_TORCH]
    subprocess.run([*command, "label", "Berta", *BERTA], cwd=ROOT, check=True)
    assert spots.search("Berta").total == 12
    assert (
        "12 matches" in subprocess.run([*command, "search", "Berta"], cwd=ROOT, capture_output=True, text=True).stderr
    )


def test_offers_are_unlabelled_likely_and_not_asked_twice(spots, cli):
    cli("label", "Berta", *BERTA, "--not", "whired6.png")
    offered = cli("label", "berta", "-k", 4, "--json")["to_confirm"]
    assert len(offered) == 4
    assert {one["id"] for one in offered} <= with_spot("red") - {*BERTA, "whired6.png"}
    assert len(spots.to_confirm("Berta", k=500)) == 68
    assert "No picture has the label" in cli("label", "Rex", ok=False).stderr


def test_a_bad_request_changes_nothing(spots):
    with pytest.raises(UnknownItemError):
        spots.label(BERTA, add=["Berta"], counter_examples=["nobody.png"])
    with pytest.raises(QueryError, match="cannot be both"):
        spots.label(BERTA, add=["Berta"], counter_examples=BERTA[:1])
    assert (spots.status().labels, spots.marks()) == ({}, [])


def test_a_collection_of_one_or_of_labelled_items_alone(collection, photos, feed):
    feed("id,image,title", "a,r.png,first", "b,,no picture")
    collection.label(["b"], add=["Rex"])
    assert ids(collection.search("Rex", matches=True)) == ["b"]
    collection.label(["a"], add=["Rex"])
    assert set(ids(collection.search("Rex", matches=True))) == {"a", "b"}
    assert collection.to_confirm("Rex") == []


@given(st.integers(1, 12), st.integers(0, 5), st.integers(0, 99))
def test_the_classifier_is_ridge_regression(positives, negatives, seed):
    random = np.random.default_rng(seed)
    vectors, mean = random.standard_normal((positives + negatives, 9), np.float32), np.ones(9, np.float32)
    mixing = random.standard_normal((9, 20))
    covariance, positive = mixing @ mixing.T, np.arange(len(vectors)) < positives
    whitener = Whitener(mean, np.linalg.inv(covariance).astype(np.float32))
    fitted = classifier.fit(classifier.Examples(positive, vectors, None), Whitening(whitener, None), None)
    x = vectors - mean
    noise = classifier.NOISE * np.mean([row @ whitener.precision @ row for row in x])
    assert fitted.whole == pytest.approx(np.linalg.solve(x.T @ x + noise * covariance, x.T @ positive), abs=1e-3)


@pytest.mark.parametrize(
    "spellings",
    [
        ("red t-shirt", "Red T Shirts", "the red  tshirts!"),
        ("dress", "dresses"),
        ("puppy", "Puppies"),
        ("café", "CAFE", "cafe\u0301s"),
        ("men's watch", "mens watches", "men’s watch"),
        ("bus", "buses"),
        ("lens", "lenses"),
        ("shoe laces", "shoelace"),
        ("black & white scarf", "black and white scarves"),
        ("東京 タワー", "東京タワー"),
    ],
)
def test_spelling_variants_share_a_key(spellings):
    assert len(set(map(spelling_key, spellings))) == 1


@pytest.mark.parametrize(
    "texts",
    [
        ("train", "training"),
        ("glass", "glasses"),
        ("Julie", "July"),
        ("ski", "sky"),
        ("dog chases cat", "cat chases dog"),
        ("size 9.5", "size 95"),
        ("<50", ">50"),
        ("★", "★★"),
    ],
)
def test_other_texts_do_not(texts):
    assert len(set(map(spelling_key, texts))) == 2
