"""`Collection.models`."""

from crosslens.engine import Engine
from crosslens.errors import ModelError
from crosslens.facade import touches_disk
from crosslens.models.saved import Manifest
from crosslens.store.comparisons import LiveComparison


class Models:
    """A collection's saved models."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.path = engine, engine.store.folder

    @property
    @touches_disk
    def active(self) -> str:
        """The name of the model that searches use."""
        return self._engine.models.active

    @property
    @touches_disk
    def previous(self) -> str | None:
        """The name of the model that `use("previous")` goes back to, or None if there is none."""
        return self._engine.models.previous

    @touches_disk
    def manifests(self) -> list[Manifest]:
        """List the models, oldest first."""
        return self._engine.models.manifests()

    @touches_disk
    def manifest(self, name: str) -> Manifest:
        """Return one model's settings and, as `results`, the verdict of its training."""
        return self._engine.models.manifest(self._engine.models.resolve(name))

    @touches_disk
    def use(self, name: str, *, expected: str | None = None) -> None:
        """Make a model active, and end any comparison. `previous` steps back, as often as there were switches.

        With `expected`, it is refused unless that model is the active one.
        """
        self._engine.use_model(name, expected)
        self._engine.store.comparisons.end()

    @touches_disk
    def remove(self, name: str) -> None:
        """Delete a model. If it was active, the one before it takes over."""
        self._engine.remove_model(name)

    @property
    @touches_disk
    def comparison(self) -> LiveComparison | None:
        """The live comparison that is running, with the models' names as `first` and `second`."""
        return self._engine.store.comparisons.running()

    @touches_disk
    def compare(self, first: str, second: str) -> None:
        """Have the servers interleave two models' hits, until `stop` or `use`. `Collection.report` has the score."""
        names = [self._engine.models.resolve(name) for name in (first, second)]
        if names[0] == names[1]:
            raise ModelError(f"Both models are {names[0]}. Name two that differ; `crosslens models` lists them.")
        for name in names:
            self._engine.prepare_model(name)
        self._engine.store.comparisons.start(*names)

    @touches_disk
    def stop(self) -> None:
        """End the live comparison."""
        if not self.comparison:
            raise ModelError("No models are being compared.")
        self._engine.store.comparisons.end()
