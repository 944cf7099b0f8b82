"""How fast videos are indexed, and whether a caption finds its scene. The films are assembled from COCO's photos."""

import os
from functools import partial
from itertools import batched
from pathlib import Path
from unittest import mock

import av
import numpy as np
from PIL import Image

from benchmarks import films
from benchmarks.data import WORK, default_encoder, fresh, photo_folder, rows
from benchmarks.matches import ABSENT_FOR_CHOOSING, ABSENT_FOR_TESTING, listed
from benchmarks.measure import CROSSLENS, peak_memory, run, seconds, table
from crosslens import Collection, encoders
from crosslens.files import built_once
from crosslens.ingest.streaming import ahead

SMALL, FULL_HD = (512, 288), (1920, 1080)
SCENES_IN_A_FILM, TIMED_SCENES = 20, 20
CODECS = {"H.264": ("libx264", "veryfast"), "HEVC": ("libx265", "superfast")}
KEYFRAMES = {"every second, as from a phone": 30, "up to 250 frames apart, as from an editor": 250}


def assembled(split):
    """Return a folder of films, and each photo's row with its film's name and its scene."""
    scripts = {
        f"{number}.mp4": (own, films.script([row["path"] for row in own], [number, len(split)]))
        for number, own in enumerate(batched(rows("coco", split), SCENES_IN_A_FILM, strict=False))
    }

    def build(folder):
        for number, (name, (_, scenes)) in enumerate(scripts.items()):
            keyframes = [{}, {"g": "24", "sc_threshold": "0"}, {"g": "48", "sc_threshold": "0"}][number % 3]
            films.write(folder / name, films.frames(scenes, SMALL, 24), options={"preset": "veryfast", **keyframes})

    placed = [(row, name, scene) for name, pair in scripts.items() for row, scene in zip(*pair, strict=True)]
    return built_once(WORK / f"films-{split}", build), placed


def middle_frame(scene):
    return films.view(scene, Image.open(scene.path).convert("RGB"), (scene.start + scene.fade + scene.end) / 2, SMALL)


def middle_frames(split, placed):
    def build(folder):
        for row, _, scene in placed:
            middle_frame(scene).save(folder / row["path"].name, quality=95)

    indexed = Collection(WORK / f"middle-frames-{split}-collection")
    indexed.index(built_once(WORK / f"middle-frames-{split}", build))
    return indexed


def finding_scenes(split):
    folder, placed = assembled(split)
    videos = Collection(fresh("videos"))
    videos.index(folder)
    stills = photo_folder(f"stills-{split}", [row["path"] for row, _, _ in placed])
    middles = middle_frames(split, placed)

    def first(collection, **query):
        return collection.search(k=1, mode="visual", literal=True, **query)[0]

    def is_in_scene(hit, name, scene):
        return hit.id == name and scene.start <= hit.segment["seconds"] < scene.end

    found = [
        [
            *(Path(first(one, text=caption).path).name == row["path"].name for one in (stills, middles)),
            is_in_scene(first(videos, text=caption), name, scene),
        ]
        for row, name, scene in placed
        for caption in row["captions"][:2]
    ]
    by_example = [is_in_scene(first(videos, image=row["path"]), name, scene) for row, name, scene in placed[::2]]
    store = videos._engine.store
    moments = {item.id: store.assets.moments(store.listings.of_item(item.key)[0].asset.key) for item in videos.items()}
    covered = [any(scene.start <= one < scene.end for one in moments[name]) for _, name, scene in placed]
    per_scene = sum(map(len, moments.values())) / len(placed)
    absent = listed(ABSENT_FOR_TESTING if split == "test" else ABSENT_FOR_CHOOSING)
    silent = [not videos.search(text).total for text in absent]
    shares = (*np.mean(found, axis=0), np.mean(by_example), np.mean(covered), np.mean(silent))
    return [f"{split}, {len(placed)} scenes", *shares, per_scene]


def full_hd(codec, preset, gop):
    scenes = films.script([row["path"] for row in rows("coco", "test")[:TIMED_SCENES]], seed=0)
    options = {"preset": preset, "b": "8M" if codec == "libx264" else "6M", "g": str(gop)}

    def build(folder):
        images = films.frames(scenes, FULL_HD, 30)
        films.write(folder / "film.mp4", images, rate=30, codec=codec, options=options, grain=4)

    return built_once(WORK / f"full-hd-{codec}-{gop}", build), scenes[-1].end


def every_frame(path):
    """Decode all frames on all cores, and encode one a second with the same encoder, without regions."""
    encoder = default_encoder()
    with av.open(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        wanted = (frame for number, frame in enumerate(container.decode(video=0)) if number % 30 == 0)
        pixels = (frame.to_ndarray(width=224, height=224, format="rgb24") for frame in wanted)
        list(ahead(encoder.encode_pixels, pixels, encoder.batch_size))


def speed():
    encoder = default_encoder()
    for name, (codec, preset) in CODECS.items():
        for keyframes, gop in KEYFRAMES.items():
            folder, length = full_hd(codec, preset, gop)
            with mock.patch.object(encoders, "load_encoder", lambda *_, **__: encoder):
                ours = seconds(partial(Collection(fresh("timed")).index, folder))
                peer = seconds(partial(every_frame, folder / "film.mp4"))
            with peak_memory(every=0.2) as memory:
                whole, *_ = run(*CROSSLENS, "index", folder, "-c", fresh("timed"))
            rate = 8 * os.path.getsize(folder / "film.mp4") / length / 1e6
            times = (f"{length / took:.1f}x" for took in (ours, peer))
            yield (
                f"{name}, {rate:.0f} Mb/s",
                keyframes,
                *times,
                f"{peer / ours:.1f}x",
                f"{length / whole:.1f}x, {memory[0]:.0f} MB",
            )


def main():
    header = ["Still photo", "Each scene's middle frame", "Film", "Film, by its photo", "Scenes with a moment"]
    table("R@1", ["Films", *header, "Absent, no match", "Moments a scene"], map(finding_scenes, ("val", "test")))
    header = ["1080p at 30 frames a second", "Keyframes", "`index`", "Every frame", "Ratio", "As a process"]
    table("Against real time", header, speed())
