"""Whether `duplicates` finds copies at 40% to 75% of the size, saved at JPEG quality 50 to 90, and nothing else."""

import numpy as np
from PIL import Image

from benchmarks.data import DATA, WORK, photo_folder
from benchmarks.measure import table

COPIES = 60


def with_copies(dataset):
    originals = sorted((DATA / dataset / "images").iterdir())
    random, folder = np.random.default_rng(1), WORK / f"copies-of-{dataset}"
    folder.mkdir(parents=True, exist_ok=True)
    copied = random.choice(originals, COPIES, replace=False)
    for path in copied:
        image, scale, quality = Image.open(path).convert("RGB"), random.uniform(0.4, 0.75), int(random.integers(50, 91))
        if not (copy := folder / f"copy-{path.name}").exists():
            image.resize([round(side * scale) for side in image.size]).save(copy, quality=quality)
    return photo_folder(f"{dataset}-and-copies", [*originals, *folder.iterdir()]), copied


def differ(paths):
    """Say whether some originals are different pictures. The shop has a few under two names."""
    return len({Image.open(path).tobytes() for path in paths}) > 1


def main():
    lines = []
    for dataset in ("coco", "shop"):
        indexed, copied = with_copies(dataset)
        for method, threshold in (("default", None), ("`--threshold 0.96`", 0.96)):
            groups = [{item.id for item in group} for group in indexed.duplicates(threshold)]
            found = sum(any({path.name, f"copy-{path.name}"} <= group for group in groups) for path in copied)
            wrong = sum(
                differ(DATA / dataset / "images" / name.removeprefix("copy-") for name in one) for one in groups
            )
            lines.append([dataset, method, f"{found} of {COPIES}", wrong])
    table("Copies", ["Images", "Method", "Found", "Groups that join different pictures"], lines)
