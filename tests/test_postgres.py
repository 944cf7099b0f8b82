"""A collection in PostgreSQL is the same collection as one in a folder."""

import json
import pickle
import shutil

import psutil
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import conninfo_to_dict

from crosslens import Collection
from crosslens.errors import StoreError, UnknownItemError
from crosslens.store.address import address_of, backend_at
from tests.conftest import clicked, ids, new_name, sql
from tests.fakes import film, paint
from tests.test_frozen import ARCHIVE, KINDS, check_search
from tests.web import web_site
from tests.worlds import click_log, labelled_folder

SEARCHES = [
    {"text": "red thing"},
    {"text": "one pictur 7"},
    {"text": "warm"},
    {"text": "favourite blue"},
    {"text": "shirt under 14", "facets": ["brand", "price"]},
    {"text": "thing", "mode": "keyword"},
    {"text": "green", "target": "texts"},
    {"like": "33.png", "where": "label=cool"},
    {"sort": "brand:desc"},
    {"where": ["price>=12.5", "brand=EMILE"]},
]


def answers(collection):
    found = [collection.search(**search, k=99) for search in SEARCHES]
    hits = [[(hit.key, hit.id, hit.score, hit.weak) for hit in results] for results in found]
    assert all(hits)
    summaries = [results.summary() | {"next": None} for results in found]
    return hits, summaries, collection.complete("th"), collection.duplicates(), clicked(collection)


def rows_of(collection):
    backend = backend_at(collection.address)
    return {name: set(backend.rows(f"SELECT * FROM {name}")) for name in backend.tables()}


def test_rankings_are_identical_and_a_round_trip_changes_no_row(collection, new_url, tmp_path):
    folder, brands = labelled_folder(tmp_path / "set", 36), ["Émile", "emile", "Zed", "_a", "a b"]
    rows = [f"s{n},set/{n}.png,Shirt {n % 4},{10 + n / 4},{brands[n % 5]},g{n // 2}" for n in range(24)]
    (tmp_path / "feed.csv").write_text("\n".join(["id,image,title,price,brand,group", *rows]))
    shared = Collection(new_url())
    for one in (collection, shared):
        one.index(folder)
        one.index(tmp_path / "feed.csv")
        one.label(["30.png", "32.png"], add=["favourite"])
        one.mark("red thing", right=["31.png"], wrong=["30.png"])
        one.import_clicks(click_log(tmp_path / "log.tsv", 36))
        one.delete("35.png")
    assert answers(shared) == answers(collection)
    back = collection.copy(new_url()).copy(tmp_path / "back")
    assert rows_of(back) == rows_of(collection)
    assert answers(back) == answers(collection)
    assert back.index(folder).unchanged == collection.index(folder).unchanged


def test_a_released_collection_goes_to_postgres_with_every_model(fake_encoder, new_url, tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    shared = Collection(tmp_path / "plain").copy(new_url())
    for kind in KINDS:
        check_search(shared, kind, tmp_path / "plain")


def test_a_tuned_encoder_needs_neither_its_original_nor_this_machines_files(new_url, tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    shared = Collection(tmp_path / "tuned").copy(new_url())
    shutil.rmtree(shared.path, ignore_errors=True)
    check_search(shared, "tuned", tmp_path / "tuned", 0.02)
    shared.models.remove("tuned")
    assert not sql(shared, "SELECT name FROM files WHERE name LIKE 'weights/%'")


def test_a_machine_without_the_source_shows_every_picture(collection, new_url, photos, tmp_path):
    film(photos / "clip.mp4", ("yellow", 2), ("white", 2))
    upload, shared = paint(tmp_path / "upload.png", "black").read_bytes(), Collection(new_url())
    with web_site() as site:
        site.pages["/a.png"] = paint(tmp_path / "a.png", "white").read_bytes()
        (tmp_path / "feed.csv").write_text(f"id,image\nweb,{site.url}/a.png\n")
        for one in (collection, shared):
            one.index(photos)
            one.index(tmp_path / "feed.csv", allow_private=True)
            one.add(upload, id="upload")

    def previews(one):
        return [one.thumbnail(item.key, "large", seconds=seconds) for item in one.items() for seconds in (0, 3)]

    expected, copied = previews(collection), collection.copy(new_url())
    shutil.rmtree(photos)
    shutil.rmtree(shared.path)
    elsewhere = Collection(shared.address)
    assert previews(elsewhere) == previews(copied) == previews(elsewhere.copy(tmp_path / "backup")) == expected
    assert elsewhere.thumbnail(1).startswith(b"\xff\xd8")
    with pytest.raises(UnknownItemError, match="not available"):
        elsewhere.original(1)
    shared.delete(shared.item("upload").path)
    assert elsewhere.original(elsewhere.revert("upload").key) == upload
    for source in elsewhere.sources():
        elsewhere.remove(source.name, force=True)
    assert sql(shared, "SELECT name FROM files UNION SELECT name FROM file_parts") == []


def test_collections_share_a_database_and_nothing_else(fake_encoder, new_url, photos):
    first, second = Collection(new_url()), Collection(new_url())
    first.index(photos)
    with pytest.raises(StoreError, match=f"no collection in postgresql://owner@.* has: .*{first.address.collection}"):
        second.search("red")
    with first._engine.store.indexing():
        second.index(photos / "g.png")
    assert (ids(first.search("red")), ids(second.search("red"))) == (["r.png", "g.png", "b.png"], ["g.png"])


def test_a_role_needs_only_its_schema_and_a_reader_only_select(fake_encoder, postgres, own_caches, photos):
    name = new_name()
    writer, reader = (postgres.url(name).replace("owner:", f"{role}:") for role in ("writer", "reader"))
    with psycopg.connect(postgres.url(), autocommit=True) as owner:
        for role in ("writer", "reader"):
            owner.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'")
        with pytest.raises(StoreError, match="permission denied"):
            Collection(writer).index(photos)
        owner.execute(f'CREATE SCHEMA "crosslens_{name}" AUTHORIZATION writer; GRANT pg_read_all_data TO reader')
    Collection(writer).index(photos)
    assert Collection(reader).search("red")[0].id == "r.png"
    with pytest.raises(StoreError, match="permission denied"):
        Collection(reader).label(["r.png"], add=["kept"])


def test_a_row_that_no_index_could_hold_is_reported(collection, new_url, photos):
    (photos / "feed.csv").write_text(f"id,image\nshort,r.png\n{'é' * 1300},g.png\n")
    report = Collection(new_url()).index(photos / "feed.csv")
    assert (report.added, "over 2,500 bytes" in report.skipped[0].reason) == (1, True)
    collection.index(photos / "feed.csv")
    with pytest.raises(StoreError, match="over 2,500 bytes"):
        collection.copy(new_url())


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://owner:s3cret@HOST/postgres",
        "postgres://owner@HOST/postgres?password=s3cret",
        "postgresql://owner:s3cret@127.0.0.1:1/postgres",
        "postgresql://owner:a@s3cret@HOST/postgres",
        "postgresql://owner:a/s3cret@HOST/postgres",
        "postgresql://owner:12/a?b=s3cret@HOST/postgres",
        "postgresql://owner:s3cret%zz@HOST/postgres",
        "postgresql://owner:s3cret b@HOST/postgres",
        "postgresql://owner:s3cret@HOST/postgres?colection=a",
        "postgresql://owner:s3cret@HOST/postgres?collection=a;b",
        "postgresql+psycopg://owner:s3cret@HOST/postgres",
        "postgresql:/owner:s3cret@HOST/postgres",
        "user=owner password=s3cret",
    ],
)
def test_no_refusal_shows_a_password_or_makes_a_folder(address, postgres, cli, photos, monkeypatch):
    monkeypatch.chdir(photos)
    cli("index", photos)
    address = address.replace("HOST", f"127.0.0.1:{postgres.port}")
    for command in (["index", photos, "-c", address], ["copy", address], ["status", address], ["index", address]):
        assert "s3cret" not in cli(*command, ok=False).output
    assert len(list(photos.iterdir())) == 3


def test_no_answer_shows_the_password(cli, postgres, new_url, photos):
    url = new_url()
    outputs = [cli(*command, "-c", url).output for command in (["status"], ["index", photos], ["status"])]
    outputs += [json.dumps(cli("copy", new_url(), "-c", url, "--json")), cli("copy", url, "-c", url, ok=False).output]
    outputs += [repr(vars(Collection(url))), str(Collection(url).path), str(psutil.Process().cmdline())]
    assert [output for output in outputs if postgres.password in output] == []


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), st.booleans())
def test_an_address_means_to_us_what_it_does_to_libpq(password, in_query):
    encoded = "".join(f"%{byte:02X}" for byte in password.encode())
    account, query = ("me", f"&password={encoded}") if in_query else (f"me:{encoded}", "")
    url = f"postgresql://{account}@[::1]:5,b/shop?sslmode=require{query}"
    address = address_of(f"{url}&collection=Autumn")
    assert conninfo_to_dict(address.for_libpq) == conninfo_to_dict(url)
    assert str(address) == "postgresql://me@[::1]:5,b/shop?sslmode=require&collection=autumn"
    assert address_of(address.url) == pickle.loads(pickle.dumps(address)) == address
