"""Finds a user's own classes: by `FILE.py:Class`, by an installed package's entry point, or as they were passed in."""

import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from crosslens.errors import CrosslensError
from crosslens.records import content_hash

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


class PlugIns[Base]:
    """The subclasses of `base`. `group` is that of their entry points, and `error` is what a mistake raises."""

    def __init__(self, base: type[Base], group: str, error: type[CrosslensError]) -> None:
        self._base, self._group, self._error = base, group, error
        self._known: dict[str, type[Base]] = {}

    def name_of(self, given: str | type[Base]) -> str:
        """Return a name that `find` takes in this process."""
        if isinstance(given, str):
            return given
        name = f"{getattr(given, '__module__', '')}:{getattr(given, '__name__', given)}"
        self._known[name] = self._checked(name, given)
        return name

    def installed(self) -> list[str]:
        """Return the entry points' names."""
        return sorted(self._entry_points().names)

    def find(self, name: str) -> type[Base] | None:
        """Return the class that has a name, importing it if need be."""
        if name in self._known:
            return self._known[name]
        if names_a_file(name):
            path, _, class_name = name.rpartition(":")
            return self._checked(name, getattr(self._module_at(Path(path).expanduser()), class_name, None))
        return next((self._checked(name, point.load()) for point in self._entry_points().select(name=name)), None)

    def _entry_points(self) -> EntryPoints:
        from importlib.metadata import entry_points  # which a search should not wait for

        return entry_points(group=self._group)

    def _checked(self, name: str, found: object) -> type[Base]:
        if not (isinstance(found, type) and issubclass(found, self._base)):
            raise self._error(f"{name} is no subclass of {self._base.__name__}. Check the name, and its base class.")
        return found

    def _module_at(self, path: Path) -> ModuleType:
        """An error in the file itself is passed on, with its traceback."""
        if not path.is_file():
            raise self._error(f"There is no file {path}. Check the path.")
        name = f"{path.stem}_{content_hash(os.fsencode(path.resolve()) + path.read_bytes()).hex()[:12]}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)  # where dataclasses look for it
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def names_a_file(name: str) -> bool:
    """Say whether a name has the form `FILE.py:Class`."""
    return name.rpartition(":")[0].endswith(".py")
