"""Shops' exports. Their URLs are never fetched: a file stands in for each."""

import csv
import random
import re

import pytest

from crosslens import CrosslensError
from crosslens.sources import web
from crosslens.sources.markup import visible_text
from tests.conftest import by_id, ids
from tests.fakes import COLOURS, paint

CDN = "https://cdn.example/files"
SHOPIFY = {
    "Handle": "URL handle",
    "Title": "Title",
    "Body (HTML)": "Description",
    "Vendor": "Vendor",
    "Product Category": "Product category",
    "Type": "Type",
    "Published": "Published on online store",
    "Status": "Status",
    "Option1 Name": "Option1 name",
    "Option1 Value": "Option1 value",
    "Variant SKU": "SKU",
    "Variant Inventory Tracker": "Inventory tracker",
    "Variant Inventory Qty": "Inventory quantity",
    "Variant Price": "Price",
    "Variant Compare At Price": "Compare-at price",
    "Cost per item": "Cost per item",
    "Image Src": "Product image URL",
    "Image Position": "Image position",
    "Variant Image": "Variant image URL",
    "SEO Title": "SEO title",
}
SHOPIFY_ROWS = [
    f'top,Wrap top,"<p style=""color: yellow"">Soft cr&ecirc;pe</p>{"<li>light</li>" * 20_000}",Acme,'
    f"Apparel > Tops,Blouse,TRUE,active,Color,Red,'007-R,shopify,3,20.00,25.00,8,{CDN}/r.png,1,{CDN}/r.png,Buy",
    f"top,,,,,,,,,Green,007-G,shopify,0,22.00,,,{CDN}/g.png,2,{CDN}/g.png,",
    f"top,,,,,,,,,,,,,,,,{CDN}/b.png,3,,",
    "card,Gift card,,Acme,,,TRUE,active,Title,Default Title,,,0,10,,,,,,",
    f"secret,Prototype,,Acme,,,TRUE,draft,Color,Red,P-1,,0,10,,,{CDN}/r.png,1,,",
    "secret,,,,,,,,,Blue,P-2,,0,10,,,,,,",
    "old,Retired,,Acme,,,FALSE,active,Title,Default Title,,,0,10,,,,,,",
]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(web.Fetcher, "fetch", lambda *_: pytest.fail("a URL was fetched"))


@pytest.fixture
def export(feed, photos):
    return lambda *lines, **options: feed(*lines, images=photos, **options)


def pictures(item):
    return "".join(path[-5] for path in item.paths)


@pytest.mark.parametrize("headings", [SHOPIFY.keys(), SHOPIFY.values()], ids=["older", "newer"])
def test_shopify(export, collection, headings, caplog):
    caplog.set_level("INFO", "crosslens")
    report = export(",".join(headings), *SHOPIFY_ROWS)
    items = by_id(collection)
    red, green = items["007-R"], items["007-G"]
    assert (set(items), pictures(red), pictures(green)) == ({"007-R", "007-G", "card"}, "rb", "gb")
    common = {"handle": "top", "group": "top", "vendor": "Acme", "type": "Blouse"}
    common["category"] = ["Apparel", "Apparel > Tops"]
    own = {"color": "Red", "sku": "007-R", "stock": 3, "availability": "in_stock", "price": 20}
    assert red.fields == common | own | {"regular_price": 25, "cost": 8}
    own = {"color": "Green", "sku": "007-G", "stock": 0, "availability": "out_of_stock", "price": 22}
    assert (green.fields, green.captions, green.labels) == (common | own, red.captions, ["Blouse"])
    assert (items["card"].fields["availability"], items["card"].path) == ("in_stock", None)
    assert red.captions[1].startswith("Soft crêpe light light")
    assert [collection.search(text, mode="keyword").total for text in ("crepe", "yellow", "prototype")] == [1, 0, 0]
    assert [hit.id for hit in collection.search("green top") if hit.group == "top"] == ["007-G"]
    assert [len(collection.browse(where=f"category={name}")) for name in ("apparel", "Tops", "Apparel>Tops")] == [2] * 3
    reasons = " ".join(one.reason for one in report.skipped)
    assert "secret is marked draft" in reasons and "old is not published" in reasons
    assert "not used: seo_title" in caplog.text
    shuffled = random.Random(1).sample(SHOPIFY_ROWS, len(SHOPIFY_ROWS))
    assert export(",".join(headings), *shuffled).unchanged == 3
    export(",".join(headings), *SHOPIFY_ROWS, columns={"caption": ["Title", "SEO Title"]})
    assert collection.item("007-G").captions == ["Wrap top", "Buy"]


def test_woocommerce(export, collection):
    report = export(
        "ID,Type,SKU,Name,Published,Visibility in catalog,Description,Date sale price ends,In stock?,Stock,Sale price,"
        "Regular price,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s),Attribute 2 name,"
        "Attribute 2 value(s),Purchase note",
        f'11,variation,T-G,Tee - Green,1,visible,,,1,parent,"8,50",10,,{CDN}/g.png,id:10,Color,Green,Size,,',
        '10,variable,T,Tee,1,visible,Cotton\\n[vc_row]<b>V</b>-neck[/vc_row],,1,7,,,"Men > Tops\\, tees, Sale",'
        f'"{CDN}/r.png, {CDN}/b.png",,Color,"Red, Green",Size,"S, M",the door code',
        "12,variation,T-R,,1,visible,,2001-01-01 23:59:59,0,'-1,5,12,,,T,Color,Red,Size,S,",
        "13,variation,T-B,Tee - Blue,'-1,visible,,,1,,,12,,,T,Color,Blue,Size,S,",
        "20,variable,D,Draft,-1,visible,,,1,,,,,,,,,,,",
        "21,variation,D-1,Draft - One,1,visible,,,1,,,9,,,D,,,,,",
        f"30,simple,H,Hidden,1,hidden,,,1,,,9,,{CDN}/r.png,,,,,,",
    )
    items = by_id(collection)
    green, red = items["11"], items["12"]
    assert (set(items), pictures(green), pictures(red), len(report.skipped)) == ({"11", "12"}, "grb", "rb", 4)
    assert (green.captions, red.captions[0]) == (["Tee - Green", "Cotton V-neck"], "Tee")
    wanted = ("price", "regular_price", "stock", "availability", "size", "color", "parent_sku")
    assert [green.fields.get(name) for name in wanted] == [8.5, 10, 7, "in_stock", ["S", "M"], "Green", "T"]
    assert [red.fields.get(name) for name in wanted] == [12, None, -1, "out_of_stock", "S", "Red", "T"]
    assert (green.fields["category"], green.labels) == (["Men", "Men > Tops, tees", "Sale"], ["Tops, tees", "Sale"])
    assert (collection.search("tee").total, "door" in str(items)) == (1, False)


MERCHANT = [
    {
        "id": "A-1",
        "title": "Hat &amp; band",
        "description": "Warm",
        "image_link": f"{CDN}/r.png",
        "additional_image_link": [f"{CDN}/g.png", f"{CDN}/b.png"],
        "price": "15.00 USD",
        "sale_price": "12.00 USD",
        "sale_price_effective_date": "2001-01-01T00:00+0100/2999-01-01T00:00+0100",
        "availability": "in stock",
        "item_group_id": "A",
        "product_type": "Home > Hats",
        "gtin": "0012345678905",
    },
    {"id": "A-2", "price": "1,016.00 USD", "availability": "out_of_stock", "item_group_id": "A"},
]


def merchant_feed(kind):
    def elements(row):
        cells = ((name, one) for name, cell in row.items() for one in (cell if isinstance(cell, list) else [cell]))
        return "".join(f"<g:{name}>{one}</g:{name}>" for name, one in cells)

    google = 'xmlns:g="http://base.google.com/ns/1.0"'
    if kind == "rss.xml":
        items = "".join(f"<item>{elements(row)}</item>" for row in MERCHANT)
        return f"<rss {google}><channel><title>Shop</title>{items}</channel></rss>"
    if kind == "atom.xml":
        entries = "".join(f"<entry><id>tag:1</id>{elements(row)}</entry>" for row in MERCHANT)
        return f'<feed xmlns="http://www.w3.org/2005/Atom" {google}>{entries}</feed>'
    rows = [[row.get(name, "") for name in MERCHANT[0]] for row in MERCHANT]
    lines = ("\t".join(",".join(cell) if isinstance(cell, list) else cell for cell in row) for row in rows)
    return "\n".join(["\t".join(MERCHANT[0]).replace("_", " "), *lines])


@pytest.mark.parametrize("kind", ["rss.xml", "atom.xml", "feed.tsv"])
def test_google_merchant(export, collection, kind):
    export(merchant_feed(kind), file=kind)
    first, second = collection.items()
    assert (first.id, pictures(first), pictures(second), second.captions) == (
        "A-1",
        "rgb",
        "rgb",
        ["Hat & band", "Warm"],
    )
    assert [first.fields[name] for name in ("price", "regular_price", "gtin")] == [12, 15, "0012345678905"]
    assert (second.fields["price"], second.fields["category"]) == (1016, ["Home", "Home > Hats"])
    assert (ids(collection.search("hat in stock", group=False)), collection.search("hat").total) == (["A-1"], 1)
    with pytest.raises(CrosslensError, match=r"XML|cut off"):
        export(merchant_feed(kind)[:-25], file=kind)


@pytest.mark.parametrize(("name", "products", "variants"), [("shopify", 20, 23), ("woocommerce", 14, 21)])
def test_the_makers_samples(data, collection, tmp_path, name, products, variants):
    file = data / "exports" / f"{name}.csv"
    cells = " ".join(cell for row in csv.reader(file.read_text().splitlines(True)) for cell in row)
    for seed, picture in enumerate(set(re.findall(r"[^/]+\.(?:jpg|png)", cells))):
        paint(tmp_path / "images" / picture, list(COLOURS)[seed % 6], seed=seed)
    collection.index(file, images=tmp_path / "images")
    assert [collection.search(group=group).total for group in (True, False)] == [products, variants]
    assert all(item.captions and item.path and item.fields["category"] for item in collection.items())


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<ul><li>one</li><li>two</li></ul><style>p {color: red}</style>", "one two"),
        ('<b>T</b>-shirt<br>new<!-- note --><span style="display:none">spam</span>', "T-shirt new"),
        ("5 &lt; 6 &#38; caf&eacute;", "5 < 6 & café"),
        ("sizes S <M and >L, R&D", "sizes S <M and >L, R&D"),
    ],
)
def test_only_the_visible_text_is_kept(html, text):
    assert " ".join(visible_text(html).split()) == text


@pytest.mark.parametrize(
    ("delta", "price", "availability"),
    [
        (["id,price,stock", "007-G,30,5"], 30, "in_stock"),
        (["Variant SKU,Variant Price", "'007-G,30"], 30, "out_of_stock"),
        (
            ["Handle,Option1 Name,Option1 Value,Variant SKU,Variant Price", "top,Color,Green,007-G,30"],
            30,
            "out_of_stock",
        ),
        (["Handle,Option1 Value,SKU,Location,Available", "top,Green,007-G,Depot,4"], 22, "in_stock"),
    ],
)
def test_a_delta_changes_only_what_it_gives(export, collection, delta, price, availability):
    export(",".join(SHOPIFY), *SHOPIFY_ROWS)
    before = collection.item("007-G")
    assert export(*delta, file="delta.csv", partial=True).updated == 1
    after = collection.item("007-G")
    assert (after.fields["price"], after.fields["availability"], after.paths) == (price, availability, before.paths)
    with pytest.raises(CrosslensError, match="top is marked draft, but a delta removes nothing"):
        export("Handle,Variant SKU,Status", "top,007-G,draft", file="delta.csv", partial=True)


def test_a_delta_is_read_as_its_source_is(export, collection):
    export(merchant_feed("feed.tsv"), file="feed.tsv")
    export("id,availability,sale_price", "A-1,Out of stock,9.00 USD", file="delta.csv", partial=True)
    heading = "ID,Type,SKU,Name,Regular price,In stock?,Images"
    export(heading, f"7,simple,CUP-1,Cup,20,1,{CDN}/r.png", file="woo.csv")
    export("SKU,Regular price,In stock?", "CUP-1,25,0", file="delta.csv", partial=True)
    found = [[collection.item(one).fields[name] for name in ("price", "availability")] for one in ("A-1", "7")]
    assert found == [[9, "out_of_stock"], [25, "out_of_stock"]]


def test_a_copy_of_a_product_does_not_take_its_id(export, collection):
    copy = SHOPIFY_ROWS[0].replace("top,", "copy-of-top,", 1)
    export(",".join(SHOPIFY), copy, *SHOPIFY_ROWS)
    assert (collection.item("007-R").group, collection.item("copy-of-top/Red").group) == ("top", "copy-of-top")


def test_a_table_that_names_its_files_is_no_export(feed, collection):
    feed("id,file_name,image_link,price,sale_price", f"1,r.png,{CDN}/x.png,9,5")
    assert (pictures(collection.item("1")), collection.item("1").fields["price"]) == ("r", 9)
