"""The errors a user can cause. Each message names the cause and the remedy."""

import importlib.util

UNALIGNED = (
    "These images and texts come from two encoders, and share no space until a model is trained. "
    "Run `crosslens train`, or `models use` a trained one; until then, `search --mode keyword` works."
)


class CrosslensError(Exception):
    """Something that the user can put right."""


class SourceError(CrosslensError):
    """A folder, table or annotation file cannot be read."""


class NeedsForceError(SourceError):
    """A command would lose much, so it did nothing. With `force` it goes ahead."""


class ImageError(CrosslensError):
    """A file cannot be decoded as an image."""


class EncoderError(CrosslensError):
    """The encoder cannot be fetched or run, or is not the collection's."""


class StoreError(CrosslensError):
    """The collection cannot be opened or written."""


class LockedError(StoreError):
    """Another process is doing work that only one may do at a time."""


class UnavailableError(StoreError):
    """The database cannot be reached, for now."""


class QueryError(CrosslensError):
    """A search cannot be run as asked."""


class ModelError(CrosslensError):
    """A model cannot be trained, found or used."""


class MissingExtraError(CrosslensError):
    """An optional part of crosslens is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(f"This needs the {extra} extra. In your crosslens checkout, run: pip install '.[{extra}]'")


class UnknownItemError(QueryError):
    """No present item has the given id."""


class BusyError(CrosslensError):
    """The same work is being done already."""


class UnknownFieldError(QueryError):
    """No item has the field. The message lists the ones that exist."""


_EXTRAS = {
    "train": ("torch", "onnxscript", "transformers"),
    "timm": ("timm", "torchvision"),
    "ray": ("ray", "pandas"),
    "postgres": ("psycopg", "setproctitle"),
}


def missing_extra(extra: str) -> MissingExtraError | None:
    """Return the error to raise or show if an extra is not installed, without importing it."""
    return None if all(map(importlib.util.find_spec, _EXTRAS[extra])) else MissingExtraError(extra)


def require_extra(extra: str) -> None:
    """Raise if an extra is not installed."""
    if error := missing_extra(extra):
        raise error
