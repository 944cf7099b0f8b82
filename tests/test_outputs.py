import io
import json
import shutil
import subprocess
import zipfile

import pytest
from fastapi.testclient import TestClient

from crosslens import Collection, CrosslensError
from crosslens.media.xmp import keyword_sidecar, read_xmp
from crosslens.server.app import create_app
from crosslens.server.policy import Policy
from tests.fakes import film, paint, paint_raw

AWKWARD = ["Zoë & <Ben>", "海", "a|b", '"x"']


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unzipped(content):
    archive = zipfile.ZipFile(io.BytesIO(content))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def archive(collection, tmp_path):
    root = tmp_path / "archive"
    for seed in range(12):
        paint(root / str(seed) / "IMG.jpg", "red", seed=seed)
    paint(root / "live.jpg", "blue")
    film(root / "live.mov", ("blue", 2))
    paint(root / "shot.jpg", "green")
    paint_raw(root / "shot.dng", "green")
    collection.index(root)
    return root


def test_all_matches_are_copied_and_nothing_is_replaced(archive, cli, tmp_path):
    target = tmp_path / "out"
    target.mkdir()
    (target / "IMG.jpg").write_text("mine")
    before = files_in(archive)
    assert cli("search", "red", "--copy-to", target, "--json") == {"written": 12, "unchanged": 0, "skipped": []}
    copies = files_in(target)
    assert copies.pop("IMG.jpg") == b"mine"
    assert sorted(copies.values()) == sorted(content for name, content in before.items() if name.endswith("IMG.jpg"))
    assert "Wrote 0 files" in cli("search", "red", "--copy-to", target).output
    assert cli("search", "red", "-k", 2, "--copy-to", tmp_path / "two", "--json")["written"] == 2
    assert files_in(archive) == before


def test_a_stack_is_copied_whole_and_a_missing_file_is_reported(archive, collection, tmp_path):
    for group in (True, False):
        collection.copy_matches(tmp_path / str(group), "blue", group=group)
        assert sorted(files_in(tmp_path / str(group))) == ["live.jpg", "live.mov"]
    assert (tmp_path / "True/live.mov").stat().st_mtime_ns == (archive / "live.mov").stat().st_mtime_ns
    (archive / "shot.dng").unlink()
    report = collection.copy_matches(tmp_path / "green", "green")
    assert (report.written, [one.path for one in report.skipped]) == (1, [str(archive / "shot.dng")])


def test_a_folder_that_is_read_is_no_target(archive, collection):
    for target in (archive / "out", collection.path / "out", archive / "live.jpg"):
        with pytest.raises(CrosslensError, match="Give a folder"):
            collection.copy_matches(target, "red")


def test_sidecars_have_labels_and_keywords_as_exiftool_reads_them(archive, collection, cli, tmp_path):
    collection.update("shot.dng", keywords=["tram\x01"])
    collection.label(["shot.jpg"], add=AWKWARD)
    collection.update("3/IMG.jpg", keywords=["sunset"])
    collection.update("4/IMG.jpg", captions=["no keyword"])
    assert cli("export-xmp", tmp_path / "out", "--json")["written"] == 3
    assert sorted(files_in(tmp_path / "out")) == ["3/IMG.jpg.xmp", "shot.jpg.xmp", "shot.xmp"]
    if not shutil.which("exiftool"):
        pytest.skip("ExifTool is not installed")
    command = ["exiftool", "-json", "-validate", "-XMP-dc:Subject", tmp_path / "out/shot.xmp"]
    (read,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (read["Validate"], {word.strip() for word in read["Subject"]}) == ("OK", {"tram", *AWKWARD})


def test_sidecars_beside_the_originals_replace_and_hide_nothing(archive, collection):
    theirs = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"/>'
    for name in ("0/IMG.jpg.xmp", "1/IMG.xmp"):
        (archive / name).write_bytes(theirs)
    collection.label([f"{number}/IMG.jpg" for number in range(3)] + ["shot.jpg"], add=["Berta"])
    before = files_in(archive)
    report = collection.outputs.write_sidecars()
    assert [one.path for one in report.skipped] == [str(archive / "0/IMG.jpg"), str(archive / "1/IMG.jpg")]
    after = files_in(archive)
    assert sorted(after.keys() - before.keys()) == ["2/IMG.jpg.xmp", "shot.jpg.xmp", "shot.xmp"]
    assert before.items() <= after.items()
    assert read_xmp(after["shot.xmp"]).labels == ["Berta"]
    assert collection.outputs.write_sidecars().unchanged == 3
    collection.index(archive)
    collection.label(["2/IMG.jpg"], remove=["Berta"])
    assert (collection.item("2/IMG.jpg").labels, collection.item("2/IMG.jpg").keywords) == ([], [])
    (fresh := Collection(collection.path.with_name("fresh"))).index(archive)
    assert (fresh.item("shot.jpg").labels, fresh.item("shot.jpg").keywords) == (["Berta"], [])


def test_a_tables_paths_cannot_lead_out_of_the_folder(collection, photos, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/a.csv").write_text(f"image,label\n../photos/r.png,x\n{photos / 'g.png'},x\n")
    collection.index(tmp_path / "tables/a.csv")
    assert collection.outputs.write_sidecars(tmp_path / "out").written == 2
    assert all(path.is_relative_to(tmp_path / "out") for path in tmp_path.rglob("*.xmp"))


def test_http_gives_the_same_as_zip_files(archive, collection, tmp_path):
    collection.label(["live.jpg"], add=["Berta"])
    client = TestClient(create_app(collection), "http://localhost")
    collection.copy_matches(tmp_path / "red", "red")
    assert unzipped(client.get("/api/matches.zip?q=red").content) == files_in(tmp_path / "red")
    collection.outputs.write_sidecars(tmp_path / "xmp")
    assert unzipped(client.get("/api/sidecars.zip").content) == files_in(tmp_path / "xmp")
    (archive / "live.mov").unlink()
    selected = unzipped(client.get("/api/originals.zip", params={"key": collection.item("live.jpg").key}).content)
    assert sorted(selected) == ["live.jpg", "skipped.txt"]
    public = TestClient(create_app(collection, Policy(public=True, source=str(archive))), "http://localhost")
    assert {public.get(f"/api/{name}.zip?key=1").status_code for name in ("matches", "originals", "sidecars")} == {404}


def test_a_photos_files_are_copied_under_one_number_with_their_sidecars(archive, collection, tmp_path):
    (archive / "shot.xmp").write_text("<a/>")
    (archive / "live.jpg.supplemental-me.json").write_text('{"description": "kite"}')
    collection.index(archive)
    (target := tmp_path / "out").mkdir()
    (target / "shot.jpg").write_text("mine")
    keys = [collection.item(name).key for name in ("shot.jpg", "live.jpg")]
    assert collection.outputs.copy(keys, target).written == 6
    numbered = {"shot (2).jpg", "shot (2).dng", "shot (2).xmp"}
    assert set(files_in(target)) == {"shot.jpg", "live.jpg", "live.mov", "live.jpg.json", *numbered}
    assert collection.outputs.copy(keys, target).unchanged == 6
    assert {"shot.xmp", "live.jpg.json"} < set(unzipped(b"".join(collection.outputs.zipped(keys))))


def test_an_exported_sidecar_hides_no_later_keyword(archive, collection):
    collection.update("live.jpg", keywords=["lunch"])
    collection.outputs.write_sidecars()
    (archive / "live.xmp").write_bytes(keyword_sidecar(["sardines"], []).replace(b'"crosslens"', b'"digiKam"'))
    (other := Collection(archive.parent / "other")).index(archive)
    assert sorted(other.item("live.jpg").keywords) == ["lunch", "sardines"]
