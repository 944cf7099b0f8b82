"""Codes, two-stage search and ready vectors."""

import itertools
import mmap
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.generate import write_shard
from crosslens import Collection, encoders
from crosslens.bits import pack
from crosslens.encoders.base import unit
from crosslens.errors import EncoderError, SourceError
from crosslens.index import codes as scans
from crosslens.index import duplicates, hamming, two_stage
from crosslens.index.codes import QuantisedQuery
from crosslens.index.compact import CompactRows, compacted
from crosslens.index.mapped import MappedFile
from crosslens.index.tiles import to_tiles
from crosslens.store.vectors import Vectors
from tests.conftest import ROOT, each_present_file, ids


@given(
    st.integers(1, 900),
    st.sampled_from([8, 64, 72, 1024]),
    st.integers(1, 2),
    st.integers(1, 40),
    st.floats(0, 1),
)
def test_the_kernels_equal_brute_force(size, bits, planes, count, share):
    random = np.random.default_rng(size)
    codes, queries, allowed = (
        random.random((size, bits)) < 0.5,
        random.random((3, planes, bits)) < 0.5,
        random.random(size) < share,
    )
    tiles, packed = to_tiles(pack(codes)), pack(queries)
    distances = ((queries[:, :, None] != codes).sum(axis=3) << np.arange(planes)[:, None]).sum(axis=1)
    assert np.array_equal(hamming.all_distances(tiles, packed, size), distances)
    expected = [np.flatnonzero(allowed)[np.argsort(row[allowed], kind="stable")][:count].tolist() for row in distances]
    scales = random.integers(2000, size=tiles[:, 0].size, dtype=np.uint16)
    levels = ((2 * queries[0] - 1) << np.arange(planes)[:, None]).sum(axis=0)
    products = (2 * codes - 1) @ levels * scales[:size] / 2
    for compiled in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(hamming, "_WORDS_FOR_A_THREAD", 100)
            patch.setattr(scans, "use_kernel", lambda *_, use=compiled: use)
            assert scans.nearest_keys(tiles, packed[0], count, allowed).tolist() == expected[0]
            found = scans.inner_products(tiles, QuantisedQuery(packed[0], np.float32(0.5), bits), scales)
            assert np.array_equal(found[:size], products)
            assert hamming.nearest(tiles, packed, count, allowed)[0].tolist() == expected


def write(folder, number, first, count):
    vectors = unit(np.random.default_rng(first).standard_normal((count, 64), np.float32))
    rows = [
        {"image_path": f"{n}.jpg", "caption": f"word{n % 7} red", "part": n % 2} for n in range(first, first + count)
    ]
    write_shard(folder, number, rows, vectors, vectors[::-1])
    return vectors


@pytest.fixture
def large(collection, tmp_path, monkeypatch):
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 1000)
    vectors = write(tmp_path / "ready", 0, 0, 9000)
    collection.index(tmp_path / "ready", encoder="colours")
    assert isinstance(collection._engine.searchers.snapshot().images, two_stage.TwoStageIndex)
    return vectors


def test_two_stages_keep_their_recall_under_filters_and_page_stably(collection, large):
    recalls = []
    for query in np.random.default_rng(1).standard_normal((20, 64)):
        for where, step in (((), 1), ("part=0", 2)):
            expected = {f"{row * step}.jpg" for row in np.argsort(-large[::step] @ query)[:10]}
            recalls.append(len(expected & set(ids(collection.search(vector=query, where=where)))) / 10)
    assert np.mean(recalls) > 0.95
    whole = ids(collection.search("red word3", where="part=1", k=4500))
    assert len(set(whole)) == 4500
    assert [
        id_
        for start in range(0, 450, 150)
        for id_ in ids(collection.search("red word3", where="part=1", k=150, offset=start))
    ] == whole[:450]


def test_additions_and_deletions_touch_only_their_own_rows(collection, large, tmp_path, monkeypatch):
    read, of_items = [], Vectors.of_items
    monkeypatch.setattr(Vectors, "of_items", lambda self, keys: read.extend(keys) or of_items(self, keys))
    added = write(tmp_path / "ready", 1, 9000, 100)
    assert collection.index(tmp_path / "ready", encoder="colours").added == 100
    collection.delete("5.jpg")
    assert collection.search(vector=added[7])[0].id == "9007.jpg"
    assert "5.jpg" not in ids(collection.search(vector=large[5]))
    assert len(read) < 120


def test_a_damaged_first_stage_is_rebuilt(collection, large):
    paths = [*collection.path.glob("cache/*/items/signs/**/*"), *collection.path.glob("fits/**/*")]
    for path in each_present_file(list(filter(Path.is_file, paths))):
        path.write_bytes(b"PK\x03\x04 broken")
        assert Collection().search(vector=large[77])[0].id == "77.jpg"


def test_ready_vectors_must_name_their_encoder(collection, photos, tmp_path):
    write(tmp_path / "ready", 0, 0, 5)
    with pytest.raises(SourceError, match="--encoder NAME"):
        collection.index(tmp_path / "ready")
    collection.index(photos, encoder="colours")
    with pytest.raises(EncoderError, match="cannot be mixed"):
        collection.index(tmp_path / "ready", encoder="other")
    np.save(tmp_path / "ready/img_emb/img_emb_000.npy", np.ones((4, 64), np.float32))
    (tmp_path / "ready/text_emb/text_emb_000.npy").unlink()
    with pytest.raises(SourceError, match="4 rows"):
        collection.index(tmp_path / "ready", encoder="colours")
    np.save(tmp_path / "ready/img_emb/img_emb_000.npy", np.ones((5, 32), np.float32))
    with pytest.raises(SourceError, match="32 numbers"):
        collection.index(tmp_path / "ready", encoder="colours")


def test_without_its_encoder_a_collection_answers_vector_queries(tmp_path, monkeypatch, caplog):
    def fail(*arguments):
        raise EncoderError("Could not download it.")

    monkeypatch.setattr(encoders, "load_encoder", fail)
    vectors, collection = write(tmp_path / "ready", 0, 0, 5), Collection()
    collection.index(tmp_path / "ready", encoder="unknown/model")
    assert collection.search(vector=vectors[3])[0].id == "3.jpg"
    with pytest.raises(EncoderError, match="vector queries only"):
        collection.search("red")


def test_a_small_collection_never_loads_numba(collection, photos):
    collection.index(photos)
    command = [sys.executable, "-X", "importtime", "-m", "tests.fakes", "search", "red"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "numpy" in run.stderr
    assert "numba" not in run.stderr


def test_rankings_do_not_depend_on_when_or_where_a_cache_was_built(collection, new_url, tmp_path, monkeypatch):
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 1000)
    queries = np.random.default_rng(1).standard_normal((8, 64))

    def answers(one):
        found = [*(one.search(vector=query, k=40) for query in queries), one.search("Berta", k=40)]
        return [([(hit.id, hit.score) for hit in hits], hits.total) for hits in found]

    for number, (first, count) in enumerate([(0, 1200), (1200, 2300)]):
        write(tmp_path / "ready", number, first, count)
        collection.index(tmp_path / "ready", encoder="colours")
    (at_once := Collection(new_url())).index(tmp_path / "ready", encoder="colours")
    for one in (collection, at_once):
        one.label(["1.jpg", "2.jpg", "3.jpg"], add=["Berta"])
    assert answers(at_once) == answers(collection)
    for one, number in itertools.product((collection, at_once), range(10, 20)):
        one.delete(f"{number}.jpg")
    expected = answers(collection)
    assert answers(at_once) == expected
    shutil.rmtree(at_once.path)
    assert answers(Collection(at_once.address)) == answers(collection.copy(new_url())) == expected


@given(st.sampled_from([20, 39, 64, 768, 1000]), st.sampled_from(["normal", "outliers", "sparse", "positive"]))
def test_compact_rows_are_close_to_their_vectors(width, kind):
    random = np.random.default_rng(width)
    vectors = random.standard_normal((9, width), np.float32)
    if kind == "outliers":
        vectors[:, 3] *= 40
    vectors = unit({"sparse": vectors * (vectors > 2), "positive": np.abs(vectors)}.get(kind, vectors))
    vectors[0] = 0
    rows, query = CompactRows(compacted(vectors)), unit(random.standard_normal(width))
    decoded = rows[np.arange(9)]
    largest_small = np.sort(np.abs(vectors))[:, -1 - width // 20, None]
    assert (np.abs(decoded - vectors) <= largest_small / 200 + np.abs(vectors) / 500 + 2e-5).all()
    assert np.vecdot(decoded, decoded) == pytest.approx(np.vecdot(vectors, vectors), abs=1e-5)
    assert rows.all_products(query) == pytest.approx(decoded @ query, abs=1e-6)
    assert np.array_equal(rows[4], decoded[4])
    assert rows[np.arange(0)].shape == (0, width)


def test_a_collection_that_grows_large_caches_a_kilobyte_for_each_item(collection, tmp_path, monkeypatch):
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 1000)
    monkeypatch.setattr(encoders, "load_encoder", mock.Mock(side_effect=EncoderError("It is not needed.")))
    vectors = unit(np.random.default_rng(0).standard_normal((2047, 768), np.float32))
    for number, places in enumerate([range(900), range(900, 2047)]):
        write_shard(tmp_path / "ready", number, [{"image_path": f"{n}.jpg"} for n in places], vectors[places])
        collection.index(tmp_path / "ready", encoder="wide/model")
        hits = collection.search(vector=vectors[5])
        assert hits[0].id == "5.jpg"
        assert [hit.score for hit in hits] == pytest.approx(
            np.sort(vectors[: places.stop] @ vectors[5])[:-11:-1], abs=1e-3
        )
    files = [path for path in (collection.path / "cache").rglob("*") if path.is_file()]
    assert 900 < sum(path.stat().st_size for path in files) / len(vectors) <= 1000


@given(st.lists(st.integers(0, 99), min_size=8, max_size=60), st.sampled_from([100, 886, 5000]))
def test_prefetching_asks_once_for_each_page_of_the_rows(tmp_path_factory, rows, size):
    (path := tmp_path_factory.getbasetemp() / f"rows-{size}").write_bytes(bytes(100 * size))
    file, pages = MappedFile(path), []
    real = file.content
    file._is_in_memory = lambda page: False

    def advise(advice, start, length):
        real.madvise(advice, start, length)
        pages.extend(range(start // mmap.PAGESIZE, (start + length) // mmap.PAGESIZE))

    file.content = mock.Mock(madvise=advise)
    file.prefetch(np.array(rows), size)
    assert pages == sorted({byte // mmap.PAGESIZE for row in rows for byte in range(row * size, (row + 1) * size)})


@pytest.mark.parametrize(("exact_up_to", "threshold"), [(10_000, 0.96), (0, 0.96), (0, 0.75)])
def test_duplicates_are_the_connected_components(collection, tmp_path, monkeypatch, exact_up_to, threshold):
    from scipy.sparse.csgraph import connected_components

    monkeypatch.setattr(duplicates, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 1000)
    random = np.random.default_rng(0)
    originals = np.r_[random.integers(1500, size=1900), np.zeros(600, int)]  # the last crowd one bucket
    noise = random.standard_normal((2500, 64)) * np.where(originals, 0.1, 0.01)[:, None]
    vectors = unit(random.standard_normal((1500, 64))[originals] + noise)
    write_shard(tmp_path / "ready", 0, [{"image_path": f"{n}.jpg"} for n in range(2500)], vectors)
    collection.index(tmp_path / "ready", encoder="colours")
    _, names = connected_components(vectors @ vectors.T >= threshold)
    expected = [group for name in set(names) if len(group := np.flatnonzero(names == name).tolist()) > 1]
    found = [sorted(int(item.id[:-4]) for item in group) for group in collection.duplicates(threshold)]
    assert sorted(found) == sorted(expected)
