"""The methods by name. A built-in one is a file here and a line in `METHODS`."""

from dataclasses import dataclass, field
from typing import Any

from crosslens.errors import ModelError
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.plug_ins import PlugIns
from crosslens.training.method import Method, Schedule
from crosslens.training.methods.adapter import Adapter, Attentive
from crosslens.training.methods.amc import Amc
from crosslens.training.methods.blend import Blend
from crosslens.training.methods.cca import Cca, DeepCca
from crosslens.training.methods.clip4cmr import Clip4Cmr
from crosslens.training.methods.dcmh import Dcmh
from crosslens.training.methods.dscmr import Dscmr
from crosslens.training.methods.dsph import Dsph
from crosslens.training.methods.dssm import Dssm
from crosslens.training.methods.facets import Facets
from crosslens.training.methods.itq import Itq
from crosslens.training.methods.label_codes import LabelCodes
from crosslens.training.methods.matching import CorrelationMatching, SemanticCorrelationMatching, SemanticMatching
from crosslens.training.methods.mrl import Mrl
from crosslens.training.methods.prdh import Prdh
from crosslens.training.methods.qdcmh import Qdcmh, Triplet
from crosslens.training.methods.rcca import Rcca
from crosslens.training.methods.relation import Relation
from crosslens.training.methods.residual import Residual
from crosslens.training.methods.scm_hashing import ScmHashing
from crosslens.training.methods.seph import Seph
from crosslens.training.methods.ucch import Ucch
from crosslens.training.settings import parse_settings, setting_names


@dataclass(frozen=True)
class MethodSpec:
    """A method, what it can learn from, whether `auto` tries it, and the settings that make it a named variant."""

    method: type[Method]
    learns_from: tuple[str, ...]
    auto: bool = False
    fixed: dict[str, Any] = field(default_factory=dict)

    def own_settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return those of some settings that can be changed in this method."""
        own = set(setting_names(self.method.Settings)) - self.fixed.keys()
        if not self.method.Settings().epochs:
            own -= set(setting_names(Schedule))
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
        if changed := [name for name, value in self.fixed.items() if getattr(settings, name) != value]:
            raise ModelError(f"This variant is defined by {changed[0]}={self.fixed[changed[0]]}. Name the full method.")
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
    "clip4cmr": MethodSpec(Clip4Cmr, ("labels",)),
    "mrl": MethodSpec(Mrl, ("labels",)),
    "cca": MethodSpec(Cca, ("labels", "captions")),
    "dcca": MethodSpec(DeepCca, ("labels", "captions")),
    "cm": MethodSpec(CorrelationMatching, ("labels", "captions")),
    "sm": MethodSpec(SemanticMatching, ("labels",)),
    "scm": MethodSpec(SemanticCorrelationMatching, ("labels",)),
    "label-codes": MethodSpec(LabelCodes, ("labels",), auto=True),
    "qdcmh": MethodSpec(Qdcmh, ("labels",), auto=True),
    "triplet": MethodSpec(Triplet, ("labels",), fixed={"second_hinge": False}),
    "dcmh": MethodSpec(Dcmh, ("labels",), auto=True),
    "prdh": MethodSpec(Prdh, ("labels",)),
    "dsph": MethodSpec(Dsph, ("labels",)),
    "seph": MethodSpec(Seph, ("labels",)),
    "scm-hashing": MethodSpec(ScmHashing, ("labels",)),
    "ucch": MethodSpec(Ucch, ("labels", "captions")),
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
    "dssm-image": MethodSpec(Dssm, ("clicks",), fixed={"reads": "image"}),
    "dssm-keywords": MethodSpec(Dssm, ("clicks",), fixed={"reads": "own_keywords"}),
    "rcca": MethodSpec(Rcca, ("clicks",)),
}


PLUG_INS = PlugIns(Method, "crosslens.methods", ModelError)


def method_spec(name: str) -> MethodSpec:
    """Look a method up."""
    if name in METHODS:
        return METHODS[name]
    if method := PLUG_INS.find(name):
        return MethodSpec(method, method.learns_from)
    names = ", ".join([*METHODS, *PLUG_INS.installed()])
    raise ModelError(f"There is no method {name!r}. Choose from auto, {names}, or write FILE.py:Class.")


def short_name(method: str) -> str:
    """Return a method's name without a plug-in's file or module."""
    return method.rpartition(":")[2]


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
    return "bits" in given or (name not in ("auto", ZERO_SHOT) and method_spec(name).hashes)
