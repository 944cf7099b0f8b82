"""Search images and their text in both directions."""

import importlib
from typing import TYPE_CHECKING, Any

from crosslens.errors import CrosslensError, NeedsForceError

if TYPE_CHECKING:
    from crosslens.collection import Collection
    from crosslens.encoders.custom import CustomEncoder
    from crosslens.scoring import score, score_matrix

__all__ = ["Collection", "CrosslensError", "CustomEncoder", "NeedsForceError", "score", "score_matrix"]
_MODULES = {
    "Collection": "collection",
    "CustomEncoder": "encoders.custom",
    "score": "scoring",
    "score_matrix": "scoring",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `crosslens --help` loads no numerical library.
    if name in _MODULES:
        return getattr(importlib.import_module(f"crosslens.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
