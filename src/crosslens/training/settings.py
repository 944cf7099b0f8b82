"""Checks the settings that a user gives, which may be text from the command line."""

from dataclasses import Field as DataclassField
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from crosslens.errors import ModelError

EVERY_BLOCK = 999
_MAX_BITS = 1024
_FREE_TEXT_METHODS = ("auto", "blend", "residual")
_FREE_TEXT_DRIFT = 2.0

# Numbers are read as Python reads them, which takes NumPy's too.
_Count = Annotated[int, Field(ge=0, lt=1_000_000_000), BeforeValidator(int)]
_PositiveCount = Annotated[int, Field(ge=1, lt=1_000_000_000), BeforeValidator(int)]
_Amount = Annotated[float, Field(ge=0, lt=1e9), BeforeValidator(float)]
_Share = Annotated[float, Field(ge=0, lt=1), BeforeValidator(float)]
_Switch = Annotated[
    Literal["true", "yes", "1", "false", "no", "0"],
    BeforeValidator(lambda value: str(value).lower()),
    AfterValidator(lambda word: word in ("true", "yes", "1")),
]
_BY_TYPE: dict[Any, Any] = {bool: _Switch, int: _PositiveCount, float: _Amount}
_BY_NAME: dict[str, Any] = {
    "epochs": _Count,
    "negatives": _Count,
    "finetune": _Count,
    "dropout": _Share,
    "momentum": _Share,
}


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
    """Weighs the squared distance of each vector from the untuned encoder's."""

    @classmethod
    def split_from(cls, given: dict[str, Any], method: str) -> tuple[Finetuning, dict[str, Any]]:
        """Return these settings, and the rest. Methods that preserve free-text search penalise drift more."""
        own = {name: value for name, value in given.items() if name in setting_names(cls)}
        rest = {name: value for name, value in given.items() if name not in own}
        if method in _FREE_TEXT_METHODS:
            own.setdefault("drift", _FREE_TEXT_DRIFT)
        if own.get("finetune") == "all":
            own["finetune"] = EVERY_BLOCK
        elif not str(own.get("finetune", 0)).isdecimal():
            raise ModelError(f"Cannot fine-tune {own['finetune']!r} blocks. Give a number, or all.")
        return parse_settings(cls, own), rest


def setting_names(kind: Any) -> list[str]:
    """List the settings of a dataclass."""
    return [setting.name for setting in fields(kind)]


def parse_settings[Settings](kind: type[Settings], given: dict[str, Any]) -> Settings:
    """Fill the dataclass `kind` with the `given` values, converted to its types and checked against their limits."""
    known = {setting.name: setting for setting in fields(kind)}  # type: ignore[arg-type]
    if unknown := given.keys() - known.keys():
        raise ModelError(f"This method has no setting {min(unknown)!r}. Choose from {', '.join(known)}.")
    values = {name: _validated(known[name], value) for name, value in given.items()}
    bits = values.get("bits")
    if bits and (bits % 8 or bits > _MAX_BITS):
        raise ModelError(f"Codes cannot have {bits} bits. Choose a multiple of 8 up to {_MAX_BITS:,}.")
    return kind(**values)


def _validated(setting: DataclassField[Any], value: Any) -> Any:
    constrained = _BY_NAME.get(setting.name) or _BY_TYPE.get(setting.type, setting.type)
    try:
        return TypeAdapter(constrained).validate_python(value)
    except (ValidationError, TypeError, OverflowError) as error:  # pydantic passes on the last two from `int`
        choices = get_args(setting.type)
        remedy = (
            f"Choose from {', '.join(choices)}" if choices else f"Give a value like its default, {setting.default!r}"
        )
        raise ModelError(f"The setting {setting.name} cannot be {value!r}. {remedy}.") from error
