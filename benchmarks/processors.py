"""The default encoder's accuracy on this processor, against float32 vectors that may come from another.

Run it natively first, which keeps those vectors. An emulator takes minutes for each picture, so with `--emulated` the
precision is chosen on one probe, and a quarter of the inputs are used:

    qemu-x86_64 -cpu Haswell .venv/bin/python -m benchmarks.processors --emulated
"""

import json
import platform
import sys
from functools import partial
from unittest import mock

import numpy as np

from benchmarks.data import DATA, WORK, default_encoder, rows
from benchmarks.measure import table
from crosslens.encoders import probes
from crosslens.encoders.base import unit
from crosslens.encoders.runtime import FLOAT32, ov
from crosslens.encoders.siglip import towers
from crosslens.encoders.siglip.layers import FloatLayers
from crosslens.files import cached_arrays
from crosslens.media.decode import decode

EACH = 4


def main(step=1):
    encoder = default_encoder()
    paths = [row["path"] for name in ("coco", "flickr8k") for row in rows(name, "test")[:EACH]]
    paths += sorted((DATA / "shop/images").iterdir())[25::50][:EACH]
    pixels = np.stack([encoder.preprocess(decode(path, at_least=encoder.resolution).image) for path in paths])
    texts = [row["captions"][0] for row in rows("coco", "test")[:EACH]] + ["dog", "rotes Kleid"]

    def in_float32():
        graphs = {
            "vision": (towers.vision_tower(encoder.checkpoint, FloatLayers(), resolution=encoder.resolution), pixels),
            "text": (towers.text_tower(encoder.checkpoint, FloatLayers()), encoder.text_inputs(texts)),
        }
        return {name: unit(ov.compile_model(graph, "CPU", FLOAT32)(x)[0][:, 0]) for name, (graph, x) in graphs.items()}

    expected = cached_arrays("float32-vectors", in_float32, WORK)
    lines = []
    for name, vectors in (
        ("vision", encoder.encode_pixels(pixels[::step])),
        ("text", encoder.encode_texts(texts[::step])),
    ):
        cosines = np.vecdot(vectors, expected[name][::step])
        precision = json.loads((encoder._prepared(name) / "precision.json").read_bytes())["name"]
        lines.append([name, precision, len(cosines), f"{cosines.mean():.4f}", f"{cosines.min():.4f}"])
    processor = ov.Core().get_property("CPU", "FULL_DEVICE_NAME")
    table(f"{platform.machine()}, {processor}", ["Tower", "Precision", "Inputs", "Mean cosine", "Least"], lines)


if __name__ == "__main__" and "--emulated" in sys.argv:
    with mock.patch.multiple(probes, images=partial(probes.images, 1), TEXTS=probes.TEXTS[:1]):
        main(step=EACH)
