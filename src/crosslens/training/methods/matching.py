"""CM, SM and SCM: Rasiwasia et al., A New Approach to Cross-Modal Multimedia Retrieval, ACM Multimedia 2010.

    CM   correlation matching: each side is projected by CCA
    SM   semantic matching: each side becomes its class probabilities, by multi-class logistic regression
    SCM  SM on the projections of CM

All three rank by normalised correlation: the cosine of two rows, each less its own mean for SM and SCM.
The ridges are ours, and are chosen on validation data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.training.data.pairs import Pairs
from crosslens.training.loop import minimise
from crosslens.training.method import Method, Schedule
from crosslens.training.methods.cca import Cca
from crosslens.training.nn.layers import Standardise, unit

_ITERATIONS = 200


class CorrelationMatching(Cca):
    """Needs pairs. Unlike `cca`, it keeps as many components as there are classes in the paper's data."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Cca.Settings):
        """As `cca`'s."""

        components: int = 10

    choices: ClassVar = {"ridge": (1e-4, 1e-2, 1.0)}


class SemanticMatching(Method):
    """Needs labelled pairs. An item with several labels is shared among them."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`penalty` weighs the squares of the regression's weights."""

        epochs: int = 0
        penalty: float = 1e-2

    choices: ClassVar = {"penalty": (1e-4, 1e-3, 1e-2, 1e-1)}

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.inputs = nn.ModuleList(self.projections())
        sides = [
            project(side[:]).detach() for project, side in zip(self.inputs, (data.images, data.texts), strict=True)
        ]
        classifiers = [nn.Linear(side.shape[1], data.labels.shape[1], device=side.device) for side in sides]
        self.classifiers = nn.ModuleList(classifiers)
        targets = data.labels / data.labels.sum(dim=1, keepdim=True)

        def parts() -> Iterator[Tensor]:
            for classifier, side in zip(classifiers, sides, strict=True):
                penalty = settings.penalty * classifier.weight.square().sum() / 2
                yield functional.cross_entropy(classifier(side), targets) + penalty

        minimise(self, parts, _ITERATIONS)

    def projections(self) -> list[nn.Module]:
        """Return what comes before each side's regression."""
        return [Standardise(self.data.images), Standardise(self.data.texts)]

    def _centred_probabilities(self, side: int, x: Tensor) -> Tensor:
        probabilities = torch.softmax(self.classifiers[side](self.inputs[side](x)), dim=1)
        return unit(probabilities - probabilities.mean(dim=1, keepdim=True))

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return self._centred_probabilities(0, x)

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return self._centred_probabilities(1, x)


class SemanticCorrelationMatching(SemanticMatching):
    """Needs labelled pairs."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(SemanticMatching.Settings):
        """The ridge and the components are CM's."""

        ridge: float = 1e-2
        components: int = 10

    choices: ClassVar = {"penalty": (1e-4, 1e-2), "ridge": CorrelationMatching.choices["ridge"]}

    def projections(self) -> list[nn.Module]:
        """Return CM's."""
        cca = Cca(self.data, Cca.Settings(ridge=self.settings.ridge, components=self.settings.components))
        towers = (cca.image_tower, cca.text_tower)
        return [nn.Sequential(tower, side) for tower, side in zip(towers, cca.directions.sides, strict=True)]
