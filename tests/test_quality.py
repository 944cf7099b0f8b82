"""Ranking and match sets with the real encoder, on scenes made from the photos that scikit-image ships."""

import itertools

import numpy as np
import pytest
from PIL import Image
from skimage import data

from benchmarks.matches import mean_f1
from benchmarks.regions import mean_of
from crosslens import Collection

THINGS = {
    "cat": lambda: data.chelsea()[:, 60:360],
    "cup of coffee": lambda: data.coffee()[:, 80:500],
    "astronaut": data.astronaut,
    "motorcycle": lambda: data.stereo_motorcycle()[0][:, 100:700],
}
GROUNDS = (data.brick, data.grass, data.gravel, data.hubble_deep_field, data.retina)
ABSENT = ("giraffe", "pizza", "sailing boat", "violin", "snowman", "bus", "a child flying a kite", "ein Pferd")
SIDE, THING_SIDE = 448, 128


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Return the collection, and each file's thing with its box. A thing covers a twelfth of its scene."""
    folder, random, truth = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0), {}
    for number, (ground, thing) in enumerate(itertools.product(GROUNDS, [*THINGS, None])):
        scene = Image.fromarray(ground()).convert("RGB").resize((SIDE, SIDE))
        corner = random.integers(SIDE - THING_SIDE, size=2)
        if thing:
            scene.paste(Image.fromarray(THINGS[thing]()).resize((THING_SIDE, THING_SIDE)), corner.tolist())
        scene.save(folder / f"{number}.jpg", quality=92)
        truth[f"{number}.jpg"] = thing, np.r_[corner, corner + THING_SIDE] / SIDE
    collection = Collection(tmp_path_factory.mktemp("collection"))
    collection.index(folder)
    return collection, truth


@pytest.mark.parametrize(
    "texts", [list(THINGS), ["Katze", "tasse de café", "宇宙飛行士", "a red motorbike parked in a garage"]]
)
def test_small_things_rank_first_and_match(scenes, texts):
    collection, truth = scenes
    found = [collection.search(text, k=len(truth)) for text in texts]
    relevant = np.array(
        [[truth[hit.id][0] == thing for hit in hits] for thing, hits in zip(THINGS, found, strict=True)]
    )
    assert mean_of("map", np.array([[hit.score for hit in hits] for hits in found]), relevant) > 0.95
    assert mean_f1(np.array([[not hit.weak for hit in hits] for hits in found]), relevant) > 0.85


def test_the_box_is_on_the_thing(scenes):
    collection, truth = scenes
    inside = []
    for thing in THINGS:
        for hit in collection.search(thing, k=len(GROUNDS)):
            true_box, centre = truth[hit.id][1], np.reshape(hit.segment["box"], (2, 2)).mean(axis=0)
            inside.append((true_box[:2] < centre).all() and (centre < true_box[2:]).all())
    assert np.mean(inside) >= 0.8


def test_absent_things_do_not_match(scenes):
    assert sum(scenes[0].search(text).total > 0 for text in ABSENT) <= 1


def test_an_example_finds_the_scenes_that_have_it(scenes):
    collection, truth = scenes
    right = [
        truth[hit.id][0] == thing
        for thing, pixels in THINGS.items()
        for hit in collection.search(image=Image.fromarray(pixels()), k=len(GROUNDS))
    ]
    assert np.mean(right) >= 0.9


def test_regions_fit_their_budget_and_the_basis_never_changes(scenes):
    searchers = scenes[0]._engine.searchers
    (stored,) = searchers.snapshot().vectors.blobs_of("items", "regions", np.array([1])).values()
    assert len(stored) < 8000
    # Stored codes mean nothing in another basis.
    assert searchers.encoder().region_basis[[0, 400, 767], [0, 200, 383]] == pytest.approx(
        [0.08035, -0.01532, 0.01977], abs=1e-4
    )
