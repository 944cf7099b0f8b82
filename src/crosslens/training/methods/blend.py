"""Ours: the zero-shot vector with label evidence appended, so that labels sharpen search without replacing it.

    score(image, text) = cos(image, text) + α · e(image) · e(text)

e(x) is a kernel ridge estimate of x's labels less their mean, shortened to at most length one. It reads x's vector
and x's score for each label's name, which for an image comes from its regions. A query that
resembles no label has a short e, and is ranked as before. The text side learns from mean captions, single
captions and the labels' own names. With `prior`, both sides learn only what the names' zero-shot estimate misses,
which matters when a class has few examples. α is the best on validation data that leaves free-text search intact.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Method, Schedule
from crosslens.training.nn.kernel_ridge import KernelRidge
from crosslens.training.nn.label_estimator import NamedFeatures
from crosslens.training.nn.layers import unit
from crosslens.training.validator import Validator

_STRENGTHS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.6, 1.0)
_NOISE_FLOOR = 0.1  # evidence much shorter than this is mostly noise, and is not stretched to full length


class Evidence(nn.Module):
    """e(x) for one side."""

    base_rates: Tensor
    spread: Tensor

    def __init__(self, x: Tensor, labels: Tensor, names: Tensor, settings: Blend.Settings) -> None:
        super().__init__()
        self.features = NamedFeatures(x, names)
        self.register_buffer("base_rates", labels.mean(dim=0))
        self.register_buffer("spread", self.features.name_scores(x).std(dim=1).mean().clamp(min=1e-6))
        self._prior = settings.prior
        residuals = labels - self.base_rates - self._zero_shot_estimate(x)
        self.correction = KernelRidge(self.features(x), residuals, sharpness=settings.sharpness, ridge=settings.ridge)

    def _zero_shot_estimate(self, x: Tensor) -> Tensor:
        shares = (2 * self.features.name_scores(x) / self.spread).softmax(dim=1)
        return self._prior * (shares - 1 / len(self.base_rates))

    def forward(self, x: Tensor) -> Tensor:
        """Return e(x)."""
        scores: Tensor = self._zero_shot_estimate(x) + self.correction(self.features(x))
        return scores * (scores.square().sum(dim=1, keepdim=True) + _NOISE_FLOOR**2).rsqrt()


class Blend(Method):
    """Needs labels; captions help. Without a shared space to start from, the score is the evidence alone."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`strength` is α; left at 0, it is chosen."""

        epochs: int = 0
        sharpness: float = 1.5
        ridge: float = 1.5
        prior: float = 0.3
        strength: float = 0.0

    choices: ClassVar = {"prior": (0.0, 0.3), "ridge": (0.5, 1.5)}
    reads_regions = True
    strength: Tensor

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        dataset = data.dataset
        labels = data.labels
        self._aligned = dataset.aligned
        texts = [data.texts]
        text_labels = [labels]
        if len(data.captions) > len(data):
            texts.append(data.captions)
            text_labels.append(labels[torch.tensor(dataset.owners)])
        if dataset.label_texts is not None:
            texts.append(labels.new_tensor(dataset.label_texts))
            text_labels.append(torch.eye(labels.shape[1], device=labels.device))
        image_names, text_names = data.names
        self.image_evidence = Evidence(data.images[:], labels, image_names, settings)
        self.text_evidence = Evidence(torch.cat(texts), torch.cat(text_labels), text_names, settings)
        self.register_buffer("strength", torch.tensor(settings.strength or 1.0))

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return self._append(self.image_evidence.features.vectors(x), self.image_evidence(x))

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return self._append(x, self.text_evidence(x))

    def _append(self, x: Tensor, evidence: Tensor) -> Tensor:
        return torch.cat([unit(x), self.strength.sqrt() * evidence], dim=1) if self._aligned else evidence

    def refine(self, validator: Validator) -> None:
        """Raise α until free-text search has a regression, and keep the best."""
        if self.settings.strength or not self._aligned:
            return
        scores: dict[float, float] = {}
        for strength in _STRENGTHS:
            self.strength.fill_(strength)
            if scores and validator.regression(self.pipeline()):
                break
            scores[strength] = validator.score(self.pipeline())
        self.notes["strength"] = max(reversed(scores), key=scores.__getitem__)
        self.strength.fill_(self.notes["strength"])
