"""Constraints in a query's words, and names and codes as people type them."""

import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crosslens.search.understanding.date_phrases import read_period
from crosslens.terms import terms
from tests.conftest import ids
from tests.fakes import paint

HEADER = "id,image,title,keywords,price,date,city,stock"


@pytest.fixture
def shop(collection, feed, photos):
    paint(photos / "y.png", "yellow")
    paint(photos / "r2.png", "red", seed=1)
    feed(
        HEADER,
        '12999,y.png,Peugeot 2008 hat,"Anna, Yellow",15,2019-07-01,New York,1',
        "checked,b.png,Blue checked shirt,Ben,129.99,2008-03-05,Paris,0",
        'plain,r.png,Red shirt,"Anna, Ben",49,2019-12-31,Lisbon,2',
        "jacket,r2.png,Red jacket with no hood,holiday,1500,2021-06-14,Paris,3",
        "dress,g.png,Green 1920s dress with hood,,50,2020-01-01,,4",
    )
    return collection


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("shirts under 50", ["price<50"]),
        ("shirts UNDER $50.50 for men", ["price<50.5"]),
        ("up to 1,500 euros jacket", ["price<=1500"]),
        ("jacket no more than 19,99 €", ["price<=19.99"]),
        ("jacket over 1k", ["price>1000"]),
        ("jacket 60 or less", ["price<=60"]),
        ("shirt between 60 and 20", ["price=20..60"]),
        ("shirt £20-£60", ["price=20..60"]),
        ("shirt over 20 and under 60", ["price>20", "price<60"]),
        ("blue shirt 129.99", ["price=129.99"]),
        ("red jacket 139.99", []),
        ("perfume under 50 ml", []),
        ("over 100 people", []),
        ("shirts for kids under 12", []),
        ("shirt size 10-12", []),
        ("dogs on the beach in 2019", ["date=2019"]),
        ("dogs in 1999", ["date=1999"]),
        ("Hunde am Strand 2019", ["date=2019"]),
        ("dogs 1999", []),
        ("peugeot 2008", []),
        ("1920s dress", []),
        ("dogs in the 2010s", ["date=2010..2019"]),
        ("cars of the 1960s", []),
        ("class of 2005", []),
        ("last day of school", []),
        ("USA Today", []),
        ("last wınter", []),
        ("dogs in 2019 or 2021", ["date=2019|2021"]),
        ("dogs in 2008, 2019 and 2021", ["date=2008|2019|2021"]),
        ("from June to August 2019", ["date=2019-06..2019-08"]),
        ("between November and February 2020", ["date=2019-11..2020-02"]),
        ("dogs early 2020", ["date=2020-01..2020-04"]),
        ("dogs except 2019", ["date!=2019"]),
        ("dogs not from 2019", ["date!=2019"]),
        ("dogs not before 2020", ["date>=2020"]),
        ("shirt not between 20 and 50", ["price!=20..50"]),
        ("shirts from $20", ["price>=20"]),
        ("nike air max 90", []),
        ("kids shoes under 12", []),
        ("kids shoes under 30", ["price<30"]),
        ("dresses for women over 50", []),
        ("shirts in stock", ["stock>0"]),
        ("hat without Anna and Ben", ["keyword!=Anna|Ben"]),
        ("neither Anna nor Ben", ["keyword!=Anna|Ben"]),
        ("Anna but not Ben", ["keyword=Anna", "keyword!=Ben"]),
        ("Anna and not Ben", ["keyword=Anna", "keyword!=Ben"]),
        ("Paris and Lisbon", ["city=Paris|Lisbon"]),
        ("Big Ben in Paris", ["city=Paris"]),
        ("shirt without blue and green", ["not blue", "not green"]),
        ("non-blue shirt", ["not blue"]),
        ("beach with no people", ["not people"]),
        ("no parking sign", []),
        ("camisa no red é", []),
        ("dogs June 2021", ["date=2021-06"]),
        ("dogs on 5th of March 2008", ["date=2008-03-05"]),
        ("dogs on March 5, 2008", ["date=2008-03-05"]),
        ("dogs before 2020", ["date<2020"]),
        ("dogs since feb 2020", ["date>=2020-02"]),
        ("dogs after summer 2019", ["date>2019-08"]),
        ("dogs between 2018 and 2020", ["date=2018..2020"]),
        ("dogs 2018-2020", ["date=2018..2020"]),
        ("dogs not in 2019", ["date!=2019"]),
        ("summer dress", []),
        ("IMG_2019 or 12019", []),
        ("shirt without checks", ["not checks"]),
        ("shirt, not blue or green", ["not blue", "not green"]),
        ("not blue shirt", ["not blue"]),
        ("shirt with no checks under 60", ["price<60", "not checks"]),
        ("beach without any people", ["not people"]),
        ("a man with no beard", []),
        ("boy with no beard", []),
        ("jacket with no hood", []),
        ("A tall man without a shirt is walking down a busy street", []),
        ("Anna on a horse", ["keyword=Anna"]),
        ("anna's hat", ["keyword=Anna"]),
        ("Anna and Ben", ["keyword=Anna", "keyword=Ben"]),
        ("Anna or Ben in Paris", ["keyword=Anna|Ben", "city=Paris"]),
        ("Anna without Ben", ["keyword=Anna", "keyword!=Ben"]),
        ("hats in new york", ["city=New York"]),
        ("Anna", []),
        ("holiday jacket", []),
        ("Yellow hat", []),
    ],
)
def test_what_is_understood(shop, text, understood):
    assert shop.search(text).understood == understood
    assert shop.search(text, literal=True).understood == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("shirts under 50", ["plain"]),
        ("shirt without checks", ["plain"]),
        ("shirt not blue", ["plain"]),
        ("red in 2019", ["plain"]),
        ("Anna in red", ["plain"]),
        ("photos of Anna and Ben together", ["plain"]),
        ("under 50", ["plain", "12999"]),
        ("Anna without red", ["12999"]),
    ],
)
def test_constraints_are_obeyed(shop, text, expected):
    assert ids(shop.search(text, matches=True)) == expected
    assert "checked" not in ids(shop.search(text))


def test_only_what_the_collection_has_becomes_a_filter(collection, photos):
    collection.index(photos)
    assert collection.search("Anna in red under 50 in 2019").understood == []
    results = collection.search("without red")
    assert (results.understood, results.total, results[-1].id, results[-1].weak) == (["not red"], 2, "r.png", True)


def test_a_name_in_a_caption_counts_as_its_keyword_does(shop):
    shop.update("jacket", captions=["Anna in her jacket"])
    results = shop.search("Anna in red", matches=True)
    assert (results.understood, sorted(ids(results))) == (["mentions=Anna"], ["jacket", "plain"])


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("yesterday", "2024-07-09", "2024-07-09"),
        ("last summer", "2023-06", "2023-08"),
        ("this summer", "2024-06", "2024-08"),
        ("last winter", "2023-12", "2024-02"),
        ("last July", "2023-07", "2023-07"),
        ("last weekend", "2024-07-06", "2024-07-07"),
        ("last week", "2024-07-01", "2024-07-07"),
        ("last month", "2024-06", "2024-06"),
        ("this year", "2024", "2024"),
        ("the last 3 days", "2024-07-07", "2024-07-10"),
        ("past year", "2023-07-10", "2024-07-10"),
        ("two years ago", "2022", "2022"),
        ("February 2024", "2024-02", "2024-02"),
    ],
)
def test_periods_on_a_wednesday_in_july(phrase, first, last):
    assert read_period(phrase, datetime.date(2024, 7, 10)).ends() == (first, last)


_PIECES = """under over between and to from in last 3 years ago not no without or Anna Ben Paris 0 50 2019 1,5 1.2.3
$ € k - , ' ( June 31 the 1990s past shirt 999 2019-02-30 \0 | ٣ İ max."""


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(_PIECES.split()), st.sampled_from(["", " ", " ", " "])), max_size=7))
def test_whatever_is_understood_is_a_filter_that_the_hits_pass(shop, pieces):
    results = shop.search("".join(piece + gap for piece, gap in pieces))
    filters = [one for one in results.understood if not one.startswith("not ")]
    assert set(ids(results)) <= set(ids(shop.search(where=filters)))


def test_a_name_or_an_id_alone_matches_only_the_items_that_have_it(shop):
    shop.update("dress", keywords=["Red"])
    results = shop.search("Red")
    assert (ids(results)[0], results.total, len(results)) == ("dress", 3, 5)
    shop.update("dress", keywords=["Ruby Blue"])
    assert ids(shop.search("Ruby Blue", matches=True)) == ["dress"]


def test_words_joined_by_or_are_a_choice(shop):
    assert sorted(ids(shop.search("hat or dress", mode="keyword", matches=True))) == ["12999", "dress"]


def test_a_price_is_no_id(shop):
    for text in ("red jacket 129.99", "red jacket $129.99"):
        assert shop.search(text, literal=True)[0].id == "jacket"
    assert shop.search("129.99", literal=True).total == 0
    assert shop.search("red jacket 12999")[0].id == "12999"


def test_a_file_name_finds_its_file(collection, tmp_path):
    names = ["IMG_4413.JPG", "IMG_4413.png", "IMG_4413 copy.jpg", "trip/IMG_4414.JPG", "trip/red.jpg", "4413.jpg"]
    for seed, name in enumerate(names):
        paint(tmp_path / "files" / name, "blue" if "red" in name else "red", seed=seed)
    collection.index(tmp_path / "files")
    for name in names:
        for typed in (name, name.lower().rpartition("/")[2]):
            assert collection.search(typed)[0].id == name


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("أحمد", "احمد"),
        ("فاطمة", "فاطمه"),
        ("علي كريم", "علی کریم"),
        ("محـــمّد", "محمد"),
        ("Алёна", "Алена"),
        ("Γιώργος", "γιωργοσ"),
        ("שָׁלוֹם", "שלום"),
        ("ज़ोया", "जोया"),
        ("サクラ", "さくら"),
        ("Þórður", "thordur"),
        ("Hawaiʻi", "Hawai'i"),
        ("۲۰۱۹", "2019"),
    ],
)
def test_a_name_is_found_as_keyboards_vary(written, typed):
    assert set(terms(typed, query=True)) <= set(terms(written))


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("Anna on the beach", ["person=Anna Lee|Anna Silva"]),
        ("Anna Lee on the beach", ["person=Anna Lee"]),
        ("beach without Carla", ["person!=Carla Ruiz"]),
        ("Carla's hat", ["person=Carla Ruiz"]),
        ("Anna Karenina", []),
        ("Red car", []),
        ("beach in Lisbon 2015", ["city=Lisbon", "date=2015"]),
        ("Olympics 2012", []),
    ],
)
def test_first_names_and_a_year_that_follows_a_name(collection, feed, text, understood):
    feed(
        "id,image,person,city,date",
        "a,r.png,Red Cloud,Lisbon,2019-07-01",
        "b,g.png,Anna Silva|Carla Ruiz,Porto,2021-07-01",
        "c,b.png,Anna Lee,,",
    )
    assert collection.search(text).understood == understood
