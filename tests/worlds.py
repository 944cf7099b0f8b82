"""Small collections in which there is something to learn."""

import io
import json
import tarfile

import numpy as np

from tests.fakes import COLOURS, paint

# Each colour has a nickname, which the encoder has never heard.
NICKNAMES = dict(zip(COLOURS, ("tomato", "lime", "sky", "lemon", "snow", "coal"), strict=True))
CLASSES = {"red": "warm", "yellow": "warm", "green": "cool", "blue": "cool", "white": "plain", "black": "plain"}


def labelled_folder(folder, count=150, *, captions=True):
    """Two colours share each label, so zero-shot search finds only half of a class."""
    rows = []
    for number in range(count):
        colour = list(COLOURS)[number % 6]
        paint(folder / f"{number}.png", colour, seed=number)
        rows.append({"file_name": f"{number}.png", "label": CLASSES[colour]})
        if captions:
            rows[-1]["captions"] = [f"{colour} thing {number}", f"one {colour} picture {number}"]
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def click_log(path, count=150, *, useful=True):
    """Simulated shoppers use nicknames, see random results, and look less at lower positions."""
    random, lines = np.random.default_rng(0), ["search_id\tquery\tid\tposition\tclicked"]
    for search in range(900):
        wanted = search % 6
        query = f"{list(NICKNAMES.values())[wanted]} style{random.integers(40)}"
        for position, item in enumerate(random.choice(count, 12, replace=False), 1):
            likes = item % 6 == wanted if useful else random.random() < 1 / 6
            lines.append(
                f"{search}\t{query}\t{item}.png\t{position}\t{int(likes and random.random() < position**-0.5)}"
            )
    path.write_text("\n".join(lines))
    return path


def shard_of(samples):
    """The bytes of a tar file."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as shard:
        for name, content in samples.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


# Ready features of 120 pairs in four classes.
_RANDOM = np.random.default_rng(0)
FEATURE_CLASSES = np.arange(120) % 4
ONE_HOT = np.eye(4)[FEATURE_CLASSES]
IMAGES = ONE_HOT @ _RANDOM.standard_normal((4, 9)) + 0.3 * _RANDOM.standard_normal((120, 9))
TAGS = (_RANDOM.random((120, 60)) < 0.02 + 0.5 * (np.arange(60) // 15 == FEATURE_CLASSES[:, None])).astype(float)
