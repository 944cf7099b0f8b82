"""Checks the settings that a user gives, which may be text from the command line."""

from dataclasses import asdict, dataclass
from typing import Any

from crosslens.errors import ModelError

_SWITCHES = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}
_WORDS = {
    "pixels": ("attend", "plain", "off"),
    "words": ("attend", "plain", "off"),
    "fusion": ("attend", "late", "bilinear"),
}
_MAY_BE_ZERO = ("epochs", "finetune")
EVERY_BLOCK = 999


@dataclass(frozen=True, kw_only=True)
class Finetuning:
    """The settings of the encoder's training, which go with any method. `finetune` is the number of blocks."""

    finetune: int = 0
    finetune_text: bool = True
    encoder_rate: float = 1e-4
    encoder_epochs: int = 3
    encoder_batch: int = 32
    patch_share: float = 0.35
    """The share of a SigLIP image's patches that a step sees, which saves time and varies the image."""
    drift: float = 0.2
    """Weighs the squared distance of each vector from what it was."""

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> tuple["Finetuning", dict[str, Any]]:
        """Return these settings, and the rest."""
        defaults = asdict(cls())
        own = {
            name: EVERY_BLOCK if (name, value) == ("finetune", "all") else value
            for name, value in given.items()
            if name in defaults
        }
        return cls(**checked(own, defaults)), {name: value for name, value in given.items() if name not in own}


def checked(given: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults, with the given values in their place."""
    settings = defaults | {name: _checked(name, value, defaults) for name, value in given.items()}
    if (bits := settings.get("bits", 8)) % 8 or bits > 1024:
        raise ModelError(f"Codes cannot have {bits} bits. Choose a multiple of 8 up to 1,024.")
    return settings


def _checked(name: str, value: Any, defaults: dict[str, Any]) -> Any:
    if name not in defaults:
        raise ModelError(f"This method has no setting {name!r}. Choose from {', '.join(defaults)}.")
    kind = type(defaults[name])
    try:
        typed = _SWITCHES[str(value).lower()] if kind is bool else kind(value)
        least = 1 if kind is int and name not in _MAY_BE_ZERO else 0
        if typed in _WORDS[name] if kind is str else least <= typed < (1 if name in ("dropout", "momentum") else 1e9):
            return typed
    except (KeyError, ValueError, TypeError):
        pass
    raise ModelError(f"The setting {name} cannot be {value!r}. Give a value like its default, {defaults[name]!r}.")
