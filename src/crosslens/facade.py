"""What `Collection` and its parts share."""

import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, Protocol

from crosslens.store.sqlite import storage_errors

PathLike = str | os.PathLike[str]


class _InAFolder(Protocol):
    path: Path


def touches_disk[Self: _InAFolder, **Arguments, Result](
    method: Callable[Concatenate[Self, Arguments], Result],
) -> Callable[Concatenate[Self, Arguments], Result]:
    """Have a method turn a full, locked or damaged disk into a message for the user."""

    @wraps(method)
    def guarded(self: Self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with storage_errors(self.path):
            return method(self, *args, **kwargs)

    return guarded
