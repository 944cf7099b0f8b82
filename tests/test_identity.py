"""What an item is, and that the owner's work stays with it."""

import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

from benchmarks.generate import write_shard
from crosslens import Collection
from crosslens.encoders.base import unit
from crosslens.errors import NeedsForceError, QueryError, SourceError, UnknownItemError
from crosslens.ingest import uploads
from tests.conftest import by_id, click_on, clicked, ids, keys, sql
from tests.fakes import ColourEncoder, paint
from tests.test_images import XMP


def labels(collection):
    return {item.id: item.labels for item in collection.items() if item.labels}


def test_rows_that_share_a_photo_are_separate_items(collection, feed):
    report = feed("id,image,size,price", "S,r.png,S,10", "XL,r.png,XL,90")
    assert (report.added, report.encoded) == (2, 1)
    assert collection.browse(where=["size=XL", "price<20"]) == []
    click_on(collection, "XL")
    assert clicked(collection) == {"XL": 1}
    with pytest.raises(UnknownItemError, match=r"Several items.*S, XL"):
        collection.item(collection.item("S").path)


def test_one_id_with_two_photos_is_one_hit_found_by_either(collection, feed, photos):
    feed("id,image,title", "1,r.png,Jacket", "1,b.png,", "2,g.png,Hat")
    assert collection.item("1").paths == [str(photos / "r.png"), str(photos / "b.png")]
    for options in ({"text": "blue"}, {"text": "red", "mode": "visual"}, {"image": photos / "b.png"}):
        assert [(hit.id, hit.weak) for hit in collection.search(**options)] == [("1", False), ("2", True)]
    feed("id,image,title", "1,b.png,Jacket", "1,r.png,", "2,g.png,Hat")
    assert collection.item("1").path == str(photos / "b.png")
    feed("id,image,title", "1,r.png,Jacket", "2,g.png,Hat")
    assert all(hit.weak for hit in collection.search("blue"))
    assert sql(collection, "SELECT count(*) FROM vectors WHERE kind = 'image'") == [(2,)]


def test_an_item_with_no_picture_is_found_by_its_words(collection, feed, photos, tmp_path):
    report = feed("id,image,title,price", "1,r.png,Tomato,1", "2,,Yellow gift card,20", "3,later.png,Lemon,2")
    assert (report.added, len(report.skipped)) == (3, 2)
    for text, expected in (("gift card", "2"), ("yellow", "2"), ("lemon", "3")):
        assert [(hit.id, hit.path, hit.weak) for hit in collection.search(text, k=1)] == [(expected, None, False)]
    assert ids(collection.search("red", mode="visual")) == ["1"]
    assert collection.search(like="1") == []
    assert (collection.duplicates(), list(collection.tag()), collection.export(tmp_path / "out.parquet")) == (
        [],
        ["1"],
        3,
    )
    with pytest.raises(QueryError, match="no picture"):
        collection.search(like="2")
    key = collection.item("3").key
    paint(photos / "later.png", "white")
    collection.index(photos / "feed.csv")
    assert collection.search("white", mode="visual")[0].key == key


def test_a_table_may_have_no_pictures_at_all(collection, feed):
    with pytest.raises(SourceError, match="no column of image paths"):
        feed("id,title", "1,Voucher")
    feed("id,title", "1,Red voucher", "2,Blue ticket", columns={"image": [""]})
    assert ids(collection.search("blue")) == ["2", "1"]


def test_variants_know_their_group(collection, feed):
    feed("id,image,item_group_id", "S,r.png,shirt", "M,r.png,shirt", "1,g.png,")
    assert {item.id: item.group for item in collection.items()} == {"S": "shirt", "M": "shirt", "1": None}
    assert ids(collection.browse(where="group=shirt")) == ["M", "S"]


@pytest.mark.parametrize("with_folder", [False, True])
def test_work_stays_with_a_product_when_its_placeholder_passes_to_another(collection, feed, photos, with_folder):
    if with_folder:
        collection.index(photos)
    feed("id,image,title,price", "A,r.png,Anorak,10", "C,b.png,Cap,5")
    collection.update("A", fields={"price": 7})
    collection.label(["A"], add=["mine"])
    click_on(collection, "A")
    feed("id,image,title,price", "B,r.png,Boots,50", "A,g.png,Anorak,10", "C,b.png,Cap,5")
    found = {item.id: (os.path.basename(item.path), item.fields["price"], item.labels) for item in collection.items()}
    assert found == {"A": ("g.png", 7, ["mine"]), "B": ("r.png", 50, []), "C": ("b.png", 5, [])}
    assert clicked(collection) == {"A": 1}


def test_a_photo_that_its_product_gives_up_is_the_folders_again(collection, feed, photos):
    collection.index(photos)
    feed("id,image", "A,r.png")
    collection.label(["A"], add=["mine"])
    feed("id,image", "A,g.png")
    assert {item.id: item.labels for item in collection.items()} == {"A": ["mine"], "r.png": [], "b.png": []}


@pytest.mark.parametrize("action", ["edit", "delete"])
@pytest.mark.parametrize(
    ("returning", "is_same"),
    [("B,g.png,Boots", True), ("B,b.png,Boots", True), ("B,g.png,Walking boots", True), ("B,b.png,Belt", False)],
)
def test_a_returning_id_is_a_new_item_if_title_and_photo_differ(collection, feed, action, returning, is_same):
    feed("id,image,title,price", "A,r.png,Anorak,1", "B,g.png,Boots,50")
    collection.update("B", fields={"price": 7})
    if action == "delete":
        collection.delete("B")
    feed("id,image,title,price", "A,r.png,Anorak,1")
    feed("id,image,title,price", "A,r.png,Anorak,1", f"{returning},20")
    expected = 20 if not is_same else None if action == "delete" else 7
    assert {item.id: item.fields["price"] for item in collection.items()}.get("B") == expected


def test_a_placeholder_does_not_make_a_reused_id_the_same_product(collection, feed):
    feed("id,image,title", "A,r.png,Anorak", "B,r.png,Boots")
    collection.label(["B"], add=["mine"])
    feed("id,image,title", "A,r.png,Anorak")
    feed("id,image,title", "A,r.png,Anorak", "B,r.png,Belt")
    assert labels(collection) == {}


def test_two_tables_that_number_their_rows_alike_keep_their_items_apart(collection, feed):
    feed("id,image,title", "1,r.png,Anorak")
    feed("id,image,title", "1,g.png,Boots", file="spring.csv")
    assert sorted(keys(collection)) == ["1", "spring.csv:1"]


def test_a_deleted_photo_stays_out_when_it_moves_and_its_name_is_free_for_another(collection, photos):
    paint(photos / "2020" / "IMG_0001.png", "yellow")
    collection.index(photos)
    collection.delete("2020/IMG_0001.png")
    (photos / "2020").rename(photos / "trip")
    collection.index(photos)
    assert sorted(keys(collection)) == ["b.png", "g.png", "r.png"]
    paint(photos / "trip" / "IMG_0001.png", "white")
    assert collection.index(photos).added == 1
    assert collection.search("white")[0].id == "trip/IMG_0001.png"


@pytest.mark.parametrize("steps", ["copy delete index", "copy index delete index", "copy index", "move index"])
def test_items_follow_their_folder_to_another_disk(collection, photos, tmp_path, steps):
    (photos / "r.txt").write_text("a tomato")
    collection.index(photos)
    collection.label(["r.png"], add=["mine"])
    click_on(collection, "r.png")
    if "delete" in steps or "move" in steps:
        collection.delete("b.png")
    before, new = keys(collection), tmp_path / "disk" / "photos"
    actions = {
        "copy": lambda: shutil.copytree(photos, new, copy_function=shutil.copyfile),
        "move": lambda: shutil.move(photos, new),
        "delete": lambda: shutil.rmtree(photos),
        "index": lambda: collection.index(new),
    }
    for step in steps.split():
        actions[step]()
    collection.remove(photos)
    item = collection.item(new / "r.png")
    assert (item.key, item.id, item.labels, item.captions) == (before["r.png"], "r.png", ["mine"], ["a tomato"])
    assert (collection.status().items, clicked(collection)) == (len(before), {"r.png": 1})
    assert collection._engine.searchers.encoder().images_encoded == 3


def test_an_unplugged_original_that_returns_is_still_the_same_item(collection, photos, tmp_path):
    collection.index(photos)
    collection.label(["r.png"], add=["mine"])
    before = keys(collection)
    shutil.copytree(photos, tmp_path / "backup")
    photos.rename(tmp_path / "unplugged")
    collection.index(tmp_path / "backup")
    collection.index((tmp_path / "unplugged").rename(photos))
    collection.remove("backup")
    assert (keys(collection), labels(collection)) == (before, {"r.png": ["mine"]})


def test_deleting_a_duplicate_never_takes_the_copy_that_was_kept(collection, photos, tmp_path):
    collection.index(photos)
    collection.index(shutil.copytree(photos, tmp_path / "copies"))
    collection.delete("r.png")
    shutil.rmtree(photos)
    collection.index(tmp_path / "copies")
    assert collection.search("red")[0].path == str(tmp_path / "copies" / "r.png")


def test_labels_pass_to_the_copy_that_is_left(collection, photos):
    shutil.copy(photos / "r.png", photos / "z.png")
    collection.index(photos)
    collection.label(["r.png"], add=["mine"])
    (photos / "r.png").unlink()
    collection.index(photos)
    assert labels(collection) == {"z.png": ["mine"]}


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
def test_a_photo_that_is_tagged_and_renamed_at_once_keeps_its_item(collection, photos, monkeypatch, suffix):
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", XMP.decode())
    collection.index(paint(photos / f"old.{suffix}", "yellow").parent)
    key = collection.item(f"old.{suffix}").key
    (photos / f"old.{suffix}").unlink()
    paint(photos / f"new.{suffix}", "yellow", xmp=XMP, pnginfo=info)
    if suffix != "webp":  # as another decoder would
        monkeypatch.setattr(ColourEncoder, "framing", replace(ColourEncoder.framing, resample=Image.Resampling.NEAREST))
    assert collection.index(photos).renamed == 1
    assert (collection.item(f"new.{suffix}").key, "lake" in collection.item(f"new.{suffix}").keywords) == (key, True)


def test_a_photo_of_another_day_under_a_known_name_is_a_new_item(collection, photos):
    for colour, day in (("yellow", "2020:01:01 10:00:00"), ("white", "2024:05:05 10:00:00")):
        exif = Image.Exif()
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = day
        collection.index(paint(photos / "IMG_1.jpg", colour, exif=exif).parent)
        assert collection.item("IMG_1.jpg").labels == []
        collection.label(["IMG_1.jpg"], add=["mine"])


def test_revert_undoes_edits_and_deletions_but_keeps_labelling(collection, feed, cli):
    feed("id,image,title,category,price", "A,r.png,Anorak,Coats,10")
    collection.label(["A"], add=["mine"])
    collection.update("A", captions=["Parka"], labels=["Sale"], fields={"price": 7, "stock": 1})
    collection.delete("A")
    assert cli("status", "--json")["deleted_ids"] == ["A"]
    assert cli("revert", "A", "--json")["fields"] == {"price": 7, "stock": 1}
    assert cli("revert", "A", "--part", "Price", "--json")["fields"] == {"price": 10, "stock": 1}
    item = collection.revert("A")
    assert (item.captions, item.labels, item.fields) == (["Anorak"], ["Coats", "mine"], {"price": 10})
    assert collection.search("anorak", target="texts")[0].text == "Anorak"
    assert "neither deleted nor edited" in cli("revert", "A", ok=False).stderr
    assert "no edit of 'prize'" in cli("revert", "A", "--part", "prize", ok=False).stderr
    assert collection.revert("A", parts="labels").labels == ["Coats"]


def test_removing_a_source_that_has_the_owners_work_needs_force(collection, photos, cli):
    collection.index(photos)
    click_on(collection, "g.png")
    collection.label(["r.png"], add=["mine"])
    assert "clicks of 2 items" in cli("remove", "photos", ok=False).stderr
    assert labels(collection) == {"r.png": ["mine"]}
    assert cli("remove", "photos", "--force", "--json") == {"removed": 3}
    assert [sql(collection, f"SELECT * FROM {table}") for table in ("clicks", "edits", "postings", "assets")] == [
        []
    ] * 4


def test_each_upload_is_an_item_and_one_that_a_table_lists_is_one_item(collection, feed, photos):
    content = (photos / "r.png").read_bytes()
    first, second = (collection.add(content, captions=[text]) for text in ("one", "two"))
    assert [collection.item(item.id).captions for item in (first, second)] == [["one"], ["two"]]
    added = collection.add((photos / "g.png").read_bytes(), id="sku-1", fields={"price": 3})
    assert collection.add((photos / "g.png").read_bytes(), id="sku-1").key == added.key
    feed("id,image,price", "sku-1,g.png,5")
    assert (collection.status().items, collection.item("sku-1").key) == (3, added.key)
    assert collection.item("sku-1").fields == {"price": 5}
    with pytest.raises(NeedsForceError, match="only copies"):
        collection.remove("uploads")


def test_uploads_keep_their_ids_and_files_when_indexed_or_moved(collection, photos, tmp_path):
    content = (photos / "r.png").read_bytes()
    key = collection.add(content, id="sku-1").key
    assert collection.index(collection.path / "uploads").unchanged == 1
    moved = Collection(shutil.move(collection.path, tmp_path / "moved"))
    assert keys(moved) == {"sku-1": key}
    assert moved.original(key) == moved.item("sku-1").path
    assert (tmp_path / "moved" / "uploads" / moved.original(key)).read_bytes() == content


def test_a_deleted_upload_can_be_reverted_for_a_month(collection, photos):
    key = collection.add((photos / "r.png").read_bytes(), id="sku-1").key
    collection.delete("sku-1")
    assert collection.revert("sku-1").key == key
    assert collection.thumbnail(key).startswith(b"\xff\xd8")
    collection.delete("sku-1")
    (trashed,) = (collection.path / "trash").iterdir()
    os.utime(trashed, (0, time.time() - (uploads.TRASH_DAYS + 1) * 86_400))
    collection.index(photos)
    assert (trashed.exists(), collection.status().deleted) == (False, 0)


def test_a_misspelt_part_or_option_is_refused(collection, photos):
    collection.index(photos)
    with pytest.raises(QueryError, match="no part 'caption'"):
        collection.update("r.png", caption=["a tomato"])
    with pytest.raises(QueryError, match="no part 'label'"):
        collection.add((photos / "r.png").read_bytes(), label=["x"])
    with pytest.raises(SourceError, match="no option 'image'"):
        collection.index(photos, image="elsewhere")


def vectors(count, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, 64), np.float32))


def test_ready_vectors_are_paired_by_number_and_names_may_repeat(collection, tmp_path):
    folder, images = tmp_path / "ready", vectors(12)
    for number in range(12):
        write_shard(folder, number, [{"image_path": "0.jpg", "caption": f"shard {number}"}], images[[number]])
        (folder / f"img_emb/img_emb_{number:03}.npy").rename(folder / f"img_emb/img_emb_{number}.npy")
    assert collection.index(folder, encoder="colours").added == 12
    assert [collection.search(vector=vector)[0].captions for vector in images] == [[f"shard {n}"] for n in range(12)]
    (folder / "img_emb/img_emb_3.npy").rename(folder / "img_emb/img_emb_30.npy")
    with pytest.raises(SourceError, match="same number"):
        collection.index(folder, encoder="colours")


@pytest.mark.parametrize("column", ["image_path", "id", "nothing"])
def test_labels_follow_ready_vectors_whose_rows_are_reordered(collection, tmp_path, column):
    images, rows = vectors(20), [{column: f"n{number}"} for number in range(20)]
    write_shard(tmp_path / "ready", 0, rows, images)
    collection.index(tmp_path / "ready", encoder="colours")
    collection.label([collection.search(vector=images[3])[0].id], add=["mine"])
    write_shard(tmp_path / "ready", 0, rows[::-1], images[::-1])
    collection.index(tmp_path / "ready", encoder="colours")
    assert [collection.search(vector=vector)[0].labels for vector in images] == [["mine"] * (n == 3) for n in range(20)]
    assert collection.status().items == 20


def test_a_text_vector_that_is_not_finite_is_reported_and_encoded(collection, tmp_path):
    texts = vectors(2, seed=1)
    texts[1, 5] = np.nan
    write_shard(
        tmp_path / "ready",
        0,
        [{"image_path": "a", "caption": "x"}, {"image_path": "b", "caption": "blue"}],
        vectors(2),
        texts,
    )
    assert [problem.path for problem in collection.index(tmp_path / "ready", encoder="colours").skipped] == ["b"]
    assert collection.search("blue", target="texts", mode="visual")[0].score == pytest.approx(1, abs=0.01)


def test_a_split_stays_with_its_item_when_the_picture_changes(collection, feed, photos):
    for number in range(30):
        paint(photos / f"{number}.png", "red", seed=number)
    rows = [f"{number},{number}.png,item {number},{'ab'[number % 2]}" for number in range(30)]
    feed("id,image,title,label", *rows)
    collection.evaluate()
    before = sql(collection, "SELECT * FROM item_splits")
    for number in range(30):
        paint(photos / f"{number}.png", "blue", seed=number)
    feed("id,image,title,label", *rows)
    collection.evaluate()
    assert (len(before), sql(collection, "SELECT * FROM item_splits")) == (30, before)
    assert len(by_id(collection)) == 30


def test_a_row_whose_image_is_missing_does_not_join_another_tables_item_by_its_number(collection, feed):
    feed("id,image,price", "1,r.png,10", "2,g.png,20")
    feed("id,image,price", "7,b.png,5", "2,missing.png,6", file="spring.csv")
    assert (collection.item("2").fields, collection.item("spring.csv:2").path) == ({"price": 20}, None)


@pytest.mark.parametrize("last_step", ["index", "remove"])
def test_a_deletion_and_identical_files_follow_a_copy(collection, photos, tmp_path, last_step):
    for number in range(80):
        shutil.copy(photos / "r.png", photos / f"{number}.png")
    collection.index(photos)
    collection.delete("g.png")
    before = keys(collection)
    collection.index(new := shutil.copytree(photos, tmp_path / "new"))
    shutil.rmtree(photos)
    collection.index(new) if last_step == "index" else collection.remove(photos)
    assert keys(collection) == before
