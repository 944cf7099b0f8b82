"""Chooses the rules of the match set on training splits, and measures the match sets that searches return.

The queries for absent things, the translations and the shop's synonyms are model-written. The shop's queries and
judgements are simulated.
"""

import itertools
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.data import DATA, collection, labelled, photo_folder, photos
from benchmarks.measure import table
from crosslens.search import match_rule, match_set
from crosslens.sources.clicks import read_clicks
from crosslens.sources.judgements import read_judgements
from crosslens.sources.queries import read_queries

ABSENT_FOR_CHOOSING = """
volcano erupting, astronaut on the moon, x-ray of a hand, jellyfish, windmill, igloo, submarine, peacock, chess board,
telescope, pyramid, panda, saxophone player underwater, coral reef, northern lights, circuit board, totem pole,
flamingo, koala, tank, space shuttle, hedgehog, bonsai tree, sewing machine, roulette wheel, stonehenge, lobster,
microscope, dinosaur skeleton, tornado, rhinoceros, harp, treasure map, grand canyon at dawn, polar bear on ice, a
snail on a leaf, oil rig, mushrooms, wind turbines, bar chart
"""
ABSENT_FOR_TESTING = """
giraffe, zebra crossing a river, octopus, violin, sushi, lightning storm, iceberg, kangaroo, typewriter, hot air
balloon, crocodile, galaxy, fire extinguisher, pineapple, ballet dancer, snowman, scuba diver, eiffel tower, spider
web, washing machine, gorilla, bowling alley, accordion, fireworks, dentist at work, chainsaw, tiger in the jungle,
ferris wheel, sand dunes, robot arm, sumo wrestlers, starfish, pancakes with syrup, cave paintings, ice hockey match,
dolphin, drum kit, stained glass window, beehive, solar panels, camel caravan, jigsaw puzzle, operating theatre,
strawberries, archery target, chameleon, pottery wheel, subway map, ancient coins, watermelon
"""
PASCAL_IN = {
    "German": "Flugzeug Fahrrad Vogel Boot Flasche Bus Auto Katze Stuhl Kuh Esstisch Hund Pferd Motorrad Person "
    "Topfpflanze Schaf Sofa Zug Fernseher",
    "Russian": "самолёт велосипед птица лодка бутылка автобус машина кошка стул корова стол собака лошадь мотоцикл "
    "человек растение овца диван поезд телевизор",
    "Japanese": "飛行機 自転車 鳥 ボート 瓶 バス 車 猫 椅子 牛 食卓 犬 馬 バイク 人 鉢植え 羊 ソファ 電車 テレビ",
}
SYNONYMS = {"ladies": "women", "gents": "men", "kicks": "shoes", "trainers": "shoes", "slacks": "trousers"}
SYNONYMS |= {"shades": "sunglasses", "timepiece": "watch", "rucksack": "backpack", "tees": "tshirts"}
# Occasions and seasons, which titles seldom give.
SYNONYMS |= dict.fromkeys(("casual", "everyday", "office", "gym", "festive", "summer", "fall", "winter"), "")
EVERYTHING = 10_000


def listed(text):
    return [" ".join(part.split()) for part in text.split(",")]


def mean_f1(matched, relevant):
    asked = relevant.any(axis=1)
    return float(
        np.mean(2 * (matched & relevant).sum(axis=1)[asked] / (matched.sum(axis=1) + relevant.sum(axis=1))[asked])
    )


def recall_and_precision(matched, relevant):
    """Over all queries' matches together."""
    right = (matched & relevant).sum()
    return [float(right / relevant.sum()), float(right / max(matched.sum(), 1))]


def applied(rule, scores):
    return np.array([row >= rule.bar(row) for row in scores])


def training_task(dataset):
    """Return the pictures' scores in spreads for the labels and for absent things, and the labels' relevance."""
    names, keys, relevant = labelled(photos(dataset), dataset, ("train", "val"))
    searcher = photos(dataset)._engine.searchers.get("zero-shot")

    def in_spreads(texts):
        found = [searcher.evidence(searcher.encoder.text(text)) for text in texts]
        return np.array([one.pictures.scores(keys) / one.part.calibration.spread for one in found])

    return in_spreads(names), relevant, in_spreads(listed(ABSENT_FOR_CHOOSING))


def choose_for_pictures():
    """The best F1 on COCO, among the rules that meet the aims for Pascal and for absent things."""
    (coco, in_coco, not_in_coco), (pascal, in_pascal, not_in_pascal) = map(training_task, ("coco", "pascal"))
    rows = []
    for gate, floor, rise in itertools.product((5.3, 5.43, 5.6), (2.0, 2.5, 3.0, 3.5), np.arange(0.35, 0.66, 0.02)):
        rule = replace(match_rule.TEXT_AND_PICTURE, highest_gate=gate, floor=floor, rise=float(rise))
        recall, precision = recall_and_precision(applied(rule, pascal), in_pascal)
        silent = float(np.mean([~applied(rule, absent).any(axis=1) for absent in (not_in_coco, not_in_pascal)]))
        if recall >= 0.76 and precision >= 0.72 and silent >= 0.8:
            rows.append([gate, floor, rule.rise, mean_f1(applied(rule, coco), in_coco), recall, precision, silent])
    header = ["Gate", "Floor", "Rise", "COCO F1", "Pascal recall", "Pascal precision", "Absent, no match"]
    table("Rules for pictures, on training splits", header, sorted(rows, key=lambda row: -row[3])[:8])


def captioned_tasks():
    """Yield a searcher, the keys to judge, and each query's relevant items. Labels are not searched as words."""
    for dataset in ("coco", "pascal"):
        names, keys, relevant = labelled(collection(dataset), dataset, ("train", "val"))
        yield (
            collection(dataset)._engine.searchers.get("zero-shot", ("text",)),
            keys,
            dict(zip(names, relevant, strict=True)),
        )
    names, keys, has = labelled(collection("coco"), "coco", ("train", "val"))
    pairs = [
        (one, other)
        for one, other in itertools.combinations(range(len(names)), 2)
        if (has[one] & has[other]).sum() >= 12
    ]
    both = {f"{names[one]} and {names[other]}": has[one] & has[other] for one, other in pairs}
    yield collection("coco")._engine.searchers.get("zero-shot", ("text",)), keys, both
    # Logged queries that are not among the judged ones. A product is relevant if it has all of a query's words.
    searcher = collection("shop")._engine.searchers.get("zero-shot")
    logged = {getattr(part, "query", "") for part in read_clicks(DATA / "shop/clicks.tsv")}
    keys, relevant = np.flatnonzero(searcher.snapshot.present), {}
    for text in sorted(logged - {""} - set(read_queries(DATA / "shop/queries.tsv").values()))[::6]:
        complete = searcher.words.match(" ".join(SYNONYMS.get(word, word) for word in text.split())).complete[keys]
        if complete.any():
            relevant[text] = complete
    yield searcher, keys, relevant


def choose_for_captions():
    """Change one setting at a time."""

    def f1(searcher, keys, relevant):
        matcher = match_set.Matcher(searcher.snapshot, searcher.snapshot.mask(keys))
        matched = [
            matcher.items_showing(searcher.evidence(searcher.encoder.text(text)), searcher.words.match(text))[keys]
            for text in relevant
        ]
        return mean_f1(np.array(matched), np.array(list(relevant.values())))

    tasks, rows = list(captioned_tasks()), []
    choices = {"WORD_WEIGHT": (0, 1, 2, 4), "CAPTION_WEIGHT": (0, 0.1, 0.3), "WORDED_QUANTILE": (0, 0.5, 0.75, 1)}
    choices["UNNAMED_GATE"] = (0, 0.4, 0.8, 1.2)
    for name, values in choices.items():
        for value in values:
            with mock.patch.object(match_set, name, value):
                rows.append([name, value, *(f1(*task) for task in tasks)])
    for rise, quantile in itertools.product((0.5, 0.7, 0.85), (0.8, 0.95)):
        rule = replace(match_rule.PHRASE_AND_CAPTIONED, rise=rise, sure_quantile=quantile)
        with mock.patch.object(match_rule, "PHRASE_AND_CAPTIONED", rule):
            rows.append(["A phrase's rise and quantile", f"{rise}, {quantile}", *(f1(*task) for task in tasks)])
    table(
        "Captioned items, on training splits: mean F1",
        ["Setting", "Value", "COCO", "Pascal", "COCO, two labels", "Shop"],
        rows,
    )


def matches(indexed, texts, keys):
    """Return (query, item): what `search` says under default settings."""
    found = ([hit.key for hit in indexed.search(text, matches=True, k=EVERYTHING, model="zero-shot")] for text in texts)
    return np.array([np.isin(keys, own) for own in found])


def measured(name, matched, relevant):
    return [name, mean_f1(matched, relevant), *recall_and_precision(matched, relevant)]


def small_folders():
    """Yield rows for folders of 20 photos, and for one that has only dogs."""
    names, keys, relevant = labelled(photos("coco"), "coco", ("test",))
    paths = np.array([photos("coco").by_keys([key])[key].path for key in keys.tolist()])
    matched, truth = [], []
    for start in range(0, 100, 20):
        folder = photo_folder(f"twenty-{start}", paths[start : start + 20])
        by_name = {item.id: item.key for item in folder.items()}
        matched.append(matches(folder, names, [by_name[path.rpartition("/")[2]] for path in paths[start : start + 20]]))
        truth.append(relevant[:, start : start + 20])
    yield measured("COCO's test photos, in 5 folders of 20", np.concatenate(matched), np.concatenate(truth))
    names, keys, relevant = labelled(photos("pascal"), "pascal")
    dogs = photo_folder(
        "dogs", [item.path for item in photos("pascal").by_keys(keys[relevant[names.index("dog")]].tolist()).values()]
    )
    matched = matches(dogs, names, [item.key for item in dogs.items()])
    yield measured(
        "Pascal's 50 dogs alone, asked for all 20 classes",
        matched,
        np.broadcast_to((np.array(names) == "dog")[:, None], matched.shape),
    )


def measure():
    rows = []
    for dataset in ("coco", "pascal"):
        names, keys, relevant = labelled(photos(dataset), dataset)
        rows.append(measured(f"{dataset}, no captions", matches(photos(dataset), names, keys), relevant))
    names, keys, relevant = labelled(photos("pascal"), "pascal")
    for language, words in PASCAL_IN.items():
        rows.append(measured(f"pascal, in {language}", matches(photos("pascal"), words.split(), keys), relevant))
    rows += small_folders()
    shop, judgements = collection("shop"), read_judgements(DATA / "shop/qrels.txt")
    queries, items = read_queries(DATA / "shop/queries.tsv"), list(shop.items())
    relevant = np.array([[item.id in judgements[name] for item in items] for name in queries])
    rows.append(measured("shop", matches(shop, queries.values(), [item.key for item in items]), relevant))
    table("Match sets", ["Collection", "Mean F1", "Recall", "Precision"], rows)

    rows = []
    for name, indexed in (("Pascal, no captions", photos("pascal")), ("Pascal", collection("pascal")), ("Shop", shop)):
        totals = [indexed.search(text, model="zero-shot").total for text in listed(ABSENT_FOR_TESTING)]
        rows.append([name, f"{totals.count(0) / len(totals):.0%}"])
    table("Absent things with no match, of 50", ["Collection", "Share"], rows)


def main():
    choose_for_pictures()
    choose_for_captions()
    measure()
