"""Fitting, choosing and exporting models. This is the home of PyTorch, which the `train` extra brings."""

from crosslens.errors import require_extra

require_extra("train")
