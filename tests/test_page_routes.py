"""The routes and search options that the page relies on."""

import pytest
from fastapi.testclient import TestClient

from crosslens import Collection
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from tests.conftest import ids

ROWS = (
    "id,image,title,group,price,stock,supplier,date",
    "cap-s,r.png,Wool cap,cap,30,3,Zebulon,2019-05-01",
    "cap-m,r.png,Wool cap,cap,31,1,Zebulon,2019-06-01",
    "cap-l,r.png,Wool cap,cap,32,0,Zebulon,2020-06-01",
    "vest,g.png,Wool vest,,20,1,Xylo,2020-07-01",
    "boot,b.png,Rubber boot,,5,1,Xylo,2021-01-01",
)


@pytest.fixture
def shop(feed):
    feed(*ROWS)
    return Collection()


@pytest.mark.parametrize("k", [1, 2, 3])
def test_sorted_matches_come_before_the_others_on_any_pages(shop, k):
    hits, cursor = [], None
    while cursor or not hits:
        page = shop.search("wool", sort="price", matches_first=True, k=k, cursor=cursor)
        hits, cursor = [*hits, *page], page.next
    assert ids(hits) == ["vest", "cap-s", "boot"]
    assert [(hit.weak, hit.group_size) for hit in hits] == [(False, 1), (False, 3), (True, 1)]


def test_a_facet_within_its_filter_cuts_a_year_into_months(shop):
    def dates(facet):
        return [one["value"] for one in shop.search(where="date=2019", facets=[facet], group=False).facets["date"]]

    assert dates("date") == ["2019", "2020", "2021"]
    assert dates("date:within") == ["2019-05", "2019-06"]


def test_each_meaning_can_be_taken_out_of_the_query(shop):
    found = shop.search("wool under 40 in 2019")
    rests = dict(zip(found.understood, found.understood_without, strict=True))
    assert rests == {"price<40": "wool in 2019", "date=2019": "wool under 40"}


def test_a_public_server_gives_away_no_hidden_variant_or_field(shop):
    policy = Policy(public=True, source="feed.csv", shown=["captions", "id", "price", "group"], where=["stock>0"])
    client = TestClient(create_app(shop, policy), base_url="http://localhost")
    (hit,) = client.get("/api/search?q=cap&matches=true").json()["hits"]
    group = client.get(f"/api/items/{hit['key']}/group")
    assert (hit["group_size"], [item["id"] for item in group.json()]) == (2, ["cap-s", "cap-m"])
    assert client.get(f"/api/items/{shop.item('cap-l').key}/group").status_code == 404
    pulse = client.get("/api/pulse")
    assert "price" in pulse.json()["fields"]
    assert not any(secret in group.text + pulse.text for secret in ("Zebulon", "supplier", "stock", ".png"))


def test_a_wrong_mark_leaves_the_whole_product_out(shop):
    shop.mark("wool", wrong=["cap-m"])
    assert ids(shop.search("wool", matches=True)) == ["vest"]
    assert {"cap-s", "cap-l"} < set(ids(shop.search("wool", group=False)))
    shop.mark("wool", right=["cap-l"])
    assert ids(shop.search("wool", matches=True)) == ["cap-l", "vest"]


def test_another_spelling_of_a_label_is_no_change(shop):
    shop.label(["vest"], add=["Déjà"])
    client = TestClient(create_app(shop, Policy()), base_url="http://localhost")
    changed = client.post("/api/labels?report=true", json={"ids": ["vest", "boot"], "add": ["deja"]}).json()
    assert [item["id"] for item in changed] == ["boot"]
