"""The match set, with its total, facets, order, groups and pages."""

import json

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.generate import write_shard
from crosslens import Collection
from crosslens.encoders.base import unit
from crosslens.errors import QueryError
from crosslens.index import two_stage
from crosslens.search import match_set
from crosslens.search.query import Query
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from tests.conftest import ids
from tests.fakes import WIDTH, paint, picture

COLOURS = ("red", "green", "blue")
SIZES = ("S", "M", "L", "XL")


@pytest.fixture
def shop(collection, tmp_path):
    """60 items in 20 groups. A third are red, and every seventh has no price."""
    rows = []
    for number in range(60):
        paint(tmp_path / f"shop/{number}.png", COLOURS[number % 3], seed=number)
        row = {"id": f"p{number}", "image": f"{number}.png", "title": f"Item {number}", "group": f"g{number % 20}"}
        row |= {"size": [SIZES[number % 4], SIZES[number % 3]], "date": f"{2018 + number % 4}-{1 + number % 12:02}-05"}
        rows.append(row | {"cost": number} | ({"price": round(number * 37 % 61 * 2.45, 2)} if number % 7 else {}))
    (tmp_path / "shop/feed.jsonl").write_text("\n".join(map(json.dumps, rows)))
    collection.index(tmp_path / "shop/feed.jsonl")
    return collection


def counts(results, name):
    return {one["value"]: one["count"] for one in results.facets[name]}


def test_the_match_set_does_not_depend_on_the_page_or_the_filters(shop):
    red = {f"p{number}" for number in range(0, 60, 3)}
    for options in ({"k": 60}, {"k": 3, "offset": 18}, {"where": "size=S", "k": 60}):
        hits = shop.search("red", group=False, **options)
        assert [not hit.weak for hit in hits] == [hit.id in red for hit in hits]
    assert shop.search("red", k=1, group=False).total == 20
    assert set(ids(shop.search("red", k=60, matches=True, group=False))) == red
    assert (shop.search("yellow").total, len(shop.search("yellow")), shop.search("yellow", matches=True)) == (0, 10, [])


def test_a_folder_of_one_thing_matches_whole(collection, tmp_path):
    for seed in range(20):
        paint(tmp_path / f"reds/{seed}.png", "red", seed=seed)
    collection.index(tmp_path / "reds")
    assert (collection.search("red").total, collection.search("blue").total) == (20, 0)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    st.sampled_from([None, "red", "item"]),
    st.lists(st.sampled_from(["size=S|M", "price<90", "year=2019", "date>=2019-06", "cost!=3"]), max_size=2),
    st.sampled_from(["size", "price", "date", "year", "cost", "group"]),
    st.booleans(),
)
def test_a_facets_count_is_the_total_that_choosing_its_value_gives(shop, text, where, name, group):
    same_field = ("date", "year") if name in ("date", "year") else (name,)
    others = [one for one in where if not one.startswith(same_field)]
    found = counts(shop.search(text, where=where, facets=name, group=group), name)
    assert found == {value: shop.search(text, where=[*others, f"{name}={value}"], group=group).total for value in found}
    if name == "cost" and not group:  # every item has one value, so the ranges leave none out
        assert sum(found.values()) == shop.search(text, where=others, group=False).total


def test_facets_list_values_ranges_and_periods(shop):
    results = shop.search(facets=["Size:2", "cost", "date", "source"], group=False)
    assert results.facets["size"] == [{"value": "L", "count": 30}, {"value": "M", "count": 30}]
    assert results.hints == ["The facet size leaves out 2 rarer values. For all, ask for size:4."]
    assert list(counts(results, "cost"))[:3] == ["0..4", "5..14", "15..19"]
    assert counts(results, "date") == {"2018": 15, "2019": 15, "2020": 15, "2021": 15}
    assert counts(results, "source") == {"feed.jsonl": 60}
    assert counts(shop.search(where="cost=0|4", facets="date"), "date") == {"2018-01": 1, "2018-05": 1}


def test_sorting_is_over_the_matches_and_missing_values_come_last(shop):
    prices = [item.fields.get("price") for item in shop.items() if item.fields["cost"] % 3 == 0]
    known = sorted(filter(None, prices))
    for sort, expected in (("price", known), ("Price:desc", known[::-1])):
        found = [hit.fields.get("price") for hit in shop.search("red", sort=sort, k=60, group=False)]
        assert found == expected + [None] * prices.count(None)


def test_a_group_gives_its_best_item_that_passes(shop):
    every, grouped = (shop.search("red", where="price>20", k=60, group=group) for group in (False, True))
    firsts = {}
    for hit in every:
        firsts.setdefault(hit.group, hit.id)
    assert ids(grouped) == list(firsts.values())
    assert grouped.total == len({hit.group for hit in every if not hit.weak})


def all_pages(collection, between=lambda: None, **options):
    hits, cursor = [], None
    while True:
        page = collection.search(**options, k=7, cursor=cursor)
        assert page.offset == len(hits)
        hits += page
        if not (cursor := page.next):
            return hits
        between()


ORDERS = [{"text": "red blue"}, {"text": "red blue", "group": False}, {"sort": "price", "group": False}, {}]


@pytest.mark.parametrize("options", [*ORDERS, {"text": "item", "target": "texts"}])
def test_cursors_give_the_pages_that_offsets_do(shop, options):
    assert all_pages(shop, **options) == shop.search(**options, k=100)


@pytest.mark.parametrize("options", ORDERS)
def test_pages_neither_repeat_nor_skip_while_the_collection_changes(shop, tmp_path, options):
    before, numbers = shop.search(**options, k=100), iter(range(100))

    def change():
        number = next(numbers)
        for seed in range(5):
            paint(tmp_path / f"more/{number}-{seed}.png", "red", *["blue"] * seed, seed=100 + 5 * number + seed)
        shop.index(tmp_path / "more")
        shop.delete(before[number].id)  # which has been shown

    name = "id" if options.get("group") is False else "group"
    paged = all_pages(shop, change, **options)
    assert sorted(getattr(hit, name) for hit in paged) == sorted(getattr(hit, name) for hit in before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"facets": "prize"}, "no field 'prize'"),
        ({"facets": "size:0"}, "Cannot read the facet"),
        ({"sort": "prize"}, "no field 'prize'"),
        ({"sort": "price:down"}, "Cannot sort"),
        ({"cursor": "nonsense"}, "not a cursor"),
        ({"cursor": "x", "offset": 3}, "not both"),
        ({"like": ["p1"] * 17}, "up to 16"),
    ],
)
def test_mistakes_are_named(shop, options, message):
    with pytest.raises(QueryError, match=message):
        shop.search("red", **options)


def test_a_cursor_is_for_one_search(shop):
    with pytest.raises(QueryError, match="another search's"):
        shop.search("blue", cursor=shop.search("red").next)
    with pytest.raises(QueryError, match="another search's"):
        shop.search(image=picture("blue"), cursor=shop.search(image=picture("red")).next)


def test_several_examples_all_count_and_are_left_out(collection, photos):
    paint(photos / "both.png", "red", "blue")
    paint(photos / "r2.png", "red", seed=1)
    collection.index(photos)
    assert ids(collection.search(like=["r.png", "b.png"])) == ["both.png", "r2.png", "g.png"]
    assert ids(collection.search(like="r.png", image=[photos / "b.png"], k=1)) == ["both.png"]
    assert ids(collection.search(like="r.png", k=1)) == ["r2.png"]


def test_the_command_and_the_server_give_the_same_answer(shop, cli):
    client = TestClient(create_app(shop, Policy()), base_url="http://localhost")
    printed = cli("search", "red under 90", "--facet", "size", "--sort", "price:desc", "--no-group", "-k", 3, "--json")
    asked = {"q": "red under 90", "facet": "size", "sort": "price:desc", "group": False, "k": 3}
    assert (printed["understood"], printed["total"], len(printed["facets"]["size"])) == (["price<90"], 10, 4)
    for answer in (client.get("/api/search", params=asked).json(), client.post("/api/search", json=asked).json()):
        assert answer | {"query_id": "1"} == printed
    following = client.get("/api/search", params=asked | {"cursor": printed["next"]}).json()["hits"]
    assert following == client.get("/api/search", params=asked | {"offset": 3}).json()["hits"]
    by_parts = client.get("/api/search?like=p0&box=0,0,0.5,1&k=1").json()["hits"]
    assert by_parts == cli("search", "--like", "p0", "--box", "0,0,0.5,1", "-k", 1, "--json")["hits"]


def test_plain_output_has_ids_and_titles_and_paths_suit_pipes(shop, cli, tmp_path):
    plain = cli("search", "--where", "cost=3", "--facet", "year")
    assert (plain.stdout, plain.stderr) == ("  0.000      p3  Item 3\nyear:\n      1  2021\n", "1 match\n")
    assert cli("search", "--where", "cost=3", "--paths").stdout == f"{tmp_path / 'shop/3.png'}\n"


def test_a_public_server_counts_sorts_and_understands_only_what_it_shows(shop, tmp_path):
    paint(tmp_path / "private/a.png", "red", seed=99).with_name("metadata.csv").write_text("image,size\na.png,SECRET")
    (tmp_path / "shop/notes.csv").write_text("id,image,size\np0,0.png,HIDDEN\n")
    shop.index(tmp_path / "private")
    shop.index(tmp_path / "shop/notes.csv", name="notes")
    policy = Policy(public=True, source="feed.jsonl", shown=["size"])
    client = TestClient(create_app(shop, policy), base_url="http://localhost")
    answer = client.get("/api/search?q=red+under+90+in+2019&facet=size&group=false").json()
    assert answer["understood"] == []
    answer = client.get("/api/search?q=red&facet=size&group=false").json()
    assert (answer["total"], {one["value"] for one in answer["facets"]["size"]}) == (20, set(SIZES))
    for hidden in ("facet=cost", "sort=cost", "facet=source", "where=mentions=item"):
        assert client.get(f"/api/search?q=red&{hidden}").status_code == 400


def ready(collection, folder, vectors, captions=None):
    rows = [{"image_path": f"{number}.jpg"} for number in range(len(vectors))]
    if captions:
        rows = [row | {"caption": caption} for row, caption in zip(rows, captions, strict=True)]
    write_shard(folder, 0, rows, vectors, np.roll(vectors, 1, axis=0) if captions else None)
    collection.index(folder, encoder="colours")


def test_hybrid_search_gives_the_true_order_below_the_limit(collection, tmp_path):
    random = np.random.default_rng(0)
    captions = [" ".join(random.choice(["red", "blue", "a", "b", "c", "d"], 3)) for _ in range(6000)]
    ready(collection, tmp_path / "v", unit(random.standard_normal((6000, WIDTH), np.float32)), captions)
    searcher = collection._engine.searchers.get()
    ranking = searcher.ranking(Query(text="red blue", k=300))
    every = collection.search("red blue", k=6000, explain=True)
    true_scores = sorted((sum(hit.explanation["terms"].values()) for hit in every), reverse=True)
    assert ranking.scores == pytest.approx(true_scores[:300], abs=1e-3)


def test_near_duplicates_do_not_crowd_the_best_out_of_a_large_collection(collection, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    vectors = unit(random.standard_normal((20_000, WIDTH), np.float32))
    vectors[:3000] = unit(vectors[0] + 0.02 * random.standard_normal((3000, WIDTH), np.float32))
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 1000)
    ready(collection, tmp_path / "v", vectors)
    stored = collection._engine.searchers.snapshot().images.rows(np.arange(1, 20_001))
    for query in vectors[:10]:
        assert {hit.key - 1 for hit in collection.search(vector=query)} == set(np.argsort(-stored @ query)[:10])


def test_a_large_collections_match_set_is_near_the_exact_one(collection, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    vectors = unit(random.standard_normal((12_000, WIDTH), np.float32))
    vectors[:4000, 0] += random.uniform(0, 2.5, 4000)
    ready(collection, tmp_path / "v", unit(vectors))
    exact = set(ids(collection.search("red", matches=True, sort="id", k=12_000)))
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 1000)
    monkeypatch.setattr(match_set, "_FIRST_RANKS", 400)
    large = Collection()
    found = large.search("red", matches=True, sort="id", k=12_000)
    assert 2000 < len(exact) < 4000
    assert len(exact ^ set(ids(found))) < 0.1 * len(exact)
    assert (found.total, large.search("green").total) == (len(found), 0)


def test_groups_are_told_apart_by_their_source_and_their_case(collection, feed):
    feed("id,image,group", "1,r.png,aB", "2,r.png,Ab", "3,r.png,aB")
    feed("id,image,title,group", "x,g.png,Other,aB", file="other.csv", name="other")
    assert ids(collection.search()) == ["x", "3", "2"]
    assert ids(collection.search(like="1")) == ["2", "x"]
    assert collection.duplicates() == []


def test_every_item_that_is_counted_is_returned(collection, feed):
    feed("id,image,title", "1,r.png,Tomato", "2,,Voucher", "3,g.png,Lime")
    results = collection.search("without red", matches=True)
    assert (results.total, ids(results)) == (2, ["3", "2"])


def test_ranges_of_extreme_numbers_are_filters(collection, photos):
    numbers = [-1.5e98, 1e-9, 1.25e-7, 3e30, 1.5e98, *range(-5, 5)]
    rows = [json.dumps({"id": place, "image": "r.png", "mass": mass}) for place, mass in enumerate(numbers)]
    (photos / "feed.jsonl").write_text("\n".join(rows))
    collection.index(photos / "feed.jsonl")
    found = counts(collection.search(facets="mass"), "mass")
    assert found == {value: collection.search(where=f"mass={value}").total for value in found}
