"""Other encoders, fine-tuning and Ray, on real data."""

import json
import os
import time
from contextlib import nullcontext
from functools import cached_property

from benchmarks.data import DATA, WORK, collection, default_encoder, fresh, rows
from benchmarks.learning import show
from benchmarks.measure import table
from crosslens import Collection
from crosslens.benchmark import Benchmark

PAIR = {"encoder": "microsoft/resnet-50+sentence-transformers/all-MiniLM-L6-v2"}


def pair():
    show("Pascal Sentence, ResNet-50 and MiniLM", "pascal", "cca dscmr relation blend", Benchmark, index_options=PAIR)


def finetuning(**options):
    splits = {"seeds": 3, "resplit": True, "sweep": ("finetune", [0, 2])}
    show("Pascal Sentence, 3 random splits, frozen and tuned", "pascal", "dscmr", **splits | options)


class BothCaptioned(Benchmark):
    """COCO with its own splits, and Flickr8k's training images."""

    @cached_property
    def _engine(self):
        folder = WORK / "coco-and-flickr8k"
        both = Collection(folder) if folder.exists() else collection("coco").copy(folder)
        columns = ("file_name", "captions", "split")
        training = [{name: row[name] for name in columns} for row in rows("flickr8k", "train")]
        (file := WORK / "flickr8k-training.json").write_text(json.dumps(training))
        both.index(file, images=DATA / "flickr8k")
        return both._engine


def finetuning_on_captions():
    options = {"relevance": "pair", "settings": {"finetune_text": False}, "sweep": ("finetune", [0, 2])}
    show("Trained on COCO and Flickr8k together, R@1 on COCO", "coco", "zero-shot residual", BothCaptioned, **options)


def photos(count=3000):
    folder = fresh("photos")
    for row in rows("flickr8k")[:count]:
        os.symlink(row["path"], folder / row["path"].name)
    return folder


def rate(folder, **options):
    """Return the images per second after the first has been encoded, and the seconds until then."""
    start, steps = time.perf_counter(), []

    def progress(stage, total):
        return nullcontext(lambda count: stage == "Indexing images" and steps.append((time.perf_counter(), count)))

    Collection(fresh("timed"), progress=progress).index(folder, **options)
    return sum(count for _, count in steps[1:]) / (steps[-1][0] - steps[0][0]), steps[0][0] - start


def ray():
    default_encoder()
    folder = photos()
    (local, local_start), (on_ray, ray_start) = rate(folder, device="cpu"), rate(folder, device="cpu", ray="local")
    lines = [
        ["local", f"{local:.1f}", f"{local_start:.0f} s", ""],
        ["`--ray local`", f"{on_ray:.1f}", f"{ray_start:.0f} s", f"{on_ray / local:.0%}"],
    ]
    table("3,000 Flickr8k images", ["Run", "Images/s", "Start-up", "Of the local rate"], lines)


def main():
    pair()
    finetuning()
    finetuning(kind=Benchmark, index_options=PAIR)
    finetuning_on_captions()
    ray()
