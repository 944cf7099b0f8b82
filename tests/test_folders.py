"""Stacks, and the files of a folder or a shard that are no pictures."""

import io
import os
import tarfile

import pytest
from PIL import Image

from crosslens.sources.names import shards_among
from crosslens.sources.stacks import stacks_among
from tests.conftest import by_id, ids
from tests.fakes import film, paint, paint_raw


@pytest.mark.parametrize(
    ("names", "lead"),
    [
        (["IMG_1.CR2", "img_1.jpg"], "img_1.jpg"),
        (["IMG_1.HEIC", "IMG_1_HEVC.MOV", "IMG_1.DNG"], "IMG_1.HEIC"),
        (["PXL_1.RAW-01.MP.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"], "PXL_1.RAW-01.MP.COVER.jpg"),
        (["a.jpg", "a.png"], None),
        (["a.mov", "a.mp4"], None),
        (["a.jpg", "a_3.mov"], None),
    ],
)
def test_which_names_make_a_stack(names, lead):
    assert stacks_among(names) == (dict.fromkeys(names, lead) if lead else {})


def test_a_stack_is_one_hit_that_shows_its_jpeg(collection, tmp_path):
    root = tmp_path / "a"
    paint(root / "1.jpg", "red", "red", "red", "white")
    paint_raw(root / "1.dng", "red")
    paint(root / "2.jpg", "blue", "blue", "blue", "white")
    film(root / "2.mov", ("blue", 3))
    paint(root / "3.jpg", "green")
    film(root / "3.mov", ("green", 20))
    paint(root / "other/1.jpg", "red", seed=5)
    collection.index(root)
    assert sorted(ids(collection.search())) == ["1.jpg", "2.jpg", "3.jpg", "3.mov", "other/1.jpg"]
    assert (collection.search().total, collection.search(group=False).total) == (5, 7)
    assert ids(collection.search("blue", matches=True)) == ["2.jpg"]
    assert ids(collection.search("blue", where="media=video", matches=True)) == ["2.mov"]
    assert collection.search("1.dng")[0].id == "1.dng"
    assert not [group for group in collection.duplicates(0.5) if set(ids(group)) == {"2.jpg", "2.mov"}]
    (root / "1.jpg").unlink()
    collection.index(root)
    assert collection.item("1.dng").group is None


def test_namesakes_from_other_days_are_no_stack(collection, tmp_path):
    def taken(date):
        (exif := Image.Exif()).get_ifd(0x8769)[0x9003] = f"{date} 23:30:00"
        paint(tmp_path / "a/1.jpg", "red", exif=exif)
        collection.index(tmp_path / "a")
        return collection.search().total

    tags = {"creation_time": "2021-05-02T03:30:00Z"}
    film(tmp_path / "a/1.mov", ("blue", 3), prepare=lambda container, _: container.metadata.update(tags))
    assert [taken(date) for date in ("2021:05:01", "2019:05:01", "2021:05:02")] == [1, 2, 1]


def test_googles_bin_is_passed_over_and_a_broken_json_is_reported(collection, tmp_path):
    for name, content in {"Bin/a": '{"geoData": {}, "trashed": true}', "Bin/b": '{"geoData": {}}', "c": '{"ti'}.items():
        paint(tmp_path / f"a/{name}.jpg", "red", seed=len(content))
        (tmp_path / f"a/{name}.jpg.json").write_text(content)
    report = collection.index(tmp_path / "a")
    assert sorted(by_id(collection)) == ["Bin/b.jpg", "c.jpg"]
    assert [one.reason for one in report.passed_over] == ["deleted in Google Photos"]
    assert [os.path.basename(one.path) for one in report.skipped] == ["c.jpg.json"]


def test_every_run_counts_what_it_passes_over(collection, photos, cli):
    others = ["a.pdf", "sub/b.PDF", "c.xcf", "README", ".hidden.jpg", "lone.xmp", "r.json", "list.csv", "old-2019.tar"]
    for name in [*others, "@eaDir/x.jpg", "g.txt"]:
        (photos / name).parent.mkdir(exist_ok=True)
        (photos / name).write_text("{}")
    os.mkfifo(photos / "pipe.jpg")
    for _ in range(2):
        report = cli("index", photos, "--json")
        counts = sorted((one["suffix"], one["count"]) for one in report["passed_over"])
        singles = ("", ".csv", ".jpg", ".jpg", ".json", ".tar", ".xcf", ".xmp", "folder")
        assert (counts, report["skipped"]) == (sorted([(".pdf", 2), *((one, 1) for one in singles)]), [])
    output = cli("index", photos).output
    assert "Passed over 2 .pdf, " in output
    assert "3 unchanged, 11 passed over" in output
    assert "1 .pdf: not a supported" in cli("index", photos / "sub", ok=False).output


@pytest.mark.parametrize(
    ("names", "are_shards"),
    [
        (["train-1900.tar", "train-2099.tar"], True),
        (["00000000.tar", "00002019.tar"], True),
        (["laion-0999.tar", "laion-2019.tar"], True),
        (["photos-2018.tar", "photos-2019.tar", "backup_20190614.tar", "photos.tar"], False),
    ],
)
def test_shards_are_told_from_backups(names, are_shards):
    assert shards_among(names) == (set(names) if are_shards else set())


def test_a_shards_keys_end_at_the_first_dot(collection, tmp_path):
    image, clip = paint(tmp_path / "a.png", "red").read_bytes(), film(tmp_path / "a.mp4", ("blue", 2)).read_bytes()
    members = {"a.image.png": image, "a.txt": b"one", "a.npy": b"", "b.mp4": clip, "b.caption.txt": b"two"}
    members |= {"2021.06.png": image, "2021.06.txt": b"June", "2021.07.png": image}
    with tarfile.open(tmp_path / "0000.tar", "w") as shard:
        for name, content in members.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            shard.addfile(member, io.BytesIO(content))
    for _ in range(2):
        assert [(one.suffix, one.count) for one in collection.index(tmp_path / "0000.tar").passed_over] == [(".npy", 1)]
    captions = {name: item.captions for name, item in by_id(collection).items()}
    assert captions == {"a.image.png": ["one"], "b.mp4": ["two"], "2021.06.png": ["June"], "2021.07.png": []}
    assert collection.thumbnail(collection.search("blue")[0].key).startswith(b"\xff\xd8")
