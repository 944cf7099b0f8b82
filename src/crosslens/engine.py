"""The working parts of an open collection, which `Collection` and the benchmark drive."""

import shutil
from functools import cached_property
from typing import TYPE_CHECKING

from crosslens.encoders.choice import EncoderSlot, weights_folder
from crosslens.errors import BusyError
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.models.saved import Manifest, ModelRegistry
from crosslens.progress import Progress
from crosslens.records import EncoderSpec, Tuning
from crosslens.store import open_store
from crosslens.store.address import Address

if TYPE_CHECKING:
    from crosslens.ingest.backlog import Backlog
    from crosslens.ingest.editing import Editor
    from crosslens.search.searchers import Searchers


class Engine:
    """Opening one creates or migrates the collection. The larger parts are imported when first used."""

    def __init__(self, address: Address, progress: Progress) -> None:
        self.progress = progress
        self.store = open_store(address)
        self.slot = EncoderSlot(self.store.files.on_disk, progress)
        self.models = ModelRegistry(self.store)

    @cached_property
    def searchers(self) -> Searchers:
        """Reads: snapshots, models and their caches."""
        from crosslens.search.searchers import Searchers

        return Searchers(self.store, self.slot, self.models)

    @cached_property
    def backlog(self) -> Backlog:
        """Encodes what a space lacks."""
        from crosslens.ingest.backlog import Backlog

        return Backlog(self.store, self.slot, self.progress)

    @cached_property
    def editor(self) -> Editor:
        """Makes the owner's changes."""
        from crosslens.ingest.editing import Editor

        return Editor(self.store, self.backlog)

    def refresh_caches(self, model: str | None = None) -> None:
        """Bring the caches of a model, by default the active one, up to date, so that no search has to."""
        from crosslens.index.snapshot import Snapshot

        if not (space := self.store.spaces.active()):
            return
        if (model or self.models.active) == ZERO_SHOT:
            Snapshot(self.store, space).prepare()
        else:
            self.searchers.prepare(model)

    def share_encoders(self) -> None:
        """Keep the encoders that this machine has exported, so that others need neither PyTorch nor the originals."""
        self.store.files.share("encoders")
        for weights in {name for manifest in self.models.manifests() for name in manifest.tuning if name}:
            self.store.files.share(weights_folder(weights))

    def fixed_encoder(self) -> EncoderSpec | None:
        """Return the collection's encoder, which it has once it has items."""
        space = self.store.spaces.active()
        return space.spec if space and self.store.items.last_key() else None

    def tidy_up(self) -> None:
        """After a long change, update the caches so that the next search need not, and delete what is dead."""
        from crosslens.ingest.upkeep import prune

        active, space = self.models.manifest(self.models.active), self.store.spaces.active()
        if space and active.fits(space.spec) and not self.store.spaces.tuned(space):  # it was emptied and filled again
            self._build_space_of(active)
        if not self.store.is_shared or any(self.store.cache.glob("space-*")):  # this machine may do nothing but index
            self.refresh_caches()
        self.share_encoders()
        prune(self.store)

    def encode_for(self, tuning: Tuning) -> int:
        """Have a tuned encoder encode all that it lacks. Return the number of images that could not be read."""
        return self.backlog.clear(self.backlog.tuned_space(self.searchers.space(), tuning))

    def fill_in_grid(self, tuning: Tuning) -> None:
        """Store every item's grid."""
        self.backlog.fill_in_grid(self.searchers.space(tuning))

    def use_model(self, name: str, expected: str | None = None) -> None:
        """Make a model active, having first readied it so that searches need not wait."""
        self.prepare_model(name)
        with self.store.transaction():
            if expected not in (None, self.models.active):
                raise BusyError(f"The active model is {self.models.active} by now, so nothing was changed.")
            self.models.activate(name)

    def prepare_model(self, name: str) -> None:
        """Build a model's space and caches."""
        manifest = self.models.manifest(self.models.resolve(name))
        if spec := self.fixed_encoder():
            manifest.check_fits(spec)
            self._build_space_of(manifest)
        with self.progress("Projecting the collection", None):
            self.refresh_caches(manifest.name)

    def _build_space_of(self, manifest: Manifest) -> None:
        if any(manifest.tuning):
            self.encode_for(manifest.tuning)
            self.store.spaces.activate(self.searchers.space(manifest.tuning))

    def remove_model(self, name: str) -> None:
        """Delete a model with its caches, and with its tuned encoder unless another model has that too."""
        from crosslens.index.fits import Fits
        from crosslens.ingest.upkeep import prune_spaces

        model = self.models.load(name)
        tuning = model.manifest.tuning
        with self.store.transaction():
            self.models.delete(name)
            if (comparison := self.store.comparisons.running()) and name in (comparison.first, comparison.second):
                self.store.comparisons.end()
            in_use = [other.tuning for other in self.models.manifests()]
            for space in self.store.spaces.all():
                if any(tuning) and space.tuning == tuning and tuning not in in_use:
                    self.store.spaces.retire(space)
        derived = {graph.cache_name for graph in model.pipeline.graphs.values() if isinstance(graph, OnnxGraph)}
        Fits(self.store).forget(lambda folders: not derived.isdisjoint(folders))
        for folder in self.store.cache.glob("*/*/graph-*"):
            if folder.name in derived:
                shutil.rmtree(folder, ignore_errors=True)
        if any(tuning):
            prune_spaces(self.store)
        for weights in set(filter(None, tuning)).difference(*in_use):
            self.store.files.delete(self.store.files.names(weights_folder(weights)))
            shutil.rmtree(self.store.folder / weights_folder(weights), ignore_errors=True)
