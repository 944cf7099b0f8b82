"""Finished runs on disk, so that a benchmark which was stopped carries on."""

import json
import shutil
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.evaluation.metrics import Scores
from crosslens.files import cached_arrays
from crosslens.records import content_hash
from crosslens.research.results import Run


class SavedRuns:
    """`identity` is all that the runs have in common and depend on."""

    def __init__(self, workspace: Path, identity: object) -> None:
        self._folder = workspace / "runs" / _name(identity)

    def get(self, identity: object, compute: Callable[[], Run]) -> Run:
        """Return a run, which is computed and saved unless that was done."""
        return _loaded(cached_arrays(_name(identity), lambda: _arrays_of(compute()), self._folder))

    def forget(self) -> None:
        """Delete them, since code may have changed by the next benchmark."""
        shutil.rmtree(self._folder, ignore_errors=True)


def _name(identity: object) -> str:
    return content_hash(ascii(identity).encode()).hex()


def _arrays_of(run: Run) -> dict[str, Any]:
    """Return a run as JSON, in which each array is replaced by its name among the others."""
    arrays: dict[str, Any] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := str(len(arrays))] = value
            return {"array": name}
        if isinstance(value, np.generic):
            return value.item()
        return vars(value) if is_dataclass(value) else str(value)

    text = json.dumps(run, default=plain)
    return arrays | {"run": np.array(text)}


def _loaded(arrays: dict[str, Any]) -> Run:
    parts = json.loads(str(arrays["run"]), object_hook=lambda one: arrays[one["array"]] if [*one] == ["array"] else one)
    return Run(**parts | {"scores": {direction: Scores(**own) for direction, own in parts["scores"].items()}})
