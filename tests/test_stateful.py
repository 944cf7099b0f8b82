"""Any sequence of changes leaves a collection that agrees with a few plain dictionaries."""

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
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
from crosslens.errors import ModelError
from tests.fakes import COLOURS, ColourEncoder, paint, picture
from tests.worlds import labelled_folder

colours, words = st.sampled_from(list(COLOURS)), st.sampled_from(["otter", "heron", "badger"])
choices = st.integers(0, 1000)
BACKGROUND = 36  # labelled items, so that there is always something to train on


@dataclass
class Photo:
    colour: str
    seed: int
    sidecar: str | None = None
    caption: str | None = None
    labels: set[str] = field(default_factory=set)
    key: int | None = None
    deleted: bool = False


class Archive(RuleBasedStateMachine):
    """`on_disk` is what the folder holds now, and `indexed` what it held at the last run, with its captions then."""

    template: Collection
    new_address: Callable

    @initialize()
    def start(self):
        self.root = Path(tempfile.mkdtemp())
        self.folder = paint(self.root / "photos" / "anchor.png", "black", seed=999).parent
        self.collection = self.template.copy(Archive.new_address())
        self.on_disk, self.binned, self.indexed, self.history = (
            {"anchor.png": Photo("black", 999)},
            [],
            {},
            ["zero-shot"],
        )
        self.saved, self.count = {"zero-shot", "codes", "space"}, 1000
        self.index()

    def teardown(self):
        shutil.rmtree(self.root)

    def new_name(self):
        self.count += 1
        return f"p{self.count}.png"

    def pick(self, among, choice):
        return sorted(among)[choice % len(among)]

    def put(self, photo):
        name = self.new_name()
        self.on_disk[name] = photo
        paint(self.folder / name, photo.colour, seed=photo.seed)
        if photo.sidecar:
            (self.folder / name).with_suffix(".txt").write_text(photo.sidecar)

    def take(self, choice):
        name = self.pick(set(self.on_disk) - {"anchor.png"}, choice)
        (self.folder / name).unlink()
        (self.folder / name).with_suffix(".txt").unlink(missing_ok=True)
        return self.on_disk.pop(name)

    def visible(self):
        return {name: pair for name, pair in self.indexed.items() if not pair[0].deleted}

    @rule(colour=colours, sidecar=st.none() | words, then_index=st.booleans())
    def add_a_file(self, colour, sidecar, then_index):
        self.put(Photo(colour, self.count, sidecar))
        if then_index:
            self.index()

    @precondition(lambda self: len(self.on_disk) > 1)
    @rule(choice=choices, sidecar=st.none() | words)
    def rename_a_file_and_change_its_sidecar(self, choice, sidecar):
        (photo := self.take(choice)).sidecar = sidecar
        self.put(photo)

    @precondition(lambda self: len(self.on_disk) > 1)
    @rule(choice=choices)
    def bin_a_file(self, choice):
        self.binned.append(self.take(choice))

    @precondition(lambda self: self.binned)
    @rule()
    def restore_a_file(self):
        self.put(self.binned.pop())

    @rule()
    def index(self):
        self.source = "source=" + self.collection.index(self.folder, force=True).name
        self.indexed = {name: (photo, photo.sidecar) for name, photo in self.on_disk.items()}

    @precondition(lambda self: self.visible())
    @rule(choice=choices, word=words, action=st.sampled_from(["label", "unlabel", "caption", "delete"]))
    def change_by_hand(self, choice, word, action):
        photo, _ = self.indexed[name := self.pick(self.visible(), choice)]
        if action == "caption":
            photo.caption = self.collection.update(name, captions=[word]).captions[0]
        elif action == "delete":
            self.collection.delete(name)
            photo.deleted = True
        else:
            self.collection.label([name], **{"add" if action == "label" else "remove": [word]})
            (photo.labels.add if action == "label" else photo.labels.discard)(word)

    @precondition(lambda self: len(self.on_disk) > 2)
    @rule(first=choices, second=choices)
    def swap_two_files(self, first, second):
        one = self.pick(set(self.on_disk) - {"anchor.png"}, first)
        other = self.pick(set(self.on_disk) - {"anchor.png", one}, second)
        for suffix in (".png", ".txt"):
            paths = [(self.folder / name).with_suffix(suffix) for name in (one, other)]
            contents = [path.read_bytes() if path.exists() else None for path in paths]
            for path, content in zip(paths, reversed(contents), strict=True):
                path.unlink(missing_ok=True)
                if content:
                    path.write_bytes(content)
        self.on_disk[one], self.on_disk[other] = self.on_disk[other], self.on_disk[one]

    @rule(index_between=st.booleans(), remove_old=st.booleans())
    def move_to_another_disk(self, index_between, remove_old):
        self.index()
        old, self.folder = self.folder, shutil.copytree(self.folder, self.root / self.new_name() / "photos")
        if index_between:
            self.collection.index(self.folder)
        shutil.rmtree(old)
        self.index()
        if remove_old and not self.binned:
            self.collection.remove(old)

    @rule(choice=choices)
    def revert(self, choice):
        photo, _ = self.indexed[name := self.pick(self.indexed, choice)]
        if photo.deleted:
            self.collection.revert(str(self.folder / name))
            photo.deleted = False
        elif photo.caption:
            self.collection.revert(name)
            photo.caption = None

    @precondition(lambda self: "fresh" not in self.saved)
    @rule()
    def train(self):
        report = self.collection.train("cca", name="fresh", settings={"ridge": 1, "components": 4})
        self.saved.add("fresh")
        self.history += ["fresh"] * report.activated

    @rule(choice=choices, action=st.sampled_from(["use", "use", "back", "remove"]))
    def change_models(self, choice, action):
        name, models = self.pick(self.saved, choice), self.collection.models
        if action == "back" and set(self.history) == {"zero-shot"}:
            with pytest.raises(ModelError, match="no earlier model"):
                models.use("previous")
        elif action == "back":
            models.use("previous")
            self.history = self.history[:-1] or ["zero-shot"]
        elif action == "use":
            models.use(name)
            self.history += [name] * (name != self.history[-1])
        elif name != "zero-shot":
            models.remove(name)
            self.saved.remove(name)
            self.history = [other for other in self.history if other != name] or ["zero-shot"]

    @rule(without_caches=st.booleans())
    def reopen(self, without_caches):
        if without_caches:
            shutil.rmtree(self.collection._engine.store.cache, ignore_errors=True)
        self.collection = Collection(self.collection.address)

    @invariant()
    def items_and_models_are_as_expected(self):
        found = {item.id: item for item in self.collection.browse(where=self.source, k=999)}
        assert set(found) == set(self.visible())
        for name, (photo, sidecar) in self.visible().items():
            photo.key = photo.key or found[name].key
            captions = [text] if (text := photo.caption or sidecar) else []
            assert (found[name].key, found[name].captions, set(found[name].labels)) == (
                photo.key,
                captions,
                photo.labels,
            )
        assert self.collection.models.active == self.history[-1]
        assert {manifest.name for manifest in self.collection.models.manifests()} == self.saved

    @invariant()
    def searches_find_what_they_should(self):
        search, visible, encoder = self.collection.search, self.visible(), ColourEncoder()
        assert len(search("red", k=999)) == BACKGROUND + len(visible)
        otters = {
            name for name, (photo, sidecar) in visible.items() if "otter" in {photo.caption or sidecar, *photo.labels}
        }
        assert {hit.id for hit in search("otter", mode="keyword", k=999)} == otters
        pipeline = self.collection._engine.models.load(self.history[-1]).pipeline
        for hit in search("green", mode="visual", where=self.source, k=999):
            photo, _ = visible[hit.id]
            image = encoder.encode_pixels([encoder.preprocess(picture(photo.colour, seed=photo.seed))])
            stored = image.astype(np.float16).astype(np.float32)
            expected = (
                pipeline.project("image", stored) @ pipeline.text_queries(encoder.encode_texts(["green"])).for_pixels.T
            )
            assert hit.score == pytest.approx(expected.item(), abs=1e-3)


def test_a_collection_agrees_with_a_simple_model_of_it(collection, new_address, tmp_path):
    collection.index(labelled_folder(tmp_path / "background", BACKGROUND))
    collection.train("itq", bits=16, name="codes", settings={"ridge": 1, "components": 4})
    collection.train("cca", name="space", settings={"ridge": 1, "components": 4})
    while collection.models.active != "zero-shot":
        collection.models.use("previous")
    Archive.template, Archive.new_address = collection, new_address
    examples = int(os.environ.get("CROSSLENS_FUZZ", "5"))
    chosen = settings(max_examples=examples, stateful_step_count=30, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Archive, settings=chosen)
