"""The rows of a benchmark: each method with the settings that apply to it, at each point of the sweeps."""

import inspect
import itertools
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from crosslens.errors import ModelError
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.training.methods import check_settings, method_spec
from crosslens.training.settings import Finetuning, setting_names


class Variant(NamedTuple):
    """A method, its settings, and those of them that are swept."""

    name: str
    settings: dict[str, Any]
    swept: dict[str, Any]

    @property
    def code(self) -> bytes:
        """The method's source, by which a saved run of it is known to be current."""
        if self.name not in ("auto", ZERO_SHOT):
            with suppress(OSError, TypeError):  # a class that was typed in has no file
                return Path(inspect.getfile(method_spec(self.name).method)).read_bytes()
        return b""

    @property
    def own_trials(self) -> int:
        """How many trainings its own choices of settings take. A method without epochs counts as one."""
        if self.name in ("auto", ZERO_SHOT) or not (method := method_spec(self.name).method).Settings().epochs:
            return 1
        return math.prod(len(values) for name, values in method.choices.items() if name not in self.settings)


def variants_of(
    methods: Sequence[str],
    settings: Mapping[str, Any],
    sweeps: Mapping[str, Sequence[Any]],
    defaults: Mapping[str, Any],
) -> list[Variant]:
    """Refuse a wrong method or setting before any work is done. A recipe's `defaults` need not apply to any method."""
    if both := settings.keys() & sweeps.keys():
        raise ModelError(f"The setting {min(both)!r} is both given and swept. Choose one.")
    if len(set(methods)) < len(methods) or any(len(set(values)) < len(values) for values in sweeps.values()):
        raise ModelError("A method or a swept value is named twice. Name each once.")
    given = {*settings, *sweeps}
    taken = {name: _settings_taken(name, {*given, *defaults}) for name in methods}
    if unused := given.difference(*taken.values()):
        raise ModelError(f"None of these methods has the setting {min(unused)!r}, or lets it be changed.")
    variants = []
    for name in methods:
        fixed = {key: value for key, value in {**defaults, **settings}.items() if key in taken[name]}
        swept = {key: values for key, values in sweeps.items() if key in taken[name]}
        points = [dict(zip(swept, values, strict=True)) for values in itertools.product(*swept.values())]
        variants += [Variant(name, fixed | point, point) for point in points]
    for name, own, _ in variants:
        if name != ZERO_SHOT:
            check_settings(name, Finetuning.split_from(own, name)[1])
    return variants


def _settings_taken(method: str, given: set[str]) -> set[str]:
    if method == "auto":
        return given
    if method == ZERO_SHOT:
        return set()
    return {*method_spec(method).own_settings(dict.fromkeys(given)), *given.intersection(setting_names(Finetuning))}
