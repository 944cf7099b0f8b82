"""Writes the activation ranges that ship with the default encoder, from training splits only.

python -m benchmarks.calibrate
"""

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from safetensors.numpy import save_file

from benchmarks.data import rows
from crosslens.encoders import PRESETS, load_encoder, name_encoder
from crosslens.encoders.runtime import FLOAT32, ops, ov
from crosslens.encoders.siglip.layers import SENSITIVE_LAYERS, FloatLayers
from crosslens.encoders.siglip.prepare import STATISTICS
from crosslens.encoders.siglip.towers import text_tower, vision_tower

OTHER_TEXTS = [
    "",
    "Ein Fahrrad lehnt an einer Mauer",
    "un plat de pâtes sur une table en bois",
    "niños jugando al fútbol en la calle",
    "закат над озером",
    "桌子上的一杯咖啡",
    "公園で遊ぶ子供たち",
    "바닷가의 등대",
    "قطة تجلس على النافذة",
    "बाज़ार में फल",
    "IMG_2041 SKU-99-417 50% cotton, size XL",
    "🎂🎉",
]


class Recorder(FloatLayers):
    """Adds an output with the lowest, mean and highest input of each layer."""

    def __init__(self):
        self.taps = {}

    def affine(self, x, layer):
        reductions = (ops.reduce_min, ops.reduce_mean, ops.reduce_max)
        self.taps[layer.name] = ops.concat([reduce(x, [0, 1], True) for reduce in reductions], 1)
        return super().affine(x, layer)


def measure(build, inputs, skip=()):
    recorder = Recorder()
    parameters = build(recorder).get_parameters()
    taps = {name: tap for name, tap in recorder.taps.items() if name not in skip}
    compiled = ov.compile_model(ov.Model(list(taps.values()), parameters), "CPU", FLOAT32)
    seen = [[tap[0] for tap in compiled(one[None]).values()] for one in inputs]
    statistics = {}
    for name, ranges in zip(taps, zip(*seen, strict=True), strict=True):
        low, mean, high = np.stack(ranges, axis=1)
        statistics[name] = np.stack([low.min(axis=0), mean.mean(axis=0), high.max(axis=0)]).astype(np.float16)
    return statistics


def pictures(photos):
    """Add what photo data sets lack: products on white, monochrome, and a page of text."""
    page = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(page).multiline_text((20, 20), "\n".join(OTHER_TEXTS[1:4] * 6), "black", font_size=16)
    on_white = [ImageOps.expand(photo, max(photo.size) // 3, "white") for photo in photos[::10]]
    return [*photos, *on_white, *(photo.convert("L").convert("RGB") for photo in photos[5::20]), page]


def main():
    training = rows("coco", "train")[::20] + rows("pascal", "train")[::16] + rows("flickr8k", "train")[::100]
    photos = pictures([Image.open(row["path"]).convert("RGB") for row in training])
    texts = [row["captions"][0] for row in training] + OTHER_TEXTS
    texts += [" ".join(row["captions"][1].split()[1 : 2 + number % 3]) for number, row in enumerate(training)]
    texts += [" ".join(row["captions"]) for row in training[::8]]
    STATISTICS.mkdir(exist_ok=True)
    for preset in PRESETS:
        encoder = load_encoder(*name_encoder(None), preset)
        checkpoint, size = encoder.checkpoint, encoder.resolution
        statistics = measure(
            lambda layers: vision_tower(checkpoint, layers, resolution=size),
            map(encoder.preprocess, photos),
            skip=SENSITIVE_LAYERS,
        )
        save_file(statistics, STATISTICS / f"{checkpoint.fingerprint()}-vision-{size}.safetensors")
    words = checkpoint.word_vectors(encoder.tokenizer(texts))
    statistics = measure(lambda layers: text_tower(checkpoint, layers), words)
    save_file(statistics, STATISTICS / f"{checkpoint.fingerprint()}-text.safetensors")


if __name__ == "__main__":
    main()
