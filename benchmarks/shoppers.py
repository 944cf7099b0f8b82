"""A harsh simulation of a shop, on the real catalogue: it drifts, and its shoppers are many-voiced and careless.

What a product is comes from its title, but for an `occasion` that no word gives. The synonyms are model-written.
"""

import csv
import re
from collections import Counter

import numpy as np

from benchmarks.data import DATA, collection, fresh
from benchmarks.measure import table
from crosslens.search.query import Query

COLOURS = {"black", "white", "blue", "red", "green", "brown", "grey", "pink", "purple", "yellow", "silver", "beige"}
WEARERS = {"men", "women", "boys", "girls", "unisex"}
OCCASIONS = ("weekend", "workday", "holiday")
SYNONYMS = {
    "men": ("guys", "mens", "for him"),
    "women": ("womens", "female", "for her"),
    "shoe": ("sneakers", "footwear"),
    "tshirt": ("tee", "t shirt"),
    "watch": ("wristwatch", "ticker"),
    "handbag": ("tote", "shoulder bag"),
    "wallet": ("billfold",),
    "sunglass": ("sunnies",),
    "jean": ("blues",),
    "flop": ("thongs", "slippers"),
    "grey": ("gray", "ash"),
    "red": ("crimson",),
    "black": ("jet", "blk"),
}
SEARCHES = 5000
SHOWN = 20


class Catalogue:
    """A fifth of the brands and a tenth of the other products arrive after the log, and a tenth leave."""

    def __init__(self, random):
        self.rows = list(csv.DictReader((DATA / "shop" / "catalogue.csv").open()))
        self.facts = [_facts(row["title"]) for row in self.rows]
        usual = {}
        for row, facts in zip(self.rows, self.facts, strict=True):
            own = usual.setdefault((facts["type"], facts["brand"]), random.choice(OCCASIONS))
            facts["occasion"] = str(own if random.random() < 0.8 else random.choice(OCCASIONS))
            row["sku"] = f"{facts['brand'][:2].upper()}-{random.integers(10**5, 10**6)}-{random.choice(list('SML'))}"
            row["image"] = DATA / "shop" / row["image"]
        brands = np.array([facts["brand"] for facts in self.facts])
        self.of_new_brand = np.isin(brands, random.choice(np.unique(brands), len(set(brands)) // 5, replace=False))
        draws = random.random(len(self.rows))
        self.early = ~self.of_new_brand & (draws > 0.1)
        self.late = draws < 0.9
        self.ids = np.array([row["id"] for row in self.rows])

    def publish(self, shop, listed):
        with (file := fresh("feed") / "feed.csv").open("w") as out:
            writer = csv.DictWriter(out, self.rows[0])
            writer.writeheader()
            writer.writerows(row for row, is_listed in zip(self.rows, listed, strict=True) if is_listed)
        shop.index(file, name=shop.sources()[0].name, force=True)

    def meeting(self, need):
        return np.array([all(facts.get(name) == value for name, value in need.items()) for facts in self.facts])

    def need(self, row, random):
        """Return what a shopper who would like one product asks for."""
        chances = {"occasion": 0.25, "brand": 0.3, "wearer": 0.45, "colour": 0.45, "type": 1}
        facts = self.facts[row]
        return {name: facts[name] for name, chance in chances.items() if name in facts and random.random() < chance}


def _facts(title):
    words = re.findall(r"[a-z]{3,}", title.lower().replace("t-shirt", "tshirt"))
    facts = {"brand": words[0], "type": re.sub(r"(?<=ss|ch)es$|(?<!s)s$", "", words[-1])}
    for name, choices in (("colour", COLOURS), ("wearer", WEARERS)):
        if found := [word for word in words if word in choices]:
            facts[name] = found[0]
    return facts


def spoken(need, random):
    """Two words in five are synonyms, and one query in twenty has a slip."""
    words = [
        random.choice(SYNONYMS[one]) if one in SYNONYMS and random.random() < 0.4 else one for one in need.values()
    ]
    text = " ".join(words)
    slip = random.integers(len(text))
    return text[:slip] + text[slip + 1 :] if random.random() < 0.05 else text


def write_log(shop, catalogue, random):
    """Popularity follows Zipf's law. A fifth of the shoppers click at random, and the rest err too."""
    early = random.permutation(np.flatnonzero(catalogue.early))
    popularity = 1 / np.arange(1, len(early) + 1) ** 0.9
    searcher, rows = shop._engine.searchers.get(), {id_: row for row, id_ in enumerate(catalogue.ids)}
    row_of = {item.key: rows[item.id] for item in shop.items()}
    lines = ["search_id\tquery\tid\tposition\tclicked"]
    for search, liked in enumerate(random.choice(early, SEARCHES, p=popularity / popularity.sum())):
        text = spoken(need := catalogue.need(liked, random), random)
        keys, scores = searcher.ranking(Query(text=text, k=2 * SHOWN))
        shown = [row_of[key] for key in keys[np.argsort(-scores - random.normal(0, 0.5, len(keys)))[:SHOWN]]]
        appeal = 0.2 if random.random() < 0.2 else np.where(catalogue.meeting(need)[shown], 0.5, 0.04)
        clicked = random.random(len(shown)) < appeal / np.arange(1, len(shown) + 1) ** 0.8
        for position, (row, click) in enumerate(zip(shown, clicked, strict=True), 1):
            lines.append(f"{search}\t{text}\t{catalogue.ids[row]}\t{position}\t{int(click)}")
    (log := fresh("log") / "clicks.tsv").write_text("\n".join(lines))
    return log


def judged_queries(catalogue, random):
    """Return, for each kind of query, its measure and (text, relevant products) after the drift."""
    types = Counter(facts["type"] for facts in catalogue.facts)

    def some(mask, count):
        return random.permutation(np.flatnonzero(mask & catalogue.late))[:count]

    def needs(mask, count):
        drawn = [catalogue.need(row, random) for row in some(mask, count)]
        return [(spoken(need, random), catalogue.meeting(need)) for need in drawn]

    def brand_and_type(row):
        need = {name: catalogue.facts[row][name] for name in ("brand", "type")}
        return " ".join(need.values()), catalogue.meeting(need)

    def by_cell(name, text):
        cells = np.array([row[name] for row in catalogue.rows])
        return [(text(cells[row]), cells == cells[row]) for row in some(catalogue.late, 60)]

    def by_another_type(row):
        return f"{catalogue.facts[row]['brand']} shirts", catalogue.meeting({"brand": catalogue.facts[row]["brand"]})

    is_rare = np.array([types[facts["type"]] <= 5 for facts in catalogue.facts])
    is_upper = np.array([row["keywords"].endswith("Topwear") for row in catalogue.rows])
    return {
        "Needs like the log's": ("ndcg", needs(catalogue.early, 200)),
        "Needs for new products": ("ndcg", needs(~catalogue.early, 100)),
        "Rare types": ("ndcg", needs(is_rare, 60)),
        "A new brand and its type": ("first", list(map(brand_and_type, some(catalogue.of_new_brand, 60)))),
        'A new brand and "shirts"': ("first", list(map(by_another_type, some(catalogue.of_new_brand & is_upper, 40)))),
        "Titles": ("first", by_cell("title", str)),
        "Partial SKUs": ("first", by_cell("sku", lambda sku: sku[:-2])),
    }


def simulated():
    """Return a shop that has the log stored and the drift still to come, with its catalogue and judged queries."""
    random = np.random.default_rng(0)
    catalogue, shop = Catalogue(random), collection("shop").copy(fresh("harsh-shop"))
    with shop._engine.store.transaction():
        shop._engine.store._backend.execute("DELETE FROM clicks")
    shop.models.use("zero-shot")
    catalogue.publish(shop, catalogue.early)
    shop.import_clicks(write_log(shop, catalogue, random))
    return shop, catalogue, judged_queries(catalogue, random)


def measures(shop, model, catalogue, kinds):
    """Return nDCG@10, or the share of right first hits, for each kind."""
    searcher, rows = shop._engine.searchers.get(model), {id_: row for row, id_ in enumerate(catalogue.ids)}
    row_of, discounts = {item.key: rows[item.id] for item in shop.items()}, 1 / np.log2(np.arange(2, 12))

    def value(measure, text, relevant):
        hits = relevant[[row_of[key] for key in searcher.ranking(Query(text=text)).keys]]
        best = discounts[: (relevant & catalogue.late).sum()].sum()
        return hits[0] if measure == "first" else discounts[: len(hits)] @ hits / best

    return [float(np.mean([value(measure, *query) for query in queries])) for measure, queries in kinds.values()]


def main():
    shop, catalogue, kinds = simulated()
    report = shop.train()
    catalogue.publish(shop, catalogue.late)
    columns = [measures(shop, model, catalogue, kinds) for model in ("zero-shot", report.name)]
    names = [f"{name}, {'nDCG@10' if measure == 'ndcg' else 'first'}" for name, (measure, _) in kinds.items()]
    heading = ["Queries", "Before", f"{report.name}, {'active' if report.activated else 'not active'}"]
    table("A harsh shop after its drift (simulated)", heading, zip(names, *columns, strict=True))
