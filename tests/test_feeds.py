"""Tables that change: next versions, deltas, and files that were cut off."""

import shutil

import pytest

from crosslens.errors import NeedsForceError, SourceError
from tests.conftest import ids, keys, sql
from tests.fakes import paint

HEADER = "id,image,title,price"


def rows(count, price=10, first=0):
    return [f"{number},r.png,Product {number},{price}" for number in range(first, first + count)]


def prices(collection):
    return {item.id: item.fields.get("price") for item in collection.items()}


def test_a_table_under_another_name_is_recognised_as_the_next_version(collection, feed, photos, cli):
    (photos / "feed-0101.csv").write_text(
        "\n".join(["sku;foto;title;price", *(row.replace(",", ";") for row in rows(4))])
    )
    collection.index(photos / "feed-0101.csv", columns={"id": ["sku"], "image": ["foto"]})
    before = keys(collection)
    (photos / "feed-0102.csv").write_text("\n".join(["sku,foto,title,price", *rows(3, price=12)]))
    result = cli("index", photos / "feed-0102.csv")
    assert "next version of the source feed-0101.csv" in result.stderr
    assert "3 updated, 1 removed" in result.stdout
    assert (prices(collection), keys(collection).items() < before.items()) == (dict.fromkeys("012", 12), True)
    assert [source.location for source in collection.sources()] == [str(photos / "feed-0102.csv")]


def test_a_name_says_which_source_a_table_is(collection, feed):
    feed(HEADER, *rows(2), name="shop")
    assert feed(HEADER, *rows(2, first=5), file="other.csv", name="shop").replaces.endswith("feed.csv")
    assert sorted(keys(collection)) == ["5", "6"]
    feed(HEADER, *rows(2, first=5, price=3), file="outlet.csv", name="outlet")
    assert [source.name for source in collection.sources()] == ["shop", "outlet"]
    with pytest.raises(SourceError, match="is the source outlet already"):
        feed(HEADER, *rows(2), file="outlet.csv", name="shop")


@pytest.mark.parametrize(
    "other",
    [
        ["id,image,label", "0,r.png,a", "1,r.png,b", "2,r.png,c"],
        ["id,image,title,price", "0,r.png,Produkt null,10", "1,r.png,Produkt eins,10", "2,r.png,Produkt zwei,10"],
        ["id,image,title,price", "0,r.png,Product 0,10"],
    ],
)
def test_a_table_that_adds_to_another_or_is_a_small_part_of_it_removes_nothing(collection, feed, other):
    feed(HEADER, *rows(4))
    assert feed(*other, file="other.csv").replaces is None
    assert sorted(keys(collection)) == list("0123")


def test_of_two_tables_the_newer_wins_field_by_field(collection, feed):
    feed("id,image,title,price,brand", "1,r.png,Anorak,10,Acme")
    feed("id,image,price,stock", "1,r.png,12,3", file="stock.csv")
    assert collection.item("1").fields == {"price": 12, "brand": "Acme", "stock": 3}
    feed("id,image,title,price,brand", "1,r.png,Anorak,15,Acme")
    assert collection.item("1").fields == {"price": 15, "brand": "Acme", "stock": 3}


def test_a_delta_updates_by_id_and_holds_until_the_next_version(collection, feed, photos):
    feed(HEADER, *rows(20))
    report = feed("id,price,stock", '1,"12,50 €",3', "2,,0", "99,5,5", file="delta.csv", partial=True)
    assert (report.updated, report.removed, report.name) == (2, 0, "feed.csv")
    assert "no id '99'" in report.skipped[0].reason
    feed("id,title", "1,Renamed", file="delta.csv", partial=True)
    assert collection.index(photos / "feed.csv").unchanged == 20
    one, two = collection.item("1"), collection.item("2")
    assert (one.captions, one.fields, two.fields) == (
        ["Renamed"],
        {"price": 12.5, "stock": 3},
        {"price": 10, "stock": 0},
    )
    assert ids(collection.browse(where="price>11")) == ["1"]
    assert [source.name for source in collection.sources()] == ["feed.csv"]
    feed(HEADER, *rows(20))
    assert (collection.item("1").captions, collection.item("1").fields) == (["Product 1"], {"price": 10})


def test_a_delta_can_add_a_product_or_change_a_picture(collection, feed, photos):
    feed(HEADER, *rows(2))
    for image in ("g.png", "b.png"):
        feed("id,image,title", f"0,{image},", "new,g.png,Fresh", file="delta.csv", partial=True)
        assert (collection.item("0").paths, collection.item("0").captions) == ([str(photos / image)], ["Product 0"])
    key = collection.item("new").key
    feed(HEADER, *rows(2), "new,g.png,Fresh,1")
    assert (collection.item("new").key, collection.item("0").path) == (key, str(photos / "r.png"))


def test_a_delta_for_photos_follows_them(collection, feed, photos):
    collection.index(photos)
    feed("id,rating", "r.png,5", file="delta.csv", partial=True)
    (photos / "r.png").rename(photos / "z.png")
    collection.index(photos)
    assert collection.item("z.png").fields == {"rating": 5}


def test_a_delta_that_fits_no_source_or_several_is_refused(collection, feed):
    feed(HEADER, *rows(2))
    with pytest.raises(SourceError, match="No id of"):
        feed("id,price", "77,1", file="delta.csv", partial=True)
    with pytest.raises(SourceError, match="--partial"):
        feed("id,price", "1,1", file="delta.csv")
    feed(HEADER, "0,g.png,Other,1", "1,g.png,Another,1", file="spring.csv")
    with pytest.raises(SourceError, match="Choose one with --name"):
        feed("id,price", "1,5", file="delta.csv", partial=True)
    feed("id,price", "1,5", file="delta.csv", partial=True, name="spring.csv")
    assert prices(collection) == {"0": 10, "1": 10, "spring.csv:0": 1, "spring.csv:1": 5}


@pytest.mark.parametrize("file", ["feed.csv", "next.csv"])
@pytest.mark.parametrize(
    ("before", "after", "refused"), [(60, 40, False), (60, 39, True), (20, 10, False), (20, 9, True)]
)
def test_removing_over_a_third_and_more_than_ten_needs_force(collection, feed, file, before, after, refused):
    feed(HEADER, *rows(before))
    if refused:
        with pytest.raises(NeedsForceError, match=f"remove {before - after} of the {before}"):
            feed(HEADER, *rows(after, price=12), file=file)
        assert (list(prices(collection).values()), len(collection.sources())) == ([10] * before, 1)
    assert feed(HEADER, *rows(after, price=12), file=file, force=refused).removed == before - after


def test_moving_files_or_changing_pictures_removes_nothing(collection, feed, photos, tmp_path):
    for number in range(30):
        paint(tmp_path / "archive" / "2020" / f"{number}.png", "yellow", seed=number)
    collection.index(paint(tmp_path / "archive" / "kept.png", "white").parent)
    (tmp_path / "archive" / "2020").rename(tmp_path / "archive" / "trip")
    assert collection.index(tmp_path / "archive").renamed == 30
    shutil.rmtree(tmp_path / "archive" / "trip")
    with pytest.raises(NeedsForceError, match="remove 30 of the 31"):
        collection.index(tmp_path / "archive")
    feed(HEADER, *rows(30))
    assert feed(HEADER, *(row.replace("r.png", "g.png") for row in rows(30))).updated == 30


@pytest.mark.parametrize(
    ("file", "whole", "end"),
    [
        ("t.csv", "id,image,title,price\n1,r.png,One,129\n2,g.png,Two,5\n", "2,g.png,Tw"),
        ("t.csv", 'id,image,title,price\n1,r.png,One,129\n2,g.png,"Two",5\n', '2,g.png,"Tw'),
        ("t.csv", "id,image,price,title\n1,r.png,129,One\n", "1,r.png,12"),
        ("t.jsonl", '{"id": 1, "image": "r.png"}\n{"id": 2, "image": "g.png"}\n', '{"id": 2, "im'),
    ],
)
def test_a_table_that_ends_in_mid_row_changes_nothing_without_force(collection, photos, file, whole, end):
    (photos / file).write_text(whole)
    collection.index(photos / file)
    before = list(collection.items())
    (photos / file).write_text(whole[: whole.index(end) + len(end)])
    with pytest.raises(NeedsForceError, match="cut off"):
        collection.index(photos / file)
    assert list(collection.items()) == before
    assert "cut off" in collection.index(photos / file, force=True).skipped[-1].reason


def test_short_rows_that_are_not_the_last_are_no_sign_of_a_cut(collection, feed):
    assert feed(HEADER, "1,r.png,One,1", "2,g.png", "3,b.png").added == 3


def test_rows_that_share_a_photo_and_have_no_id_are_pointed_out(collection, feed, caplog):
    feed("sku,image,price", "S,r.png,10", "XL,r.png,90")
    assert "--column id=sku" in caplog.text


@pytest.mark.slow
def test_a_collection_that_changes_every_night_does_not_grow(collection, feed, photos):
    def size():
        ((pages, free),) = sql(collection, "SELECT * FROM pragma_page_count, pragma_freelist_count")
        cached = sum(path.stat().st_size for path in (collection.path / "cache").rglob("*") if path.is_file())
        return (pages - free) * 16384, cached

    sizes = []
    for night in range(30):
        paint(photos / "r.png", "red", seed=night)
        captions = [
            f"{number},r.png,night {night} of {number},{'more ' * (night % 2)}{number * (night % 2) or ''}"
            for number in range(400)
        ]
        feed("id,image,title,description", *captions)
        sizes.append(size())
    assert sizes[-1][0] < 1.15 * sizes[9][0]
    assert sizes[-1][1] < 1.15 * sizes[9][1]
    assert sql(collection, "SELECT count(*) FROM vectors WHERE kind = 'image'") == [(1,)]
    assert collection.search("night 29 of 7", target="texts")[0].text == "night 29 of 7"


def test_the_cache_shrinks_when_a_source_is_removed(collection, feed, photos):
    collection.index(photos / "g.png")
    feed(HEADER, *rows(1000))
    (vectors,) = collection.path.glob("cache/*/items/vectors.*")
    assert vectors.stat().st_size > 1000 * 256
    collection.remove("feed.csv")
    (vectors,) = collection.path.glob("cache/*/items/vectors.*")
    assert vectors.stat().st_size == 2 * 256
    assert ids(collection.search("green")) == ["g.png"]


def test_removing_a_source_takes_only_its_own_thumbnails(collection, photos, tmp_path):
    collection.index(photos)
    collection.index(paint(tmp_path / "other" / "y.png", "yellow").parent)
    for item in collection.items():
        collection.thumbnail(item.key, "small")
    collection.remove("other")
    kept = [int(path.name.partition("-")[0]) for path in collection.path.glob("cache/thumbnails/*/*")]
    assert sorted(kept) == [item.key for item in collection.items()]


def test_a_row_of_totals_is_no_product(collection, feed):
    assert len(feed(HEADER, *rows(2), "Total,,,20").skipped) == 1
    assert sorted(keys(collection)) == ["0", "1"]


def test_a_description_that_all_products_share_does_not_make_them_the_same(collection, feed):
    header = "id,image,title,description"
    feed(header, "1,r.png,Shirt,Free shipping", "2,g.png,Hat,Free shipping")
    collection.label(["1", "2"], add=["mine"])
    assert feed(header, "1,b.png,Mower,Free shipping", file="other.csv").replaces is None
    feed(header, "1,r.png,Shirt,Free shipping")
    feed(header, "1,r.png,Shirt,Free shipping", "2,b.png,Rake,Free shipping")
    assert {item.id: item.labels for item in collection.items()} == {"1": ["mine"], "other.csv:1": [], "2": []}


def test_going_back_to_an_earlier_version_needs_force(collection, feed, photos):
    feed(HEADER, *rows(3))
    feed(HEADER, *rows(4, price=12), file="next.csv")
    with pytest.raises(NeedsForceError, match="earlier version"):
        collection.index(photos / "feed.csv")
    assert collection.index(photos / "feed.csv", force=True).removed == 1


def test_deltas_and_edits_are_read_by_their_columns_conventions(collection, feed):
    feed("id,image,price,sold", '1,r.png,"1.299,00 €",25/03/2024', '2,r.png,"5,50 €",01/01/2024')
    feed("id,price", "1,1.199 €", file="delta.csv", partial=True)
    assert collection.update("2", fields={"price": "1.099", "sold": "01/02/2024"}).fields == {
        "price": 1099,
        "sold": "2024-02-01",
    }
    assert collection.item("1").fields["price"] == 1199


def test_a_table_that_is_cut_inside_its_last_cell_changes_nothing(collection, feed, photos):
    feed(HEADER, *rows(20, price=129))
    (photos / "feed.csv").write_text("\n".join([HEADER, *rows(18, price=129)])[:-1])
    with pytest.raises(NeedsForceError, match="cut off in the row of 17, at '12'"):
        collection.index(photos / "feed.csv")
    (photos / "feed.csv").write_text("\n".join([HEADER, *rows(18, price=129)]))
    assert collection.index(photos / "feed.csv").removed == 2


def test_a_table_that_moves_with_its_images_is_the_same_source(collection, photos, tmp_path):
    (photos / "feed.csv").write_text("\n".join([HEADER, *rows(4)]))
    collection.index(photos / "feed.csv", images=photos, columns={"id": "id"})
    (photos.rename(tmp_path / "moved") / "feed.csv").write_text("\n".join([HEADER, *rows(3)]))
    assert (collection.index(tmp_path / "moved" / "feed.csv").removed, len(collection.sources())) == (1, 1)


def test_a_table_whose_titles_all_gain_a_word_is_still_the_next_version(collection, feed):
    feed(HEADER, "1,r.png,Tee,10", "2,g.png,Mug,10", "3,b.png,Lamp,10")
    assert feed(HEADER, "1,r.png,SALE Tee,5", "2,g.png,SALE Mug,5", file="sale.csv").replaces.endswith("feed.csv")
    assert {item.id: item.captions for item in collection.items()} == {"1": ["SALE Tee"], "2": ["SALE Mug"]}


def test_an_edited_id_that_gets_another_title_and_picture_is_named(collection, feed, photos, caplog):
    paint(photos / "y.png", "yellow")
    feed(HEADER, "1,r.png,Tee,10", "2,r.png,Shoe,10", "3,r.png,Mug,10", "4,r.png,Lamp,10")
    for edited in "13":
        collection.update(edited, fields={"price": 1})
    collection.delete("2")
    feed(HEADER, "1,g.png,Handbag,500", "2,b.png,Watch,80", "3,y.png,Mug,10", "4,y.png,Sofa,10")
    assert "keep your edits, labels or deletion: 1, 2. " in caplog.text
    assert [collection.revert(reused).fields["price"] for reused in "12"] == [500, 80]


def test_a_table_with_only_a_header_is_called_empty(collection, feed):
    feed(HEADER, *rows(2))
    with pytest.raises(SourceError, match=r"has no rows below its header\. Nothing was removed"):
        feed(HEADER)
