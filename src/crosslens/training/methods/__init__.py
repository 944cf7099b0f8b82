"""The methods by name. Adding one takes a file here and a line in `METHODS`."""

from dataclasses import dataclass, field
from typing import Any

from crosslens.errors import ModelError
from crosslens.training.method import Method, Schedule
from crosslens.training.methods.adapter import Adapter, Attentive
from crosslens.training.methods.amc import Amc
from crosslens.training.methods.blend import Blend
from crosslens.training.methods.cca import Cca, DeepCca
from crosslens.training.methods.dcmh import Dcmh
from crosslens.training.methods.dscmr import Dscmr
from crosslens.training.methods.facets import Facets
from crosslens.training.methods.itq import Itq
from crosslens.training.methods.label_codes import LabelCodes
from crosslens.training.methods.qdcmh import Qdcmh, Triplet
from crosslens.training.methods.rcca import Rcca
from crosslens.training.methods.relation import Relation
from crosslens.training.methods.residual import Residual
from crosslens.training.settings import parse_settings, setting_names


@dataclass(frozen=True)
class MethodSpec:
    """A method, what it can learn from, whether `auto` tries it, and the settings that make it a named variant."""

    method: type[Method]
    learns_from: tuple[str, ...]
    auto: bool = False
    fixed: dict[str, Any] = field(default_factory=dict)

    def own_settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return those of some settings that the method has."""
        own = set(setting_names(self.method.Settings)) - (set() if self.method.Settings().epochs else {"epochs"})
        return {name: value for name, value in given.items() if name in own}

    @property
    def hashes(self) -> bool:
        """Whether it makes binary codes."""
        return "bits" in setting_names(self.method.Settings)

    def check_source(self, name: str, source: str) -> None:
        """Refuse what the method cannot learn from."""
        if source not in self.learns_from:
            raise ModelError(f"{name} learns from {' or '.join(self.learns_from)}, not {source}. Change --from.")

    def settings(self, given: dict[str, Any]) -> Schedule:
        """Check the user's settings, which may be text from the command line."""
        settings = parse_settings(self.method.Settings, self.fixed | given)
        if settings.epochs and not self.method.Settings().epochs:
            raise ModelError("This method is solved outright, and has no epochs. Leave that setting out.")
        return settings


METHODS = {
    "blend": MethodSpec(Blend, ("labels",), auto=True),
    "dscmr": MethodSpec(Dscmr, ("labels",), auto=True),
    "dscmr1": MethodSpec(Dscmr, ("labels",), fixed={"label_weight": 0.0}),
    "dscmr2": MethodSpec(Dscmr, ("labels",), fixed={"common_weight": 0.0}),
    "dscmr3": MethodSpec(Dscmr, ("labels",), fixed={"invariance_weight": 0.0}),
    "dscmr4": MethodSpec(Dscmr, ("labels",), fixed={"common_weight": 0.0, "invariance_weight": 0.0}),
    "relation": MethodSpec(Relation, ("labels",), auto=True),
    "cca": MethodSpec(Cca, ("labels", "captions")),
    "dcca": MethodSpec(DeepCca, ("labels", "captions")),
    "label-codes": MethodSpec(LabelCodes, ("labels",), auto=True),
    "qdcmh": MethodSpec(Qdcmh, ("labels",), auto=True),
    "triplet": MethodSpec(Triplet, ("labels",)),
    "dcmh": MethodSpec(Dcmh, ("labels",), auto=True),
    "itq": MethodSpec(Itq, ("labels", "captions"), auto=True),
    "residual": MethodSpec(Residual, ("captions",), auto=True),
    "adapter": MethodSpec(Adapter, ("clicks",)),
    "facets": MethodSpec(Facets, ("clicks",), auto=True),
    "attentive": MethodSpec(Attentive, ("clicks",)),
    "amc": MethodSpec(Amc, ("clicks", "captions")),
    "amc-image": MethodSpec(Amc, ("clicks", "captions"), fixed={"pixels": "plain", "words": "off"}),
    "amc-image-attention": MethodSpec(Amc, ("clicks", "captions"), fixed={"words": "off"}),
    "amc-keywords": MethodSpec(Amc, ("clicks", "captions"), fixed={"pixels": "off", "words": "plain"}),
    "amc-keywords-attention": MethodSpec(Amc, ("clicks", "captions"), fixed={"pixels": "off"}),
    "late-fusion": MethodSpec(Amc, ("clicks", "captions"), fixed={"fusion": "late"}),
    "bilinear": MethodSpec(
        Amc, ("clicks", "captions"), fixed={"pixels": "plain", "words": "plain", "fusion": "bilinear"}
    ),
    "rcca": MethodSpec(Rcca, ("clicks",)),
}


def method_spec(name: str) -> MethodSpec:
    """Look a method up."""
    if name not in METHODS:
        raise ModelError(f"There is no method {name!r}. Choose from auto, {', '.join(METHODS)}.")
    return METHODS[name]


def check_settings(name: str, given: dict[str, Any]) -> None:
    """Refuse a wrong method or setting before any work is done. With `auto`, a setting goes to whichever has it."""
    if name != "auto":
        method_spec(name).settings(given)
        return
    for spec in METHODS.values():
        spec.settings(spec.own_settings(given))
    known = {setting for spec in METHODS.values() for setting in setting_names(spec.method.Settings)}
    if unknown := given.keys() - known:
        raise ModelError(f"No method has the setting {min(unknown)!r}. Name a method with --method to see its own.")


def wants_codes(name: str, given: dict[str, Any]) -> bool:
    """Say whether a method, or `auto`, with these settings makes binary codes."""
    return "bits" in given or (name in METHODS and METHODS[name].hashes)
