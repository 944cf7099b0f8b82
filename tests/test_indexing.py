"""Folders as they change, and the accidents that they hold."""

import os
import shutil

import pytest
from PIL import PngImagePlugin

from crosslens import Collection
from crosslens.errors import EncoderError, SourceError
from tests.conftest import by_id, ids, keys, sql
from tests.fakes import paint
from tests.test_images import XMP


def test_a_second_run_encodes_only_what_changed(collection, photos):
    assert collection.index(photos).encoded == 3
    before = keys(collection)
    assert collection.index(photos).unchanged == 3
    paint(photos / "r.png", "yellow")
    os.utime(photos / "g.png")
    shutil.copy(photos / "b.png", photos / "copy.png")
    report = collection.index(photos)
    assert (report.added, report.updated, report.unchanged) == (1, 2, 1)
    assert collection._engine.searchers.encoder().images_encoded == 4
    assert collection.search("yellow")[0].key == before["r.png"]


@pytest.mark.parametrize(
    "moves",
    [
        [("r", "new")],
        [("r", "spare"), ("g", "r"), ("spare", "g")],
        [("r", "new"), ("g", "r"), ("b", "g")],
        [("b", "new"), ("g", "b"), ("r", "g")],
    ],
)
def test_keys_follow_renames_swaps_and_chains(collection, photos, moves):
    collection.index(photos)
    expected = keys(collection)
    for old, new in moves:
        (photos / f"{old}.png").rename(photos / f"{new}.png")
        expected[f"{new}.png"] = expected.pop(f"{old}.png")
    assert collection.index(photos).encoded == 0
    assert keys(collection) == expected


def test_a_new_picture_under_a_vacated_name_is_a_new_item(collection, photos):
    collection.index(photos)
    before = keys(collection)
    (photos / "g.png").rename(photos / "z.png")
    (photos / "b.png").rename(photos / "g.png")
    paint(photos / "b.png", "white")
    collection.index(photos)
    assert keys(collection) == {
        "r.png": before["r.png"],
        "z.png": before["g.png"],
        "g.png": before["b.png"],
        "b.png": 4,
    }


def test_a_deleted_file_leaves_the_results_and_can_return(collection, photos, tmp_path):
    collection.index(photos)
    before = keys(collection)
    (photos / "r.png").rename(tmp_path / "r.png")
    assert collection.index(photos).removed == 1
    assert "r.png" not in ids(collection.search("red"))
    assert collection.status().missing == 1
    (tmp_path / "r.png").rename(photos / "r.png")
    assert collection.index(photos).encoded == 0
    assert keys(collection) == before


def test_new_words_never_encode_the_pixels_again(collection, photos):
    collection.index(photos)
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", XMP.decode())
    paint(photos / "r.png", "red", pnginfo=info)
    (photos / "g.png.XMP").write_bytes(XMP)
    (photos / "B.txt").write_text("\ufeffPicnic in Zürich\r\n\r\nA second line\r\n")
    collection.index(photos)
    items = by_id(collection)
    assert items["r.png"].keywords == items["g.png"].keywords == ["lake", "Zürich", "Places"]
    assert items["b.png"].captions == ["Picnic in Zürich", "A second line"]
    assert collection._engine.searchers.encoder().images_encoded == 3
    assert sorted(collection._engine.searchers.encoder().texts_encoded) == ["A second line", "Picnic in Zürich"]
    (photos / "B.txt").unlink()
    collection.index(photos)
    assert collection.search("second", mode="keyword") == []


def test_an_unreadable_sidecar_is_listed_and_keeps_its_old_words(collection, photos):
    (photos / "r.txt").write_text("café")
    collection.index(photos)
    (photos / "r.txt").write_bytes("café noir".encode("cp1252"))
    for _ in range(2):
        assert "not UTF-8" in collection.index(photos).skipped[0].reason
    assert by_id(collection)["r.png"].captions == ["café"]
    assert collection.index(photos, encoding="cp1252").skipped == []
    assert by_id(collection)["r.png"].captions == ["café noir"]


def test_accidents_neither_stop_nor_pollute_a_run(fake_encoder, photos):
    for clutter in ("._r.png", "@eaDir/r.png/thumb.png", ".thumbnails/a.png", "#recycle/a.png", "index/a.png"):
        paint(photos / clutter, "white")
    paint(photos.parent / "outside.png", "white")
    paint(photos / os.fsdecode(b"caf\xe9.png"), "yellow")
    (photos / "empty.jpg").touch()
    (photos / "text.jpg").write_text("not a photo")
    (photos / "cut.png").write_bytes((photos / "r.png").read_bytes()[:900])
    for name, target in {"loop": ".", "up": "..", "self.jpg": "self.jpg", "gone.jpg": "no", "a.png": "r.png"}.items():
        (photos / name).symlink_to(target)
    os.mkfifo(photos / "pipe.jpg")
    collection = Collection(photos / "index")
    collection.index(photos)
    assert sorted(keys(collection)) == ["b.png", "caf\\xe9.png", "g.png", "r.png"]
    assert os.path.exists(collection.search("yellow")[0].path)
    reasons = {os.path.basename(skip.path): skip.reason for skip in collection.status().skipped}
    assert sorted(reasons) == ["cut.png", "empty.jpg", "no", "self.jpg", "text.jpg"]
    assert reasons["empty.jpg"] == "the file is empty"


def test_a_missing_or_empty_source_deletes_nothing(collection, photos):
    collection.index(photos)
    shutil.rmtree(photos)
    with pytest.raises(SourceError, match="no file or folder"):
        collection.index(photos)
    photos.mkdir()
    with pytest.raises(SourceError, match="Nothing was removed"):
        collection.index(photos)
    assert collection.status().items == 3


@pytest.mark.parametrize("accident", ["unreadable", "unmounted", "dangling"])
def test_a_subfolder_out_of_reach_deletes_nothing(collection, photos, tmp_path, monkeypatch, accident):
    drive = paint((tmp_path if accident == "dangling" else photos) / "drive" / "deep" / "y.png", "yellow").parents[1]
    if accident == "dangling":
        (photos / "link").symlink_to(drive)
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda path: accident == "unmounted" and path == str(drive))
        collection.index(photos)
    shutil.rmtree(drive if accident == "dangling" else drive / "deep")
    if accident == "unreadable":
        scandir = os.scandir  # permissions would not stop root

        def refuse(path):
            if path == str(drive):
                raise PermissionError(13, "Permission denied")
            return scandir(path)

        monkeypatch.setattr(os, "scandir", refuse)
    assert len(collection.index(photos).skipped) == 1
    assert collection.status().items == 4


def test_ids_of_a_second_source_get_its_name(collection, photos, tmp_path):
    collection.index(photos)
    collection.index(paint(tmp_path / "more" / "r.png", "white").parent)
    assert collection.search("white")[0].id == "more:r.png"


def test_remove_forgets_only_what_no_other_source_holds(collection, photos, tmp_path):
    (tmp_path / "t.csv").write_text("image,caption\nphotos/r.png,secret words\n")
    collection.index(photos)
    collection.index(tmp_path / "t.csv")
    assert collection.remove("photos") == 2
    assert ids(collection.search("green")) == ["photos/r.png"]
    assert collection.remove(tmp_path / "t.csv") == 1
    assert sql(collection, "SELECT * FROM vectors") == sql(collection, "SELECT * FROM text_vectors") == []
    assert len(list(photos.iterdir())) == 3
    assert collection.index(photos, preset="fast").encoded == 3
    assert collection.search("green")[0].id == "g.png"


def test_encoders_are_never_mixed(collection, photos):
    collection.index(photos)
    for other in ({"preset": "fast"}, {"encoder": "another/model"}):
        with pytest.raises(EncoderError, match="cannot be mixed"):
            collection.index(photos, **other)


def test_folder_names_are_words_and_on_request_labels(collection, photos):
    paint(photos / "2020 Lisbon" / "trams" / "x.png", "yellow")
    collection.index(photos)
    assert collection.search("lisbon", mode="keyword")[0].labels == []
    collection.index(photos, folder_labels=True)
    collection.index(photos)
    assert [item.labels for item in collection.items()] == [[], [], [], ["trams"]]


def test_images_are_searchable_before_their_captions_are_encoded(collection, photos, monkeypatch):
    (photos / "r.txt").write_text("a tomato")
    seen = []

    def look(self, texts):
        seen.extend(ids(Collection().search(image=photos / "r.png", k=1)))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("tests.fakes.ColourEncoder.encode_texts", look)
        collection.index(photos)
    assert seen == ["r.png"]
    assert (collection.status().captions_pending, collection.search("tomato")[0].id) == (1, "r.png")
    collection.index(photos)
    assert collection.status().captions_pending == 0


def test_a_collection_that_was_emptied_can_be_filled_again(collection, photos):
    collection.index(photos)
    collection.remove(photos)
    collection.index(photos)
    assert collection.search("green")[0].id == "g.png"


def test_a_file_caught_half_saved_keeps_its_key(collection, photos):
    collection.index(photos)
    before = keys(collection)
    (photos / "r.png").write_bytes(b"half")
    collection.index(photos)
    collection.index(paint(photos / "r.png", "red", seed=1).parent)
    assert keys(collection) == before


def test_a_link_does_not_keep_a_deleted_file_in_the_results(collection, photos):
    paint(photos / "2023" / "y.png", "yellow")
    (photos / "latest").symlink_to("2023")
    (photos / "favourite.png").symlink_to("r.png")
    collection.index(photos)
    shutil.rmtree(photos / "2023")
    (photos / "r.png").unlink()
    assert collection.index(photos).removed == 2


def test_a_folder_label_need_not_be_valid_text(collection, photos):
    paint(photos / os.fsdecode(b"caf\xe9") / "y.png", "yellow")
    collection.index(photos, folder_labels=True)
    assert collection.search("yellow")[0].labels == ["caf\\xe9"]
