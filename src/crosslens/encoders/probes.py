"""Synthetic inputs for checking a quantised graph against float32, and for calibrating scores."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

TEXTS = (
    "a child flying a kite on a windy beach",
    "red leather handbag",
    "owl",
    "Zwei Katzen schlafen auf dem Sofa",
    "夜の東京タワー",
    "An old man in a straw hat sells oranges from a cart, while cyclists pass behind him.",
)


def images(count: int = 6) -> list[Image.Image]:
    """Paint overlapping discs of all sizes, whose edges and spectrum resemble a photograph's."""
    random = np.random.default_rng(0)
    pictures = []
    for _ in range(count):
        picture = Image.new("RGB", (384, 384))
        canvas = ImageDraw.Draw(picture)
        palette = random.uniform(30, 225, (4, 3))
        for radius in np.sort(400 * random.pareto(2, 600) / 40 + 2)[::-1]:
            x, y = random.uniform(0, 384, 2)
            colour = palette[random.integers(4)] + random.normal(0, 30)
            canvas.circle((x, y), radius, tuple(colour.clip(0, 255).astype(int).tolist()))
        pictures.append(picture.filter(ImageFilter.GaussianBlur(1)))
    return pictures
