"""Checks the settings that a user gives, which may be text from the command line."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar, get_args

from crosslens.errors import ModelError

Settings = TypeVar("Settings")
EVERY_BLOCK = 999
_SWITCHES = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}
_MAY_BE_ZERO, _BELOW_ONE = ("epochs", "finetune"), ("dropout", "momentum")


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
    def split_from(cls, given: dict[str, Any], method: str) -> tuple["Finetuning", dict[str, Any]]:
        """Return these settings, and the rest. Methods that mean to keep free-text search hold the vectors closer."""
        own: dict[str, Any] = {"drift": 2.0} if method in ("auto", "blend", "residual") else {}
        own |= {name: value for name, value in given.items() if name in setting_names(cls)}
        if own.get("finetune") == "all":
            own["finetune"] = EVERY_BLOCK
        elif not str(own.get("finetune", 0)).isdecimal():
            raise ModelError(f"Cannot fine-tune {own['finetune']!r} blocks. Give a number, or all.")
        return parse_settings(cls, own), {name: value for name, value in given.items() if name not in own}


def setting_names(kind: Any) -> list[str]:
    """List the settings of a dataclass."""
    return [setting.name for setting in fields(kind)]


def parse_settings(kind: type[Settings], given: dict[str, Any]) -> Settings:
    """Fill a dataclass of settings with the given values, as its types."""
    known = {setting.name: setting for setting in fields(kind)}  # type: ignore[arg-type]
    if unknown := given.keys() - known.keys():
        raise ModelError(f"This method has no setting {min(unknown)!r}. Choose from {', '.join(known)}.")
    typed = {
        name: _typed(name, value, known[name].default, get_args(known[name].type)) for name, value in given.items()
    }
    if (bits := typed.get("bits", 8)) % 8 or bits > 1024:
        raise ModelError(f"Codes cannot have {bits} bits. Choose a multiple of 8 up to 1,024.")
    return kind(**typed)


def _typed(name: str, value: Any, default: Any, words: tuple[str, ...]) -> Any:
    kind = type(default)
    try:
        typed = _SWITCHES[str(value).lower()] if kind is bool else kind(value)
        least = 1 if kind is int and name not in _MAY_BE_ZERO else 0
        if typed in words if words else least <= typed < (1 if name in _BELOW_ONE else 1e9):
            return typed
    except (KeyError, ValueError, TypeError):
        pass
    remedy = f"Choose from {', '.join(words)}" if words else f"Give a value like its default, {default!r}"
    raise ModelError(f"The setting {name} cannot be {value!r}. {remedy}.")
