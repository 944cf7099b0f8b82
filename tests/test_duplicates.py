"""Copies, and only copies."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from skimage import data

from crosslens.bits import pack
from crosslens.index.copies import _near_pairs
from tests.conftest import ids
from tests.fakes import ColourEncoder


@given(st.integers(2, 120), st.floats(0.01, 0.06))
def test_banding_finds_the_pairs_that_comparing_all_does(count, flipped):
    random = np.random.default_rng(count)
    bits = (random.random((3, 256)) < 0.5)[random.integers(3, size=count)] ^ (random.random((count, 256)) < flipped)
    expected = np.argwhere(np.triu((bits[:, None] != bits).sum(axis=2) <= 15, 1))
    found = {frozenset(pair) for block in _near_pairs(pack(bits)) for pair in zip(*block, strict=True)}
    assert found == set(map(frozenset, expected))


def shirt(colour):
    image = Image.fromarray(data.astronaut())
    ImageDraw.Draw(image).rectangle((200, 300, 270, 370), colour)
    return image


def page(seed):
    image, random = Image.new("RGB", (600, 800), "white"), np.random.default_rng(seed)
    lines = (
        " ".join("".join(random.choice(list("etaoinshr"), random.integers(2, 8))) for _ in range(14)) for _ in range(36)
    )
    ImageDraw.Draw(image).multiline_text((30, 30), "\n".join(lines), "black", font_size=16)
    return image


def test_resized_copies_are_grouped_and_look_alikes_are_not(collection, tmp_path, monkeypatch):
    monkeypatch.setattr(ColourEncoder, "framing", replace(ColourEncoder.framing, resize=224, crop=224))
    originals = {"cat": Image.fromarray(data.chelsea()), "coffee": Image.fromarray(data.coffee())}
    originals |= {"red": shirt((200, 40, 40)), "crimson": shirt((190, 30, 62)), "page-1": page(1), "page-2": page(2)}
    (tmp_path / "copies").mkdir()
    for name, image in originals.items():
        image.save(tmp_path / f"copies/{name}.png")
        for scale, quality in ((0.4, 60), (0.75, 85)):
            smaller = image.resize([round(side * scale) for side in image.size])
            smaller.save(tmp_path / f"copies/{name} {scale}.jpg", quality=quality)
    collection.index(tmp_path / "copies")
    expected = [[f"{name} 0.4.jpg", f"{name} 0.75.jpg", f"{name}.png"] for name in sorted(originals)]
    assert sorted(sorted(ids(group)) for group in collection.duplicates()) == expected
