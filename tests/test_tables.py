import csv
import datetime
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosslens.errors import SourceError
from crosslens.records import SourceOptions
from crosslens.sources.fields import FieldReader
from crosslens.sources.judgements import read_judgements
from crosslens.sources.queries import read_queries
from crosslens.sources.values import readings
from tests.conftest import by_id, ids
from tests.fakes import paint

ROWS = [
    {
        "id": "A1",
        "image": "r.png",
        "title": "Tomato, ripe",
        "tags": "fruit, red",
        "price": 1234.5,
        "sold": "2024-02-01",
    },
    {"id": "007", "image": "g.png", "title": 'Lime 2"', "tags": "fruit", "price": 0.25, "sold": "2024-03-25"},
]
EXPECTED = {
    "A1": (["Tomato, ripe"], ["fruit", "red"], {"price": 1234.5, "sold": "2024-02-01"}),
    "007": (['Lime 2"'], ["fruit"], {"price": 0.25, "sold": "2024-03-25"}),
}
AS_TYPED = {
    "german.csv": "ID;Image;Title;Tags;Price;Sold\r\nA1;r.png;Tomato, ripe;fruit, red;1.234,50 €;01.02.2024\r\n"
    '007;g.png;"Lime 2""";fruit;0,25 €;25.03.2024\r\n',
    "titled.csv": "\ufeffImage\nExported today,,\n\nId, File Name ,Title,Tags,Price,Sold,\n,,,,,,\n"
    'A1, R.PNG ,"Tomato, ripe",fruit;red,"$1,234.50",2/1/2024,\n\n007,.\\g.png,Lime 2",fruit,.25,3/25/2024,\n',
    "british.tsv": "id\tpath\ttitle\tkeywords\tprice\tsold\n"
    "A1\tr.png\tTomato, ripe\t['fruit', 'red']\t1 234.5\t01/02/24\n"
    '007\tg.png\tLime 2"\tfruit\t0.25\t25/03/24',
    "spelled.csv": "sep=|\nid|image|title|tags|price|sold\nA1|r.png|Tomato, ripe|fruit,red|1234.5|1 Feb 2024\n"
    '007|g.png|Lime 2"|fruit|0.25|March 25th, 2024\n',
    "rows.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "rows.json": json.dumps(ROWS),
}


def contents(collection):
    return {item.id: (item.captions, item.keywords, item.fields) for item in collection.items()}


def read_alone(name, text, **options):
    reader = FieldReader(SourceOptions(**options))
    reader.observe(name, [text])
    return reader.read(name, text)[0]


def index_text(collection, photos, text, name="t.csv", **options):
    (photos / name).write_text(text, newline="")
    return collection.index(photos / name, **options)


@pytest.mark.parametrize("name", AS_TYPED)
def test_every_spelling_of_a_table_gives_the_same_items(collection, photos, name):
    assert index_text(collection, photos, AS_TYPED[name], name).skipped == []
    assert contents(collection) == EXPECTED


def test_parquet(collection, photos):
    pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS), photos / "t.parquet")
    collection.index(photos / "t.parquet")
    assert contents(collection) == EXPECTED


def test_a_spreadsheet_with_a_cover_sheet_and_real_dates(collection, photos):
    book = openpyxl.Workbook()
    sheet = book.create_sheet()
    for row in ([], ["Stock list"], list(ROWS[0])):
        sheet.append(row)
    for row in [*ROWS, ROWS[0] | {"image": "lost.png"}]:
        sheet.append([*list(row.values())[:-1], datetime.date.fromisoformat(row["sold"])])
    book.save(photos / "t.xlsx")
    assert collection.index(photos / "t.xlsx").skipped[0].reason.startswith("row 6 of t.xlsx: no such image")
    assert contents(collection) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,sold\nr.png,01/02/2024\n", r"row 2: sold '01/02/2024' could be 2024-02-01 or 2024-01-02. Pass --dates"),
        ("image;price\nr.png;1.234\n", "could be 1.234 or 1234. Pass --decimal"),
        ("photograph,title\nr.png,x\n", "no column of image paths"),
        ('image,title\nr.png,"open\ng.png,x\n', "line 2: a quote is never closed"),
        ("image,title\nr.png,one, two\n", "row 2 has more cells"),
        ("image,title\nnone.png,x\n", "No image of .* was found"),
        ("", "no column of image paths"),
    ],
)
def test_unclear_tables_name_the_cause_and_change_nothing(collection, photos, text, message):
    index_text(collection, photos, "image,title\nb.png,kept\n")
    with pytest.raises(SourceError, match=message):
        index_text(collection, photos, text)
    assert contents(collection) == {"b.png": (["kept"], [], {})}


def test_options_settle_what_a_table_cannot(collection, photos):
    (photos / "t.csv").write_bytes("Foto;Alt;Title;Am;Preis\nr.png;Café;x;01/02/2024;1.234\n".encode("cp1252"))
    with pytest.raises(SourceError, match="--encoding"):
        collection.index(photos / "t.csv")
    columns = {"image": ["foto"], "caption": ["ALT"]}
    collection.index(photos / "t.csv", encoding="cp1252", columns=columns, dates="day-first", decimal="comma")
    assert contents(collection) == {"r.png": (["Café"], [], {"title": "x", "am": "2024-02-01", "preis": 1234})}


def test_several_rows_describe_one_image_and_missing_ones_are_reported(collection, photos):
    report = index_text(
        collection, photos, "image,caption,label\nr.png,one,a\nno.png,two,b\n\nr.png,three,c\n,four,d\n"
    )
    assert [skip.reason for skip in report.skipped] == [
        "row 3 of t.csv: no such image",
        "row 6 of t.csv: no image is named",
    ]
    (item,) = collection.items()
    assert (item.captions, item.labels) == (["one", "three"], ["a", "c"])


def test_a_folder_and_a_table_share_their_items(collection, photos):
    collection.index(photos)
    key = by_id(collection)["r.png"].key
    assert index_text(collection, photos, "id,image,title\n9,r.png,Tomato\n").encoded == 0
    assert (by_id(collection)["9"].key, collection.status().items) == (key, 3)
    (photos / "r.png").unlink()
    collection.index(photos)
    assert [(hit.id, hit.path) for hit in collection.search("tomato", k=1)] == [("9", None)]


def test_a_product_keeps_its_key_when_its_photo_is_replaced_and_ids_can_swap(collection, photos):
    index_text(collection, photos, "id,image\n1,r.png\n2,g.png\n")
    index_text(collection, photos, "id,image\n1,b.png\n2,g.png\n")
    assert {item.id: item.key for item in collection.items()} == {"1": 1, "2": 2}
    index_text(collection, photos, "id,image\n2,b.png\n1,g.png\n")
    assert collection.search("blue")[0].id == "2"


def test_imagefolder_metadata_is_found_in_subfolders(collection, photos):
    paint(photos / "test" / "y.png", "yellow")
    row = {"file_name": "y.png", "captions": ["a, b", "c"], "labels": ["x", "y"], "split": "Validation"}
    (photos / "test" / "metadata.jsonl").write_text(json.dumps(row))
    collection.index(photos)
    item = by_id(collection)["test/y.png"]
    assert (item.captions, item.labels, item.fields) == (["a, b", "c"], ["x", "y"], {"split": "val"})


def test_coco_captions_and_instances_join(collection, photos, tmp_path):
    images = [{"id": 0, "file_name": "r.png"}]
    captions = {"images": images, "annotations": [{"image_id": 0, "caption": "A bus.\n"}]}
    instances = {"images": images, "annotations": [{"image_id": 0, "category_id": 6}]}
    for name, document in (("c.json", captions), ("i.json", instances | {"categories": [{"id": 6, "name": "bus"}]})):
        (tmp_path / name).write_text(json.dumps(document))
        collection.index(tmp_path / name, images=photos)
    assert [(item.id, item.captions, item.labels) for item in collection.items()] == [("0", ["A bus."], ["bus"])]


def test_karpathy_splits(collection, photos, tmp_path):
    image = {"filepath": "photos", "filename": "r.png", "split": "restval", "sentences": [{"raw": "A bus."}]}
    (tmp_path / "k.json").write_text(json.dumps({"images": [image]}))
    collection.index(tmp_path / "k.json")
    assert contents(collection) == {"photos/r.png": (["A bus."], [], {"split": "train"})}


def test_a_very_long_cell_is_read(collection, photos):
    with (photos / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image", "text"], ["r.png", "word\n" * 50_000]])
    collection.index(photos / "t.csv")
    assert ids(collection.search("word", mode="keyword")) == ["r.png"]


@given(st.integers(-(10**10), 10**10), st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]))
def test_prices_in_any_country(cents, marks):
    text = f"{cents / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert read_alone("price", text) == cents / 100


@given(
    st.dates(datetime.date(1900, 1, 1), datetime.date(2099, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z"]),
)
def test_dates_in_any_spelling(day, form):
    assert read_alone("date", day.strftime(form), dates="day-first") == day.isoformat()


@pytest.mark.parametrize("text", ["007", "1.2.10", "12345678901234567890", "1e5", "10-12", "3 shirts 20", "size 10 20"])
def test_codes_stay_text(text):
    assert readings(text) == {}


@given(st.text("0123456789.,-/: +eETa€", max_size=24))
def test_any_cell_is_read_or_called_ambiguous(text):
    assert len(readings(text)) <= 2


def test_a_row_that_says_photo_is_not_the_header(collection, photos):
    index_text(collection, photos, ",file_name,type\n0,r.png,Photo\n")
    assert contents(collection) == {"r.png": ([], [], {"column_1": 0, "type": "Photo"})}


def test_short_codes_are_exact_but_quantities_are_not(collection, photos):
    index_text(collection, photos, "image,title,SKU\nr.png,500ml shampoo,4711\ng.png,water bottle,4712\n")
    assert [collection.search(text)[0].id for text in ("4711", "4712", "500ml green water bottle")] == [
        "r.png",
        "g.png",
        "g.png",
    ]


def test_a_new_product_does_not_inherit_from_one_with_the_same_picture(collection, photos):
    index_text(collection, photos, "id,image\n17,r.png\n1,g.png\n")
    collection.label("17", add=["sold out"])
    (photos / "r.png").rename(photos / "99.png")
    index_text(collection, photos, "id,image\n99,99.png\n1,g.png\n")
    assert collection.item("99").labels == []


def test_decomposed_accents_wide_digits_and_a_data_frames_ids(collection, photos):
    index_text(collection, photos, "id,image,title,price\n17.0,r.png,Cafe\u0301,１２.５\n")
    assert contents(collection) == {"17": (["Café"], [], {"price": 12.5})}


@pytest.mark.parametrize("mark", ["\t", ",", ";"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_queries_and_qrels_as_a_spreadsheet_saves_them(tmp_path, mark, quoting):
    def saved(*rows):
        with (tmp_path / "file").open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=mark, quoting=quoting).writerows(rows)
        return tmp_path / "file"

    queries = {"q1": 'red, 15" car', "q2": "café"}
    assert read_queries(saved(["ID", "Query"], *queries.items())) == queries
    assert read_judgements(saved(["q1", 0, "a.png", 2.0, ""], ["q1", 0, "b.png", 0, ""])) == {
        "q1": {"a.png": 2, "b.png": 0}
    }
    (tmp_path / "file").write_text("2019, paris\nred,green")
    assert read_queries(tmp_path / "file") == {"1": "2019, paris", "2": "red,green"}
