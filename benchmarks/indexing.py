"""From files to searchable, as whole processes."""

import os
import statistics
import sys

import numpy as np

from benchmarks import generate, peers
from benchmarks.data import DATA, WORK, default_encoder, fresh
from benchmarks.measure import CROSSLENS, run, seconds, side_by_side, table
from crosslens.ingest.streaming import in_commits

SAMPLE = 600


def sample_of(dataset):
    folder = fresh(f"sample-{dataset}")
    for path in sorted((DATA / dataset / "images").iterdir())[-SAMPLE:]:
        (folder / path.name).write_bytes(path.read_bytes())
    return folder


def against_onnx_runtime():
    folders = {
        "flickr8k": sample_of("flickr8k"),
        "coco": sample_of("coco"),
        "12-megapixel JPEGs": generate.camera_jpegs(160),
    }
    default_encoder()
    for name, folder in folders.items():
        count = len(os.listdir(folder))
        ours = run(*CROSSLENS, "index", folder, "-c", fresh("timed"))
        peer = run(
            sys.executable, "-m", "benchmarks.peers", "index", peers.onnx_file("vision"), folder, WORK / "peer.npy"
        )
        yield (
            f"{name} ({count})",
            *(f"{count / took:.1f}/s, {memory:.0f} MB" for took, memory, *_ in (ours, peer)),
            f"{peer[0] / ours[0]:.1f}x",
        )


def fast_preset():
    encoder, rclip = default_encoder("fast"), peers.onnx_runtime(peers.onnx_file("rclip"))
    pixels = np.random.default_rng(0).integers(256, size=(96, 160, 160, 3), dtype=np.uint8)
    floats = np.random.default_rng(0).standard_normal((96, 3, 256, 256), np.float32)
    contenders = {
        "ours": lambda _: list(
            in_commits(lambda batch: list(encoder.encode_pixels(batch)), pixels, encoder.batch_size, int)
        ),
        "rclip": lambda _: [rclip(batch) for batch in np.split(floats, 12)],
    }
    times = side_by_side(contenders, [None])
    return [[f"{96 / times['ours']:.1f}/s", f"{96 / times['rclip']:.1f}/s", f"{times['rclip'] / times['ours']:.2f}x"]]


def unchanged_files():
    def walk(folder):
        for child in os.scandir(folder):
            walk(child.path) if child.is_dir() else child.stat()

    folder = generate.tiny_files(100_000)
    command = [*CROSSLENS, "index", folder, "-c", WORK / "tiny-collection"]
    run(*command)
    pairs = [(run(*command), seconds(lambda: walk(folder))) for _ in range(5)]
    ours, floor = statistics.median(ran[0] for ran, _ in pairs), statistics.median(took for _, took in pairs)
    return [[f"{ours:.2f} s, {pairs[0][0][1]:.0f} MB", f"{floor:.2f} s", f"{ours / floor:.1f}x"]]


def main():
    table("Indexing", ["Images", "crosslens", "ONNX Runtime float32 with Pillow", "Ratio"], against_onnx_runtime())
    table("Encoder alone", ["`--preset fast`", "ViT-B/32 at 256 px, ONNX Runtime float32", "Ratio"], fast_preset())
    table("100,000 unchanged tiny files", ["`index` as a process", "`scandir` and `stat`", "Ratio"], unchanged_files())
