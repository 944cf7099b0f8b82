"""Fitting, choosing and exporting models. This is the home of PyTorch, which the `train` extra brings."""

from crosslens.errors import missing_train_extra

if _missing := missing_train_extra():
    raise _missing
