"""The contract of a store, which each back end keeps."""

import pickle
import sqlite3
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosslens.description import Description
from crosslens.errors import StoreError
from crosslens.locators import File, S3Object, TarMember, Upload, VectorRow
from crosslens.progress import ignore_steps
from crosslens.records import Asked, Asset, EncoderSpec, Entry, Tuning, content_hash
from crosslens.store import changes, open_store, store_exists
from crosslens.store.address import address_of
from crosslens.store.captions import text_hash
from crosslens.store.edits import Edits
from crosslens.store.fields import Bound
from crosslens.store.listing import Listing, State
from crosslens.store.models import StoredModel
from crosslens.store.splits import Assignment
from crosslens.store.stemming import stems_of
from crosslens.store.vectors import EncodedImage
from crosslens.terms import phrase, spelling_key, terms

SPEC = EncoderSpec("colours", "1")


@pytest.fixture
def connect(new_address):
    address = address_of(new_address())
    return lambda: open_store(address)


@pytest.fixture
def store(connect):
    return connect()


def source_of(store, location="/feed.csv"):
    store.sources.save(source := store.sources.at(location) or store.sources.new(location))
    return source.key


def add(store, name, *pictures, **words):
    """Publish an item with the given id, and return its key."""
    with store.transaction():
        (key,), source = store.items.create(1), source_of(store)
        listings = [Listing(None, source, name, "", "", Description(**words).dumps(), item=key)]
        for position, picture in enumerate(pictures):
            digest = content_hash(picture.encode())
            asset = (store.assets.by_hash([digest]) or store.assets.add([Asset(digest, digest, 4, 3)]))[digest]
            listings.append(
                Listing(
                    File(picture),
                    source,
                    name,
                    picture[1:],
                    "1",
                    position=position,
                    item=key,
                    readable=True,
                    asset=asset,
                )
            )
        store.listings.add(listings)
        store.publish([key])
    return key


def encode_all(store, space):
    vectors = store.vectors(space)
    with store.transaction():
        lacking = vectors.lacking_images("image", 0, 0)
        vectors.add_images(
            {segment: EncodedImage(np.array([[segment, space.key]], np.float32)) for segment, _ in lacking}
        )
    return vectors


def test_a_transaction_is_all_or_nothing_and_unseen_until_it_commits(store, connect):
    with pytest.raises(KeyError), store.transaction():
        add(store, "a", captions=["one"])
        assert connect().items.count() == 0
        raise KeyError
    assert (store.items.count(), store.changes.latest().number) == (0, 0)
    add(store, "a", captions=["one"])
    assert connect().items.count() == 1


def test_a_reading_transaction_sees_one_moment_and_holds_no_writer_up(store, connect):
    add(store, "a", captions=["one"])
    with store.transaction(write=False):
        assert store.items.count() == 1
        add(connect(), "b", captions=["two"])
        assert store.items.count() == 1
    assert store.items.count() == 2


def test_writers_in_several_threads_take_turns(store):
    def write(thread):
        for number in range(10):
            add(store, f"{thread}-{number}", captions=["word"])

    threads = [threading.Thread(target=write, args=(thread,)) for thread in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert store.changes.between("items", 0, store.changes.latest().number).tolist() == list(range(1, 41))


def test_there_is_one_indexer(store, connect):
    with store.indexing(), pytest.raises(StoreError, match="being indexed"), connect().indexing():
        pass
    with connect().indexing():
        assert store.items.count() == 0


def test_keys_are_never_used_again_and_lists_have_any_length(store):
    with store.transaction():
        store.erase(store.items.create(40_000))
    assert add(store, "a", captions=["one"]) == 40_001
    assert list(store.items.read(range(50_000))) == [40_001]


@pytest.mark.parametrize(
    "locator",
    [
        None,
        File("/caf\udce9.jpg"),
        S3Object("s3://a/b"),
        TarMember("/a.tar/b", "/a.tar", 2**33, 5),
        Upload("a.png"),
        VectorRow("/v/a", "/v/0.npy", 7),
    ],
)
def test_locators_come_back_as_they_were(store, locator):
    listing = Listing(locator, source_of(store), "id", "name", "stamp", item=1)
    store.listings.add([listing])
    assert store.listings.get([listing.key])[listing.key].locator == locator


def test_staging_finds_what_is_new_changed_and_vanished(store):
    for name in "abc":
        add(store, name, captions=[name])
    source, staging = source_of(store), store.staging()
    rows = [("d", "d"), ("a", "a"), ("b", "other"), ("d", "again")]
    with store.indexing():
        staging.load(Entry(None, "", "", name, Description([caption])) for name, caption in rows)
        assert (staging.count, staging.compare(source)) == (3, 2)
        found = [
            (change.listing.id, Description.loads(change.listing.words).captions, bool(change.stored))
            for change in staging.changes(source)
        ]
        assert found == [("d", ["d", "again"], False), ("b", ["other"], True)]
        assert [listing.id for listing in store.listings.get(staging.vanished()).values()] == ["c"]


def test_postings_count_stems_by_column_and_follow_changes(store):
    first = add(store, "a", captions=["running dogs, a dog"], fields={"kind": ["Dog"]}, labels=["dogs"])
    second = add(store, "b", captions=["cat"], labels=["dog"])

    def occurrences(*columns):
        return dict(zip(*(array.tolist() for array in store.postings.occurrences("dog", columns)), strict=True))

    assert (occurrences("text", "fields", "names"), occurrences("text"), occurrences()) == (
        {first: 4, second: 1},
        {first: 2},
        {},
    )
    store.edits.save(first, Edits(captions=["bird"]))
    store.edits.set_deleted(second, 1)
    store.publish([first, second])
    assert occurrences("text", "fields", "names") == {first: 2}
    assert store.postings.texts([first]) == {first: "bird"}


def test_values_are_compared_by_their_type(store):
    a = add(store, "a", fields={"price": [9.5], "date": ["2020-01-31T10:00:00"], "sku": ["AB-12"], "brand": ["Émile"]})
    b = add(store, "b", fields={"price": [100], "date": ["2020-02-01"]})
    fields = store.fields
    assert [fields.type_of(name) for name in ("price", "date", "sku", "other")] == ["number", "date", "text", None]
    assert fields.with_numbers("price", [Bound("<", 20)]).tolist() == [a]
    assert fields.with_dates("date", [Bound(">=", "2020-02")]).tolist() == [b]
    assert (
        fields.with_text("brand", ["EMILE", "' OR 1=1"]).tolist()
        == store.postings.exactly("ab12", ["fields"]).tolist()
        == [a]
    )
    assert (fields.counts("brand"), fields.names()) == ({"Émile": 1}, ["brand", "date", "price", "sku"])


def test_spaces_keep_their_vectors_apart_and_a_tuned_one_shares_a_side(store):
    key = add(store, "a", "/front.jpg", "/back.jpg", captions=["one"])
    base, other = store.spaces.start(SPEC), store.spaces.create(EncoderSpec("other", "1"), "building")
    tuned = store.spaces.create(SPEC, "active", Tuning(text="weights"), base)
    encode_all(store, base).add_texts([(text_hash("one"), np.ones(3, np.float32))])
    encode_all(store, other)
    wanted = np.array([key, 99])
    assert [store.vectors(space).of_items(wanted)[0].tolist() for space in (base, tuned, other)] == [
        [[1, 1], [0, 0]]
    ] * 2 + [[[1, 2], [0, 0]]]
    assert [array.tolist() for array in store.vectors(base).of_extra_segments(np.array([1]))] == [[[2, 1]], [key]]
    assert [store.vectors(space).lacking_captions(0, 0) for space in (base, tuned)] == [[], [1]]
    store.spaces.activate(other)
    store.spaces.prune()
    assert [space.key for space in store.spaces.all()] == [store.spaces.active().key] == [other.key]
    assert len(store.vectors(base).lacking_images("image", 0, 0)) == 2


def test_what_nothing_refers_to_is_pruned(store):
    first, second = (
        add(store, "a", "/shared.jpg", "/own.jpg", captions=["both", "mine"]),
        add(store, "b", "/shared.jpg", captions=["both"]),
    )
    vectors = encode_all(store, store.spaces.start(SPEC))
    hashes = [text_hash("both"), text_hash("mine")]
    vectors.add_texts((digest, np.ones(3, np.float32)) for digest in hashes)
    store.erase([first])
    store.assets.prune()
    assert list(vectors.of_texts(hashes)) == hashes[:1]
    assert len(store.assets.by_hash([content_hash(b"/shared.jpg"), content_hash(b"/own.jpg")])) == 1
    assert vectors.of_items(np.array([second]))[0].any()


def test_the_change_log_says_when_it_no_longer_reaches_back(store, monkeypatch):
    key, start = add(store, "a", captions=["one"]), store.changes.latest()
    for _ in range(5):
        store.publish([key])
    latest = store.changes.latest()
    assert (store.changes.between("items", start.number, latest.number).tolist(), store.changes.has(start)) == (
        [key],
        True,
    )
    assert not store.changes.has(start._replace(nonce=start.nonce + 1))
    monkeypatch.setattr(changes, "KEPT_KEYS", 1)
    store.changes.prune()
    assert (store.changes.between("items", start.number, latest.number), store.changes.has(start)) == (None, False)
    assert store.changes.latest() == latest


def test_merged_items_keep_the_work_on_both(store):
    a, b = add(store, "a", "/a.jpg"), add(store, "b", "/b.jpg")
    store.edits.save(a, Edits(labels={"one": True}, fields={"price": [1]}))
    store.edits.save(b, Edits(labels={"two": True}, fields={"price": [2], "stock": [3]}))
    store.splits.assign({b: Assignment(b"picture", "test")})
    assert [store.clicks.add([Asked(-5, "query")], [(-5, a, 1, 1, 0), (-5, b, 2, 2, 0)]) for _ in range(2)] == [3, 0]
    store.merge(a, b)
    store.publish([a])
    (item,) = store.items.read([a, b]).values()
    assert (sorted(item.labels), item.fields, item.paths) == (
        ["one", "two"],
        {"price": 1, "stock": 3},
        ["/a.jpg", "/b.jpg"],
    )
    assert (list(store.clicks.tallies(10)), store.splits.of_items([a])[a].split) == ([("query", a, 1, 1, 3)], "test")


def test_an_item_that_nothing_lists_is_hidden_and_kept(store):
    key = add(store, "a", "/a.jpg", captions=["one"])
    listings = store.listings.keys(source_of(store), State.LISTED)
    for state, expected in ((State.LEAVING, 1), (State.GONE, 0), (State.LISTED, 1)):
        store.listings.set_state(listings, state)
        store.publish([key])
        assert (store.items.count(), store.captions.count(), store.items.last_with_id("a")) == (expected, expected, key)


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_a_copy_is_whole_and_goes_on_from_the_same_keys(store, target, tmp_path, request):
    address = address_of(request.getfixturevalue("new_url")() if target == "postgres" else tmp_path / "copy")
    model = StoredModel("uid", "name", "{}", "{}", b"\0\1", {"image": b"\xff\0"})
    store.models.save(model)
    store.models.set_history(["zero-shot", "name"])
    keys = [add(store, f"{number}", f"/{number}.jpg", fields={"price": [number / 3]}) for number in range(20)]
    store.erase(keys[-1:])
    store.files.write({"trash/a.png": b"old"}, time=1000)
    with pytest.raises(KeyError), store.copied(address, ignore_steps):
        raise KeyError
    assert not store_exists(address)
    with store.copied(address, ignore_steps):
        store.models.delete("name")
    copy = open_store(address)
    assert (store.models.load("name"), store.models.history()) == (None, ["zero-shot"])
    assert (copy.models.load("name"), copy.changes.latest()) == (model, store.changes.latest())
    assert copy.items.read(keys) == store.items.read(keys)
    assert copy.fields.values("price").values == [number / 3 for number in range(19)]
    assert (copy.files.read("trash/a.png"), copy.files.time_of("trash/a.png")) == (b"old", 1000)
    assert (copy.searches.signing_key(), add(copy, "new", "/new.jpg")) == (store.searches.signing_key(), 21)
    with pytest.raises(StoreError, match="exists already"), store.copied(address, ignore_steps):
        pass


def test_a_writer_that_began_first_is_not_skipped_by_the_feed(store, connect):
    """Were the quick writer to commit first, a reader that had seen its revision would never look before that."""
    quick = threading.Thread(target=add, args=(connect(), "quick"), kwargs={"captions": ["two"]})
    with store.transaction():
        store.changes.note("items", [77])
        quick.start()
        quick.join(0.3)
        assert connect().changes.latest().number == 0
    quick.join()
    assert store.changes.between("items", 0, store.changes.latest().number).tolist() == [1, 77]


@pytest.mark.parametrize("copies", [1, 20], ids=["singly", "in bulk"])
def test_any_text_and_number_comes_back_and_sorts_alike(store, copies):
    long = "".join(np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyzäöя"), 9000))
    texts = ["a", "a\0", "a\0b", "a\1", "a\1\2", "a b", "a'?%\\", "ab", "a~", f"b{long}", f"b{long}c", "中"]
    numbers = [-1e300, -(2**62), -1, 1e-300, 0.1, 0.1 + 0.2, 1, 2**53 + 1, 1e19]
    fields = {f"text{copy}": texts for copy in range(copies)} | {f"number{copy}": numbers for copy in range(copies)}
    key = add(store, "a", captions=texts * copies, keywords=[long], labels=[long], fields=fields)
    assert store.fields.values("number0").values == numbers
    assert all(store.fields.with_numbers("number0", [Bound("=", one)]).tolist() == [key] for one in numbers)
    assert not len(store.fields.with_numbers("number0", [Bound("=", 0.3)]))
    assert all(store.fields.with_text("text0", [text]).tolist() == [key] for text in texts)
    assert not len(store.fields.with_text("text0", [f"b{long}d"]))
    stored = store.fields.values("text0")
    assert stored.values == sorted(stored.values)
    assert {f"b{long}", f"b{long}c", "a'?%\\"} < set(stored.spellings)
    assert set(store.captions.read(list(range(999))).values()) == set(texts)
    assert (
        store.postings.exactly(phrase(long), ["text"]).tolist()
        == store.labels.items(spelling_key(long)).tolist()
        == [key]
    )


def test_kept_files_are_the_same_for_everyone(store, connect):
    files, theirs = store.files, connect().files
    assert [files.claim("uploads/a.png"), theirs.claim("uploads/a.png")] == [True, False]
    files.write({"uploads/a.png": b"\0\xff", "downloads/ab/cd": b"old"})
    files.write({"downloads/ab/cd": b"new"})
    files.move("uploads/a.png", "trash/a.png")
    assert (theirs.names("uploads"), theirs.names("downloads")) == (set(), {"downloads/ab/cd"})
    assert (theirs.read("trash/a.png"), pickle.loads(pickle.dumps(theirs)).read("downloads/ab/cd")) == (
        b"\0\xff",
        b"new",
    )
    (files.on_disk("encoders") / "one").mkdir(parents=True)
    (files.on_disk("encoders") / "one" / "graph").write_bytes(b"graph")
    files.share("encoders")
    files.delete(["trash/a.png", "trash/never.png"])
    assert (theirs.read("encoders/one/graph"), theirs.time_of("trash/a.png")) == (b"graph", None)
    with pytest.raises(FileNotFoundError):
        theirs.read("trash/a.png")


def test_a_server_is_present_while_it_says_so(store, connect):
    with store.jobs.presence("one"):
        assert [connect().jobs.is_alive(name) for name in ("one", "other")] == [True, False]
    assert not connect().jobs.is_alive("one")


@given(st.lists(st.text("abegilnosty", min_size=1, max_size=9) | st.text(max_size=6), max_size=8))
def test_stems_are_those_that_saved_models_know(words):
    peer = sqlite3.connect(":memory:")
    peer.executescript(
        "CREATE VIRTUAL TABLE t USING fts5 (x, tokenize = 'porter ascii');"
        "CREATE VIRTUAL TABLE v USING fts5vocab (t, instance)"
    )
    found = terms(" ".join(words))
    peer.executemany("INSERT INTO t VALUES (?)", zip(found))
    stems = stems_of(found)
    assert [stems[term] for term in found] == [stem for (stem,) in peer.execute("SELECT term FROM v ORDER BY doc")]
