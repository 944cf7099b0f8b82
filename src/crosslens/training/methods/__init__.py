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
from crosslens.training.settings import checked, names_of


@dataclass(frozen=True)
class Recipe:
    """A method, what it can learn from, whether `auto` tries it, and the settings that make it a named variant."""

    method: type[Method]
    learns_from: str
    auto: bool = False
    fixed: dict[str, Any] = field(default_factory=dict)

    def takes(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return those of some settings that the method has."""
        return {name: value for name, value in given.items() if name in names_of(self.method.Settings)}

    @property
    def hashes(self) -> bool:
        """Whether it makes binary codes."""
        return "bits" in names_of(self.method.Settings)

    def check_source(self, name: str, source: str) -> None:
        """Refuse what the method cannot learn from."""
        if source not in self.learns_from:
            raise ModelError(
                f"{name} learns from {self.learns_from.replace(' ', ' or ')}, not {source}. Change --from."
            )

    def settings(self, given: dict[str, Any]) -> Schedule:
        """Check the user's settings, which may be text from the command line."""
        return checked(self.method.Settings, self.fixed | given)


METHODS = {
    "blend": Recipe(Blend, "labels", auto=True),
    "dscmr": Recipe(Dscmr, "labels", auto=True),
    "dscmr1": Recipe(Dscmr, "labels", fixed={"label_weight": 0.0}),
    "dscmr2": Recipe(Dscmr, "labels", fixed={"common_weight": 0.0}),
    "dscmr3": Recipe(Dscmr, "labels", fixed={"invariance_weight": 0.0}),
    "dscmr4": Recipe(Dscmr, "labels", fixed={"common_weight": 0.0, "invariance_weight": 0.0}),
    "relation": Recipe(Relation, "labels", auto=True),
    "cca": Recipe(Cca, "labels captions"),
    "dcca": Recipe(DeepCca, "labels captions"),
    "label-codes": Recipe(LabelCodes, "labels", auto=True),
    "qdcmh": Recipe(Qdcmh, "labels", auto=True),
    "triplet": Recipe(Triplet, "labels"),
    "dcmh": Recipe(Dcmh, "labels", auto=True),
    "itq": Recipe(Itq, "labels captions", auto=True),
    "residual": Recipe(Residual, "captions", auto=True),
    "adapter": Recipe(Adapter, "clicks"),
    "facets": Recipe(Facets, "clicks", auto=True),
    "attentive": Recipe(Attentive, "clicks"),
    "amc": Recipe(Amc, "clicks captions"),
    "amc-image": Recipe(Amc, "clicks captions", fixed={"pixels": "plain", "words": "off"}),
    "amc-image-attention": Recipe(Amc, "clicks captions", fixed={"words": "off"}),
    "amc-keywords": Recipe(Amc, "clicks captions", fixed={"pixels": "off", "words": "plain"}),
    "amc-keywords-attention": Recipe(Amc, "clicks captions", fixed={"pixels": "off"}),
    "late-fusion": Recipe(Amc, "clicks captions", fixed={"fusion": "late"}),
    "bilinear": Recipe(Amc, "clicks captions", fixed={"pixels": "plain", "words": "plain", "fusion": "bilinear"}),
    "rcca": Recipe(Rcca, "clicks"),
}


def recipe(name: str) -> Recipe:
    """Look a method up."""
    if name not in METHODS:
        raise ModelError(f"There is no method {name!r}. Choose from auto, {', '.join(METHODS)}.")
    return METHODS[name]


def check_settings(name: str, given: dict[str, Any]) -> None:
    """Refuse a wrong method or setting before any work is done. With `auto`, a setting goes to whichever has it."""
    if name != "auto":
        recipe(name).settings(given)
        return
    for entry in METHODS.values():
        entry.settings(entry.takes(given))
    if unknown := set(given).difference(*(entry.takes(given) for entry in METHODS.values())):
        raise ModelError(f"No method has the setting {min(unknown)!r}. Name a method with --method to see its own.")


def wants_codes(name: str, given: dict[str, Any]) -> bool:
    """Say whether a method, or `auto`, with these settings makes binary codes."""
    return "bits" in given or (name in METHODS and METHODS[name].hashes)
