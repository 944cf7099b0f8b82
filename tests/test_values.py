"""Fields' types and spellings, filters, and labels that go through a spreadsheet."""

import csv
import datetime
import io
import shutil

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from crosslens import Collection
from crosslens.errors import QueryError, SourceError
from crosslens.server.app import create_app
from crosslens.sources.cells import LABEL_SEPARATORS, name_in, texts_of, written
from crosslens.sources.queries import read_queries
from crosslens.sources.values import tidy_text
from tests.conftest import ids
from tests.fakes import paint


def found(collection, *where):
    return sorted(ids(collection.browse(where=where, k=99)))


def test_prices_in_any_currency_are_numbers_and_keep_their_spelling(collection, feed):
    spelled = {
        "35.00 CAD": 35,
        "49.99 kr": 49.99,
        "CA$30": 30,
        "R$ 20": 20,
        "Rs. 499": 499,
        "199,- kr": 199,
        "29.50": 29.5,
    }
    report = feed("id,image,price", *(f'{n},r.png,"{text}"' for n, text in enumerate([*spelled, "Call us"])))
    assert {item.display["price"]: item.fields["price"] for item in collection.items()} == spelled | {
        "Call us": "Call us"
    }
    assert found(collection, "price<50") == ["0", "1", "2", "3", "6"]
    assert "price is not a number in 1 cell, such as 'Call us'" in report.skipped[0].reason


@pytest.mark.parametrize("column", ["sku", "part"])
def test_codes_stay_text_and_are_found(collection, photos, column):
    codes = ["100.200", "12.10", "12.1", "1234E+10", "10-11-2024", "AB-1234"]
    (photos / "t.csv").write_text(
        "\n".join([f"id;image;{column}", *(f"{n};r.png;{code}" for n, code in enumerate(codes))])
    )
    assert collection.index(photos / "t.csv").skipped == []
    assert [item.fields[column] for item in collection.items()] == codes
    assert [found(collection, f"{column}={code}") for code in codes] == [[str(n)] for n in range(6)]
    assert [collection.search(code)[0].id for code in ("100.200", "1234E+10", "10-11-2024")] == ["0", "3", "4"]


def test_a_column_of_sizes_is_text_that_can_still_be_compared(collection, feed):
    feed("id,image,size", "1,r.png,S|L", "2,r.png,M", "3,r.png,38", "4,r.png,100")
    assert [item.fields["size"] for item in collection.items()] == [["S", "L"], "M", "38", "100"]
    assert [found(collection, where) for where in ("size=l", "size=38", "size>=40", "size=30..40")] == [
        ["1"],
        ["3"],
        ["4"],
        ["3"],
    ]


def test_fields_from_a_program_are_read_as_their_column_is(collection, feed):
    rows = [f"{n},r.png,5,2020-01-01,no,0,00{n},Shoes" for n in "123"]
    feed("id,image,price,sold,active,new,sku,category", *rows)
    client = TestClient(create_app(collection), base_url="http://localhost")
    fields = {
        "price": "19.99",
        "sold": "5 March 2021",
        "active": True,
        "new": True,
        "sku": 4711,
        "category": "Hats",
        "extra": True,
    }
    item = client.patch("/api/items/1", json={"fields": fields}).raise_for_status().json()
    assert item["fields"] == {
        "price": 19.99,
        "sold": "2021-03-05",
        "active": "yes",
        "new": 1,
        "sku": "4711",
        "category": "Hats",
        "extra": "true",
    }
    for where in ("price>10", "sold=2021-03", "active=true", "active=yes", "new=true", "extra=true", "category=hats"):
        assert found(collection, where) == ["1"], where
    assert found(collection, "category=shoes") == ["2", "3"]
    with pytest.raises(QueryError, match="price holds numbers, and 'cheap' is not one"):
        collection.update("1", fields={"price": "cheap"})


@pytest.fixture
def dated(collection, feed):
    dates = ["2018-12-31", "2019-07-01T10:00:00", "2021-06-14", "2021-10-02", datetime.date.today()]
    feed("id,image,date,price", *(f"{n},r.png,{date},{20 * n}" for n, date in enumerate(dates)))
    return collection


@pytest.mark.parametrize(
    ("where", "expected"),
    {
        "date>=2021-6": "234",
        "date=2021/06": "2",
        "date=June 2021": "2",
        "date=6/2021": "2",
        "date=2019-2021": "123",
        "date=2019-07 - 2021-06": "12",
        "date=2019 to 2020": "1",
        "date=jul 2019..2021": "123",
        "date<yesterday": "0123",
        "date=today": "4",
        "date=2019-07-01T10": "1",
        "year=2019": "1",
        "year>2019": "234",
        "price=20-60": "123",
        "price=$20 - $40": "12",
        "price!=20-60": "04",
        "price>-1": "01234",
    }.items(),
)
def test_filters_as_people_type_them(dated, where, expected):
    assert found(dated, where) == list(expected)


@pytest.mark.parametrize(
    "where", ["date>last spring", "date=2021-13", "date=14", "price<cheap", "price=abc", "price=60..20", "year=19"]
)
def test_a_value_that_is_not_of_the_fields_type_is_refused_by_name(dated, where):
    with pytest.raises(QueryError, match=where.replace("<", "=").replace(">", "=").partition("=")[2]):
        found(dated, where)


def test_the_nearest_values_are_offered(collection, photos, cli):
    paint(photos / "Family" / "Birthdays" / "a.png", "yellow")
    collection.index(photos)
    collection.update("r.png", keywords=["Holiday"])
    assert "Family/Birthdays" in cli("search", "cake", "--where", "folder=Birthdays").stderr
    client = TestClient(create_app(collection), base_url="http://localhost")
    hints = client.get("/api/search?q=x&where=keyword=holliday&where=folder=family").json()["hints"]
    assert hints == ["No item has keyword=holliday. The nearest values: Holiday."]


def test_a_label_is_one_label_in_any_spelling_and_shown_as_typed(collection, photos):
    collection.index(photos)
    collection.label(["r.png"], add=["Zoë"])
    collection.label(["g.png", "b.png"], add=["Zoe\u0308"])
    assert collection.status().labels == {"Zoë": 3}
    collection.label(["r.png"], remove=["zoe"])
    assert found(collection, "label=ZOË") == ["b.png", "g.png"]


AWKWARD = [
    "Nan",
    "null",
    "N/A",
    "@home",
    "+1",
    "=1+1",
    "Anna; Ben",
    "cats|dogs",
    "[2019]",
    "'=quoted",
    "-",
    "a, b",
    "17.0",
]


@pytest.mark.parametrize("moved", [False, True])
def test_exported_labels_come_back_the_same(collection, photos, tmp_path, moved):
    collection.index(paint(photos / "-1.png", "white").parent)
    collection.label(["-1.png", "r.png"], add=AWKWARD)
    table = collection.label_table()
    assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(table)) for cell in row)
    (tmp_path / "labels.csv").write_text(table)
    folder = shutil.move(photos, tmp_path / "moved") if moved else photos
    other = Collection(tmp_path / "other")
    other.index(folder)
    other.index(tmp_path / "labels.csv")
    assert {item.id: item.labels for item in other.items()} == {item.id: item.labels for item in collection.items()}
    (folder / "r.png").rename(folder / "z.png")
    (folder / "-1.png").unlink()
    other.index(folder)
    assert {item.id: item.labels for item in other.items()} == {"z.png": AWKWARD, "g.png": [], "b.png": []}
    if moved:
        (alone := Collection(tmp_path / "alone")).index(
            tmp_path / "labels.csv", images=paint(folder / "r.png", "red").parent
        )
        assert alone.item("r.png").labels == AWKWARD


@given(st.text("ab1 .,;|[]'\"=+-@\\é0N/A", min_size=1).map(tidy_text).filter(bool))
def test_any_label_or_id_survives_a_table(text):
    assert texts_of(written(text, is_label=True), LABEL_SEPARATORS) == [text]
    assert name_in(written(text)) == text


def test_excels_unicode_text_is_named_and_can_be_read(collection, photos, tmp_path):
    (photos / "t.txt").write_text("image\ttitle\r\nr.png\tCafé\r\n", "utf-16")
    for read in (collection.index, collection.import_clicks, read_queries):
        with pytest.raises(SourceError, match="UTF-16"):
            read(photos / "t.txt")
    collection.index(photos / "t.txt", encoding="utf-16")
    assert collection.item("r.png").captions == ["Café"]


@pytest.mark.parametrize("mark", ["\t", ",", ";"])
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Queries of May\n\nQuery ID|Query\nq1|red car\nq2|blue", None),
        ("query|id\nred car|q1\nblue|q2", None),
        ("red car|q1\nblue|q2", "ids in the second column"),
        ("Queries of May\nq1|red car\nq2|blue", "if it is a title"),
    ],
)
def test_a_query_file_with_a_title_or_swapped_columns(tmp_path, mark, text, problem):
    (tmp_path / "queries").write_text(text.replace("|", mark))
    if problem:
        with pytest.raises(SourceError, match=problem):
            read_queries(tmp_path / "queries")
    else:
        assert read_queries(tmp_path / "queries") == {"q1": "red car", "q2": "blue"}


@pytest.mark.parametrize(
    "form", ["image,text\nr.png,{}\n", 'image,text\nr.png,"a\n{}"\n', '{{"image": "r.png", "text": "{}"}}']
)
def test_a_cell_past_the_limit_gives_a_message(collection, photos, form):
    path = photos / ("t.jsonl" if form.startswith("{") else "t.csv")
    path.write_text(form.format("x" * 17_000_000))
    with pytest.raises(SourceError, match="16 million characters"):
        collection.index(path)


def test_text_is_not_compared_with_a_number_and_midnight_starts_a_day(collection, feed):
    feed("id,image,weight,date,source", "1,r.png,10 kg,2021-06-03,Acme")
    with pytest.raises(QueryError, match="weight holds text"):
        found(collection, "weight>3")
    assert found(collection, "date>=2021-06-03T00:00", "source=acme", "source=feed.csv") == ["1"]
