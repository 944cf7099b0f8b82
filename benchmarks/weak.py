"""Chooses the thresholds for weak hits on COCO and Flickr8k, and tests them on Pascal and the shop.

The queries for present things are the data sets' own label names, captions and judged queries (the shop's are
simulated), and a model-written list for Flickr8k. Those for absent things are model-written, in two separate lists.
"""

from collections import Counter

import numpy as np

from benchmarks.data import DATA, collection, default_encoder, encoded
from benchmarks.measure import table
from crosslens.sources.queries import read_queries

ABSENT_FOR_CHOOSING = """
volcano erupting, astronaut on the moon, x-ray of a hand, jellyfish, windmill, igloo, submarine, peacock, chess board,
telescope, pyramid, panda, saxophone player underwater, coral reef, northern lights, circuit board, totem pole,
flamingo, koala, tank, space shuttle, hedgehog, bonsai tree, sewing machine, roulette wheel, stonehenge, lobster,
microscope, dinosaur skeleton, tornado, rhinoceros, harp, treasure map, grand canyon at dawn, polar bear on ice, a
snail on a leaf, oil rig, mushrooms, wind turbines, bar chart
"""
IN_FLICKR = """
dog, beach, snow, children playing, bicycle, swimming pool, football, rock climbing, skateboard, surfer, baby, crowd,
motorcycle, horse, kayak, swing, mountain, forest, sunglasses, red shirt, guitar, race car, trampoline, fountain,
tennis, basketball, bird, lake, city street, old man, wedding, tent, slide, snowboarder, waterfall, hat, ball, grass,
bench, fishing
"""
ABSENT_FOR_TESTING = """
giraffe, zebra crossing a river, octopus, violin, sushi, lightning storm, iceberg, kangaroo, typewriter, hot air
balloon, crocodile, galaxy, fire extinguisher, pineapple, ballet dancer, snowman, scuba diver, eiffel tower, spider
web, washing machine, gorilla, bowling alley, accordion, fireworks, dentist at work, chainsaw, tiger in the jungle,
ferris wheel, sand dunes, robot arm, sumo wrestlers, starfish, pancakes with syrup, cave paintings, ice hockey match,
dolphin, drum kit, stained glass window, beehive, solar panels, camel caravan, jigsaw puzzle, operating theatre,
strawberries, archery target, chameleon, pottery wheel, subway map, ancient coins, watermelon
"""


def listed(text):
    return [" ".join(part.split()) for part in text.split(",")]


def balance(present, absent):
    """Return the threshold that uses the least of both allowances: 5% of present queries and 15% of absent ones."""
    candidates = np.sort(np.concatenate([present, absent]))
    costs = [max(np.mean(present < bar) / 0.05, np.mean(absent >= bar) / 0.15) for bar in candidates]
    return float(np.median(candidates[np.isclose(costs, min(costs))]))


def choose():
    encoder = default_encoder()
    (items, *coco), (_, *flickr) = encoded("coco"), encoded("flickr8k")
    labels = [name for name, count in Counter(label for item in items for label in item.labels).items() if count >= 8]
    absent = encoder.encode_texts(listed(ABSENT_FOR_CHOOSING))
    best = {"images": [], "texts": []}
    for (images, captions), words in ((coco, labels), (flickr, listed(IN_FLICKR))):
        present = np.concatenate([encoder.encode_texts(words), [own[0] for own in captions[:40]]])
        for name, gallery in (("images", images), ("texts", np.concatenate(captions[40:]))):
            best[name].append([(queries @ gallery.T).max(axis=1) for queries in (present, absent)])
    across, texts = (balance(*map(np.concatenate, zip(*pairs, strict=True))) for pairs in best.values())
    photos, products = flickr[0], encoded("shop")[1]
    images = balance((photos[:300] @ photos[300:].T).max(axis=1), (products[:300] @ photos[300:].T).max(axis=1))
    logit = across * np.exp(encoder.checkpoint["logit_scale"].item()) + encoder.checkpoint["logit_bias"].item()
    return [[across, float(logit), texts, images]]


def main():
    table(
        "Thresholds, chosen on COCO and Flickr8k", ["Text and image", "As a logit", "Two texts", "Two images"], choose()
    )
    items = encoded("pascal")[0]
    present = {
        "pascal": sorted({item.labels[0] for item in items}) + [item.captions[0] for item in items[::12]],
        "shop": list(read_queries(DATA / "shop/queries.tsv").values()),
    }
    rows = []
    for name, queries in present.items():
        for mode in ("hybrid", "visual"):
            shares = [
                np.mean([all(hit.weak for hit in collection(name).search(text, mode=mode)) for text in texts])
                for texts in (listed(ABSENT_FOR_TESTING), queries)
            ]
            rows.append([name, mode, f"{shares[0]:.0%} of 50", f"{shares[1]:.1%} of {len(queries)}"])
    table("Queries with only weak hits", ["Collection", "Mode", "Absent things", "Present things"], rows)
