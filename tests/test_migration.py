"""A format 1 collection with every kind of source, and with products that it merged or split wrongly.

The released code made the fixture from generated files under /frozen, and recorded its items and searches.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from crosslens import Collection
from crosslens.errors import StoreError
from crosslens.store import sqlite
from tests.conftest import by_id, clicked, ids, keys, sql

ARCHIVE = Path(__file__).with_name("frozen") / "format-1-merged.tar.xz"
MADE_IN = "/frozen"


def unpacked(folder):
    """Unpack the fixture, and point its sources at their new place. Its uploads are left as if it had been moved."""
    shutil.unpack_archive(ARCHIVE, folder)
    old, new = f"{MADE_IN}/files", str(folder / "files")
    with closing(sqlite3.connect(folder / "merged" / "collection.sqlite")) as connection, connection:
        for table, column in (("sources", "location"), ("items", "path")):
            connection.execute(f"UPDATE {table} SET {column} = CAST(replace({column}, ?, ?) AS BLOB)", (old, new))
    return folder


@pytest.fixture
def frozen(tmp_path, fake_encoder):
    return unpacked(tmp_path / "frozen")


def check_whole(collection, frozen):
    text = (frozen / "merged.json").read_text().replace(f'"{MADE_IN}/merged', f'"{collection.path}')
    expected = json.loads(text.replace(f'"{MADE_IN}/files', f'"{frozen}/files'))
    assert [{name: asdict(item)[name] for name in expected["items"][0]} for item in collection.items()] == expected[
        "items"
    ]
    for query, hits in expected["searches"].items():
        found = [[hit.id, hit.score, hit.weak] for hit in collection.search(query, k=99)]
        assert found == [[id_, pytest.approx(score, abs=1e-4), weak] for id_, score, weak in hits]
    status = collection.status()
    assert (status.missing, status.deleted_ids, status.clicks, status.labels["Zoë"]) == (1, ["2020/red.png"], 7, 2)


def test_it_opens_whole_with_its_files_unplugged_and_encodes_nothing(frozen):
    shutil.rmtree(frozen / "files")
    collection = Collection(frozen / "merged")
    check_whole(collection, frozen)
    assert collection._engine.searchers.encoder().images_encoded == 0
    assert collection.thumbnail(collection.item("upload").key).startswith(b"\xff\xd8")
    assert sql(collection, "PRAGMA user_version") == [(2,)]


def test_the_next_run_separates_merged_products_and_keeps_the_owners_work(frozen):
    collection, files = Collection(frozen / "merged"), frozen / "files"
    before = keys(collection)
    (files / "black.png").rename(files / "photos" / "returned.png")
    for source in ("shop/feed.csv", "shop/stock.csv", "photos", "ready"):
        assert collection.index(files / source, encoder="colours").encoded == 0
    items = by_id(collection)
    assert (items["S"].fields, items["S"].labels) == ({"size": "S", "price": 10, "stars": 5}, ["Zoë"])
    assert (items["XL"].fields, items["XL"].labels) == ({"size": "XL", "price": 90}, [])
    assert (len(items["J"].paths), sorted(items["J"].labels), items["J"].fields["price"]) == (2, ["back", "front"], 35)
    assert items["H"].fields == {"size": "M", "price": 6, "stock": 3}
    assert (items["returned.png"].labels, items["v1.jpg"].labels, clicked(collection)) == (
        ["Zoë"],
        ["Zoë"],
        {"S": 5, "H": 2},
    )
    del before["feed.csv:J"]
    assert (before.items() <= keys(collection).items(), len(items)) == (True, len(before) + 2)
    assert collection.original(items["00000.tar/a.png"].key).startswith(b"\x89PNG")
    assert collection.revert("2020/red.png").id in ids(collection.search("red", k=3))


def test_a_log_that_was_imported_before_the_upgrade_still_counts_once(frozen):
    collection, log = Collection(frozen / "merged"), frozen / "files" / "log.csv"
    assert collection.import_clicks(log).new_clicks == 0
    log.write_text(log.read_text() + "jacket,J,1\n")
    assert collection.import_clicks(log).new_clicks == 1


@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_read_only_collection_is_searched_and_left_as_it_is(frozen, tmp_path, monkeypatch, is_migrated):
    def files():
        return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}

    folder = Collection(frozen / "merged").copy(tmp_path / "copy").path if is_migrated else frozen / "merged"
    monkeypatch.setenv("CROSSLENS_CACHE", str(tmp_path / "own cache"))
    with monkeypatch.context() as patch:
        patch.setattr(
            sqlite, "is_writable", lambda path: not path.is_relative_to(folder)
        )  # permissions would not stop root
        before, collection = files(), Collection(folder)
        check_whole(collection, frozen)
        assert collection.thumbnail(collection.item("upload").key)
        with pytest.raises(StoreError, match="read-only"):
            collection.label(["S"], add=["x"])
        copy = collection.copy(tmp_path / "writable")
    assert files() == before
    copy.label(["S"], add=["x"])


def test_deleting_one_of_a_products_two_items_did_not_delete_the_product(frozen):
    collection = Collection(frozen / "merged")
    collection.delete("J")
    collection.index(frozen / "files" / "shop" / "feed.csv")
    assert sorted(collection.item("J").labels) == ["back", "front"]
