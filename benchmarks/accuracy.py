"""What the fast paths cost in accuracy, on Flickr8k's 1,000 test images and their 5,000 captions."""

import numpy as np

from benchmarks import generate, peers
from benchmarks.data import DATA, default_encoder, encoded
from benchmarks.measure import table
from crosslens.encoders.base import unit
from crosslens.ingest.streaming import in_commits
from crosslens.media.decode import decode


def encode(encoder, paths):
    def work(batch):
        return list(
            encoder.encode_pixels(
                [encoder.preprocess(decode(path, at_least=encoder.resolution).image) for path in batch]
            )
        )

    return np.concatenate(list(in_commits(work, paths, encoder.batch_size, int)))


def main():
    items, images, captions = encoded("flickr8k", "test")
    owners, texts = np.repeat(np.arange(len(items)), [len(own) for own in captions]), np.concatenate(captions)
    paths = [item.path for item in items]
    rows = []
    for preset, vectors in (("default", images), ("fast", encode(default_encoder("fast"), paths))):
        scores = texts @ vectors.T
        recalls = (
            np.mean(scores.argmax(axis=1) == owners),
            np.mean(owners[scores.argmax(axis=0)] == np.arange(len(items))),
        )
        rows.append([preset, *(f"{100 * recall:.1f}" for recall in recalls)])
    table("Flickr8k test, R@1", ["Preset", "Text → image", "Image → text"], rows)

    vision, text = (peers.onnx_runtime(peers.onnx_file(name)) for name in ("vision", "text"))
    samples = {
        "Flickr8k test": paths[::16],
        "COCO test": [item.path for item in encoded("coco", "test")[0][::6]],
        "Shop": sorted((DATA / "shop/images").iterdir())[::32],
        "Camera JPEGs and mosaics": [
            *sorted((DATA / "formats/exif_samples").glob("[Hij]*.jpg")),
            *sorted(generate.camera_jpegs(160).iterdir())[:5],
        ],
    }
    cosines = {
        name: np.vecdot(encode(default_encoder(), some), peers.encode_files(vision, some))
        for name, some in samples.items()
    }
    sentences = [item.captions[0] for item in items[::8]]
    exact = unit(text(default_encoder().tokenizer(sentences)))
    cosines["Flickr8k test captions"] = np.vecdot(default_encoder().encode_texts(sentences), exact)
    rows = [[name, len(values), f"{values.mean():.4f}", f"{values.min():.4f}"] for name, values in cosines.items()]
    table("Cosine to float32 with full-size decoding", ["Input", "Count", "Mean", "Least"], rows)
