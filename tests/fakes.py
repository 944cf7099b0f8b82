"""A tiny working encoder that knows colours. `python -m tests.fakes ARGS` is the command line on top of it."""

import functools
import hashlib
import os
import re
import sys
import time

import numpy as np
from PIL import Image

from crosslens import encoders
from crosslens.encoders.base import Encoder, unit
from crosslens.encoders.calibration import Calibration
from crosslens.encoders.framing import Framing
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.records import EncoderSpec
from crosslens.regions import Regions

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 200, 30),
    "blue": (30, 30, 220),
    "yellow": (230, 230, 30),
    "white": (250, 250, 250),
    "black": (5, 5, 5),
}
WIDTH = 64
POISON = (251, 1, 252)
"""A picture that is all of this colour crashes the process that encodes it."""


def noise(seed):
    """A direction of its own for any bytes, at right angles to the colours."""
    random = np.random.default_rng(list(hashlib.sha256(seed).digest()[:8]))
    return np.r_[np.zeros(len(COLOURS)), unit(random.standard_normal(WIDTH - len(COLOURS)))]


class ColourEncoder(Encoder):
    framing = Framing(resize=16, crop=16, squash=True, resample=Image.Resampling.BICUBIC)
    calibration = Calibration(
        np.zeros(WIDTH, np.float32), spread=0.15, text_spread=0.2, words=np.eye(WIDTH)[: len(COLOURS)]
    )

    def __init__(self, spec=None):
        self.spec = spec or EncoderSpec("colours", "1")
        self.images_encoded, self.texts_encoded = 0, []

    def prepare(self):
        """Nothing is slow here."""

    def encode_pixels(self, batch):
        time.sleep(float(os.environ.get("FAKE_ENCODER_DELAY", 0)))
        if any((pixels == POISON).all() for pixels in batch):
            os._exit(1)
        self.images_encoded += len(batch)
        return self._own(np.array([self._shares(pixels) + 0.3 * noise(pixels.tobytes()) for pixels in batch]))

    def _own(self, vectors):
        """The encoder named `other` has a space of its own, in which the usual vectors mean nothing."""
        return unit(vectors[:, ::-1] if self.spec.name == "other" else vectors)

    def _shares(self, pixels):
        distances = np.linalg.norm(pixels.reshape(-1, 1, 3) - np.array(list(COLOURS.values())), axis=2)
        return np.bincount(distances.argmin(axis=1), minlength=WIDTH) / len(distances)

    def encode_texts(self, texts):
        self.texts_encoded += texts
        return self._own(
            np.array([sum(map(self._word, re.findall(r"\w+", text.lower())), 0.01 * noise(b"")) for text in texts])
        )

    def _word(self, word):
        return np.eye(WIDTH)[list(COLOURS).index(word)] if word in COLOURS else 0.5 * noise(word.encode())

    def fits(self, text):
        return len(text.split()) < 64


class PatchEncoder(ColourEncoder):
    """Has a region for each of 4×4 patches, so it sees a small spot of colour."""

    region_basis = np.linalg.qr(np.random.default_rng(0).standard_normal((WIDTH, WIDTH)))[0].astype(np.float32)

    def encode_views(self, batch, *, grid, regions):
        views, _ = super().encode_views(batch, grid=grid, regions=False)
        if not regions:
            return views, None
        patches = np.reshape(batch, (-1, 4, 4, 4, 4, 3)).swapaxes(2, 3).reshape(len(batch), 16, -1, 3)
        vectors = unit(np.array([[self._shares(one) + 0.3 * noise(one.tobytes()) for one in own] for own in patches]))
        means = vectors.mean(axis=1)
        layouts = np.tile(np.arange(16, dtype=np.uint8).reshape(4, 4), (len(batch), 1, 1))
        return views, Regions.quantised(means, (vectors - means[:, None]) @ self.region_basis, layouts)


def picture(*colours, seed=0, size=(32, 32)):
    """Stripes of the given colours, with speckles that make each seed a different image."""
    stripes = np.array([COLOURS[name] for name in colours])[np.arange(size[0]) * len(colours) // size[0]]
    speckles = np.random.default_rng(seed).integers(-20, 20, (size[1], size[0], 3))
    return Image.fromarray((stripes + speckles).clip(0, 255).astype(np.uint8))


def paint(path, *colours, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(*colours, seed=seed).save(path, **options)
    return path


def spotted(path, ground, spot, column, row, seed=0):
    """Save a picture that has a spot of colour in one of its 4×4 patches."""
    image = picture(ground, seed=seed, size=(64, 64))
    image.paste(COLOURS[spot], (16 * column, 16 * row, 16 * column + 16, 16 * row + 16))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def paint_raw(path, *colours):
    """Save a DNG that has a picture as its preview."""
    import tifffile

    with tifffile.TiffWriter(path) as file:
        preview, version = np.asarray(picture(*colours, seed=99, size=(96, 64))), [(50706, "B", 4, (1, 4, 0, 0))]
        file.write(preview, photometric="rgb", subfiletype=1, subifds=1, extratags=version, metadata=None)
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        file.write(np.zeros((128, 192), np.uint16), photometric="cfa", extratags=pattern, metadata=None)
    return path


def shot(colour):
    """A frame with enough detail that a codec notices a cut to it."""
    return picture(colour, seed=len(colour), size=(24, 16)).resize((96, 64), Image.Resampling.NEAREST)


def film(path, *scenes, rate=10, **options):
    """Save a video of some scenes, each a colour and its seconds."""
    from benchmarks import films

    path.parent.mkdir(parents=True, exist_ok=True)
    images = [image for colour, seconds in scenes for image in [shot(colour)] * round(seconds * rate)]
    return films.write(path, images, rate=rate, **options)


def load_fake(name, revision, preset, progress=None, home=None):
    return (PatchEncoder if name == "patches" else ColourEncoder)(EncoderSpec(name, revision or "1", preset))


def reuse_onnx_registry():
    """PyTorch builds the same table of operators for each export, which is half of the time that one takes."""
    from torch.onnx._internal.exporter._registration import ONNXRegistry

    ONNXRegistry.from_torchlib = staticmethod(functools.cache(ONNXRegistry.from_torchlib))
    return functools.partial(ONNXRegistry.from_torchlib, opset_version=20)


def reuse_compiled_graphs():
    """Tests open one model hundreds of times."""
    compile_graph = OnnxGraph._compiled.func
    compiled = functools.lru_cache(maxsize=64)(lambda content: compile_graph(OnnxGraph(content)))
    OnnxGraph._compiled = property(lambda graph: compiled(graph.content))


if __name__ == "__main__":
    from crosslens.cli import main
    from crosslens.ingest import streaming

    encoders.load_encoder, streaming.COMMIT_SECONDS = load_fake, 0.02
    if "serve" in sys.argv:
        from crosslens.server import jobs

        jobs.COMMAND = [sys.executable, "-m", "tests.fakes"]
    main(prog_name="crosslens")
