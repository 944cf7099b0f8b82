"""Fitting, choosing and exporting models. This is the home of PyTorch, which the `train` extra brings."""

import importlib.util

from crosslens.errors import MissingExtraError

if not all(map(importlib.util.find_spec, ("torch", "onnxscript"))):
    raise MissingExtraError("train")
