"""What a benchmark's figures mean. Every output has it."""

from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

_GALLERIES = {
    "split": "the test split",
    "rest": "the items outside the test split",
    "fused": "the items outside the test split, each with one code from its image and its text",
    "judged": "each query's judged items",
    "collection": "the whole collection",
}


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """`sizes` counts the first seed's items by split, and those of its gallery."""

    split: str
    sizes: dict[str, int]
    relevance: str
    gallery: str
    seeds: list[int]
    settings: dict[str, Any]
    """Those that were given."""
    features: str
    """The encoder, or the arrays that were read."""
    draws_splits: bool = False
    refit: bool = False
    label_noise: float = 0.0
    notes: list[str] = field(default_factory=list)
    version: str = field(default_factory=lambda: version("crosslens"))

    def lines(self) -> list[str]:
        """Return it in words."""
        sizes = ", ".join(f"{count:,} {name}" for name, count in self.sizes.items())
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        lines = [
            f"Split: {self.split} ({sizes}).",
            f"Gallery: {_GALLERIES[self.gallery]} ({self.gallery}). Relevance: {self.relevance}.",
            f"Features: {self.features}.",
            f"Seeds: {', '.join(map(str, self.seeds))}. Given settings: {settings or 'none'}.",
            f"Version: crosslens {self.version}.",
        ]
        if len(self.seeds) < 2:
            lines.append("With one seed, intervals allow for the queries alone.")
        if self.refit:
            lines.append("Each model was refitted to the training and validation items.")
        if self.label_noise:
            lines.append(f"{self.label_noise:.0%} of the training and validation items were given wrong labels.")
        return lines + self.notes
