"""Any sequence of feeds, deltas, edits and moves leaves the products as a few plain dictionaries say."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from crosslens import Collection
from tests.conftest import click_on, sql
from tests.fakes import COLOURS, paint

ids, prices, choices = st.sampled_from("ABCDE"), st.integers(1, 99), st.integers(0, 1000)
pictures = st.lists(st.sampled_from(list(COLOURS)), max_size=2, unique=True)
EXAMPLES = int(os.environ.get("CROSSLENS_FUZZ", 10))


@dataclass(eq=False)
class Product:
    """What the shop knows of it, and what the collection's owner has done to it."""

    title: str
    pictures: list[str]
    price: int
    key: int | None = None
    edited_price: int | None = None
    labels: set[str] = field(default_factory=set)
    clicks: int = 0
    deleted: bool = False


@dataclass
class Row:
    """A product as it was last indexed."""

    product: Product
    pictures: list[str]
    price: int


class Shop(RuleBasedStateMachine):
    """Products share six pictures. The folder of those may be a source too."""

    @initialize(with_folder=st.booleans())
    def start(self, with_folder):
        self.root = Path(tempfile.mkdtemp())
        self.disk, self.with_folder, self.count = self.root / "disk0", with_folder, 0
        for colour in COLOURS:
            paint(self.disk / "images" / f"{colour}.png", colour)
        paint(self.disk / "images" / "anchor.png", "black", "white")
        self.collection = Collection(Shop.new_address())
        self.catalogue = {"Z": Product("anchor", ["anchor"], 1)}
        self.dropped, self.indexed = {}, {}
        self.index_feed(new_name=False)

    def teardown(self):
        if hasattr(self, "root"):
            shutil.rmtree(self.root)

    def number(self):
        self.count += 1
        return self.count

    def pick(self, among, choice):
        return sorted(among)[choice % len(among)]

    def visible(self):
        return {name: row for name, row in self.indexed.items() if not row.product.deleted}

    @rule(name=ids, pictures=pictures, price=prices)
    def list_or_change_a_product(self, name, pictures, price):
        """A dropped product's id goes to a new one only once a feed has shown it to be gone."""
        if name in self.catalogue:
            self.catalogue[name].pictures, self.catalogue[name].price = pictures, price
        elif name not in self.indexed:
            own = f"own{self.number()}"
            paint(self.disk / "images" / f"{own}.png", "black", seed=self.count)
            self.catalogue[name] = Product(f"title{self.count}", [own] if name in self.dropped else pictures, price)

    @precondition(lambda self: len(self.catalogue) > 1)
    @rule(choice=choices)
    def drop_a_product(self, choice):
        name = self.pick(set(self.catalogue) - {"Z"}, choice)
        self.dropped[name] = self.catalogue.pop(name)

    @rule(name=ids)
    def bring_a_product_back(self, name):
        is_free = name not in self.catalogue and (
            name not in self.indexed or self.indexed[name].product is self.dropped.get(name)
        )
        if name in self.dropped and is_free:
            self.catalogue[name] = self.dropped[name]

    @rule(new_name=st.booleans())
    def index_feed(self, new_name):
        if self.with_folder:
            self.collection.index(self.disk / "images")
        lines = ["id,image,title,price"]
        for name, product in self.catalogue.items():
            images = [f"images/{picture}.png" for picture in product.pictures] or [""]
            lines += [f"{name},{image},{product.title},{product.price}" for image in images]
        path = self.disk / f"feed{self.number() if new_name else ''}.csv"
        path.write_text("\n".join(lines) + "\n")  # or a last price of 1, after 19, is taken for a cut
        os.utime(path, (self.number(), self.count))
        self.collection.index(path, name="feed")
        self.indexed = {name: Row(one, list(one.pictures), one.price) for name, one in self.catalogue.items()}

    @rule(choice=choices, price=prices)
    def index_a_delta(self, choice, price):
        name = self.pick(self.indexed, choice)
        (self.root / "delta.csv").write_text(f"id,price\n{name},{price}\n")
        self.collection.index(self.root / "delta.csv", partial=True)
        self.indexed[name].price = price

    @rule(index_between=st.booleans(), remove_old=st.booleans())
    def move_to_another_disk(self, index_between, remove_old):
        old, self.disk = self.disk, shutil.copytree(self.disk, self.root / f"disk{self.number()}")
        if index_between:
            self.index_feed(new_name=False)
        shutil.rmtree(old)
        self.index_feed(new_name=False)
        if self.with_folder and remove_old:
            self.collection.remove(old / "images")

    @precondition(lambda self: self.visible())
    @rule(choice=choices, price=prices, action=st.sampled_from(["label", "edit", "click", "delete"]))
    def work_on_a_product(self, choice, price, action):
        name = self.pick(self.visible(), choice)
        product = self.indexed[name].product
        if action == "label":
            self.collection.label([name], add=[f"label{price}"])
            product.labels.add(f"label{price}")
        elif action == "edit":
            product.edited_price = self.collection.update(name, fields={"price": price}).fields["price"]
        elif action == "click":
            click_on(self.collection, name, f"query {self.number()}")
            product.clicks += 1
        else:
            self.collection.delete(name)
            product.deleted = True

    @rule(choice=choices)
    def revert(self, choice):
        name = self.pick(self.indexed, choice)
        product = self.indexed[name].product
        if product.deleted:
            self.collection.revert(name)
            product.deleted = False
        elif product.edited_price:
            self.collection.revert(name)
            product.edited_price = None

    @rule(how=st.sampled_from(["reopen", "without caches", "copy", "reencode"]))
    def look_after_the_collection(self, how):
        if how == "without caches":
            shutil.rmtree(self.collection._engine.store.cache, ignore_errors=True)
        elif how == "copy":
            self.collection = self.collection.copy(self.root / f"copy{self.number()}")
        elif how == "reencode":
            self.collection.reencode(encoder="one" if self.collection.encoder.name == "other" else "other")
        self.collection = Collection(self.collection.address)

    @invariant()
    def each_product_is_one_item_with_its_own_work(self):
        found = {item.id: item for item in self.collection.browse(where="source=feed", k=99)}
        assert set(found) == set(self.visible())
        clicks = dict(sql(self.collection, "SELECT item, sum(clicks) FROM clicks GROUP BY item"))
        for name, row in self.visible().items():
            item, product = found[name], row.product
            product.key = product.key or item.key
            assert (item.key, item.captions, set(item.labels)) == (product.key, [product.title], product.labels)
            assert item.fields == {"price": product.edited_price or row.price}
            assert item.paths == [str(self.disk / "images" / f"{picture}.png") for picture in row.pictures]
            assert clicks.get(item.key, 0) == product.clicks

    @invariant()
    def products_are_found_by_each_picture_and_by_their_words(self):
        hits = self.collection.search("green", mode="visual", where="source=feed", k=99)
        assert {hit.id for hit in hits if not hit.weak} == {
            name for name, row in self.visible().items() if "green" in row.pictures
        }
        for name, row in self.visible().items():
            assert self.collection.search(row.product.title, where="source=feed")[0].id == name


def test_a_catalogue_agrees_with_a_simple_model_of_it(fake_encoder, new_address):
    Shop.new_address = new_address
    chosen = settings(max_examples=EXAMPLES, stateful_step_count=40, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Shop, settings=chosen)
