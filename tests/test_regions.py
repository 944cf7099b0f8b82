"""Regions: their codes, the scans over them, and what searches do with them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosslens import Collection
from crosslens.encoders.siglip.clusters import farthest_point_clusters
from crosslens.errors import QueryError
from crosslens.index import region_scan, two_stage
from crosslens.index import regions as region_index
from crosslens.index.codes import QuantisedQuery
from crosslens.regions import SIZES, Regions
from crosslens.search import top_k
from crosslens.search.query import Query
from crosslens.training.methods.amc import Amc
from tests.conftest import ids, sql
from tests.fakes import paint, spotted
from tests.worlds import labelled_folder


def random_regions(random, pictures, count, coordinates):
    deviations = random.standard_normal((pictures, count, coordinates), np.float32)
    deviations *= random.uniform(0.1, 1, (pictures, count, 1)).astype(np.float32)
    layouts = random.integers(count, size=(pictures, 3, 3), dtype=np.uint8)
    return deviations, Regions.quantised(random.standard_normal((pictures, 20), np.float32), deviations, layouts)


@given(st.integers(1, 70), st.integers(1, 9), st.sampled_from([24, 64, 100, 384]))
def test_the_scans_equal_decoding(pictures, count, coordinates):
    random = np.random.default_rng(pictures)
    _, regions = random_regions(random, pictures, count, coordinates)
    query = QuantisedQuery.of(random.standard_normal(coordinates, np.float32), 3)
    bits = np.unpackbits(query.planes.view(np.uint8), axis=1, count=coordinates, bitorder="little")
    levels = (2.0 * bits - 1).T @ [1, 2, 4]
    codes = np.ascontiguousarray(regions.codes)
    scores = region_index.deviation_scores(codes, regions.scales, query)
    assert scores == pytest.approx(regions.deviations(coordinates) @ levels, abs=0.01)
    for part in (codes, codes[:, :1, :, : (count + 1) // 2].copy()):
        slots = random.permutation(pictures).astype(np.int32)
        ordered = np.sort(region_index.deviation_scores(part, regions.scales, query))[slots]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(region_scan, "_WORDS_FOR_A_THREAD", 10)
            scan = (part, regions.scales, slots, query.planes, region_index._agreed(part, query))
            assert np.array_equal(region_scan.best_scores(*scan, pooled=False), ordered[:, -1])
            assert region_scan.best_scores(*scan, pooled=True) == pytest.approx(ordered[:, -2:].mean(axis=1))


def test_codes_keep_inner_products_and_survive_storage():
    random = np.random.default_rng(0)
    deviations, regions = random_regions(random, 5, 64, 384)
    stored = regions.dumps()
    loaded = Regions.loads(stored[0][: SIZES.itemsize], [*stored, None])
    decoded = loaded.deviations(384)
    assert np.vecdot(decoded[:5], deviations) == pytest.approx(np.vecdot(deviations, deviations), rel=1e-3)
    assert np.linalg.norm(decoded[:5] - deviations) < 0.39 * np.linalg.norm(deviations)  # 2 bits allow 0.37
    assert loaded.means[:5] == pytest.approx(regions.means, abs=0.02)
    assert np.array_equal(loaded.layouts[:5], regions.layouts)
    assert not decoded[5].any()


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 4))
def test_every_point_is_with_its_nearest_seed_and_no_cluster_is_empty(extra, count, distinct_values):
    points = np.random.default_rng(extra).integers(distinct_values, size=(2, count + extra - 1, 3)).astype(np.float32)
    distances = np.square(points[:, :, None] - points[:, None]).sum(axis=3)
    for own, clusters in zip(distances, farthest_point_clusters(distances, count), strict=True):
        assert set(clusters.tolist()) == set(range(count))
        seeds = [own.sum(axis=1).argmin()]
        while len(seeds) < count:
            seeds.append(max(set(range(len(own))) - set(seeds), key=lambda point: (own[point, seeds].min(), -point)))
        assert np.array_equal(own[np.arange(len(own)), np.array(seeds)[clusters]], own[:, seeds].min(axis=1))


@pytest.fixture
def scenes(collection, tmp_path):
    spotted(tmp_path / "scenes/spot.png", "green", "red", 2, 1)
    for seed in range(8):
        paint(tmp_path / f"scenes/{seed}.png", ["green", "blue"][seed % 2], seed=seed)
    collection.index(tmp_path / "scenes", encoder="patches")
    return collection


def test_a_small_thing_matches_and_is_located(scenes, tmp_path, cli):
    results = scenes.search("red", explain=True)
    assert (results.total, results[0].id, results[0].weak) == (1, "spot.png", False)
    assert results[0].segment == {"box": [0.5, 0.25, 0.75, 0.5], "picture": 0}
    assert np.argwhere(np.array(results[0].explanation["heat_map"]) > 0.6).tolist() == [[1, 2]]
    assert "box: 0.50,0.25,0.75,0.50" in cli("search", "red", "--explain", "-k", 1).stdout
    without = Collection(tmp_path / "other")
    without.index(tmp_path / "scenes")
    assert (without.search("red").total, without.search("red")[0].segment) == (0, None)


def test_an_example_is_found_in_a_scene_and_a_box_picks_a_part(scenes, tmp_path):
    assert scenes.search(image=paint(tmp_path / "red.png", "red"))[0].id == "spot.png"
    assert scenes.search(image=tmp_path / "scenes/spot.png")[0].score == pytest.approx(1, abs=0.01)
    paint(tmp_path / "scenes/red.png", "red", seed=9)
    scenes.index(tmp_path / "scenes")
    box = (0.5, 0.25, 0.75, 0.5)
    assert scenes.search(like="spot.png")[0].id != "red.png"
    assert scenes.search(like="spot.png", box=box)[0].id == "red.png"
    assert "spot.png" not in ids(scenes.search(like="spot.png", box=box))
    assert ids(scenes.search(image=tmp_path / "scenes/spot.png", box=box, k=2)) == ["red.png", "spot.png"]
    for options in ({"box": box}, {"like": ["0.png", "1.png"], "box": box}, {"like": "0.png", "box": (0, 0, 2, 1)}):
        with pytest.raises(QueryError, match="box"):
            scenes.search("red", **options)


def test_the_box_is_in_the_picture_that_matched(collection, feed, photos):
    spotted(photos / "back.png", "blue", "yellow", 0, 3)
    feed("id,image,title", "1,r.png,Jacket", "1,back.png,", "2,g.png,Hat", "3,,Voucher", encoder="patches")
    (hit,) = collection.search("yellow", matches=True)
    assert (hit.id, hit.segment) == ("1", {"box": [0, 0.75, 0.25, 1], "picture": 1})


def test_a_collection_without_regions_works_and_gains_them_on_the_next_run(scenes, tmp_path):
    before = [(hit.id, hit.score) for hit in scenes.search("red")]
    sql(scenes, "DELETE FROM vectors WHERE kind != 'image' AND segment > 4")
    sql(scenes, "UPDATE spaces SET caught_up = 0")
    meanwhile = Collection(scenes.copy(tmp_path / "copy").path)
    assert (meanwhile.search("red").total, meanwhile.search("blue").total) == (0, 4)
    assert meanwhile.index(tmp_path / "scenes").unchanged == 9
    assert meanwhile._engine.searchers.encoder().images_encoded == 5
    assert [(hit.id, hit.score) for hit in meanwhile.search("red")] == before


def test_regions_choose_candidates_in_a_large_collection(collection, tmp_path, monkeypatch):
    """By their whole pictures, all the others are redder than the one that has something red."""
    for seed in range(150):
        paint(tmp_path / f"many/{seed}.png", *["green"] * 3, "red", *["green"] * 8, seed=seed)
    spotted(tmp_path / "many/spot.png", "green", "red", 0, 0)
    collection.index(tmp_path / "many", encoder="patches")
    exact = collection.search("red", k=1)
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 100)
    monkeypatch.setattr(top_k, "SHORTLIST", 2)
    monkeypatch.setattr(top_k, "_SCORE_ALL_UP_TO", 2)
    large = Collection()
    snapshot = large._engine.searchers.snapshot()
    redness = snapshot.images.scores(np.eye(64, dtype=np.float32)[0], np.flatnonzero(snapshot.present))
    assert (redness > redness[exact[0].key - 1]).sum() > 100
    assert ids(large.search("red", k=1)) == ids(exact) == ["spot.png"]


def test_an_older_snapshot_reads_regions_that_have_moved_on(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(two_stage, "TWO_STAGES_FROM", 5)
    searcher = Collection()._engine.searchers.get()
    scenes.add(paint(tmp_path / "new.png", "red").read_bytes())
    assert ids(searcher.search(Query(text="red", matches=True))) == ["spot.png"]


@pytest.mark.slow
def test_amc_tries_both_kinds_of_region_and_explains_clusters_on_the_grid(collection, tmp_path, monkeypatch):
    collection.index(labelled_folder(tmp_path / "photos", 60), encoder="patches")
    tried, build = [], Amc.__init__
    monkeypatch.setattr(Amc, "__init__", lambda self, *given: tried.append(given[1].regions) or build(self, *given))
    collection.train("amc", learn_from="captions", settings={"epochs": 1})
    collection.train("amc", learn_from="captions", name="amc", settings={"epochs": 1, "regions": "clusters"})
    assert tried == ["grid", "clusters", "clusters"]
    (hit,) = collection.search("red", model="amc", explain=True, k=1)
    assert (np.shape(hit.explanation["regions"]), np.sum(hit.explanation["regions"])) == (
        (3, 3),
        pytest.approx(1, 0.01),
    )
    features = collection._engine.searchers.get().view.features
    corner = features.on_the_grid(np.array([1]), np.eye(16, dtype=np.float32)[[3]])
    assert corner.tolist() == [[0, 0, 1, 0, 0, 0, 0, 0, 0]]
