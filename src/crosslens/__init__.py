"""Search images and their text in both directions."""

from typing import TYPE_CHECKING, Any

from crosslens.errors import CrosslensError, NeedsForceError

if TYPE_CHECKING:
    from crosslens.collection import Collection

__all__ = ["Collection", "CrosslensError", "NeedsForceError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `crosslens --help` loads no numerical library.
    if name == "Collection":
        from crosslens.collection import Collection

        return Collection
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
