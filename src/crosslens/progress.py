"""How long jobs report progress without printing anything themselves."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], object]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Opens a stage, given its name and its number of steps, and yields a function that counts finished steps."""


def ignore_steps(steps: int) -> None:
    """Count nothing."""


@contextmanager
def silent(stage: str, total: int | None) -> Iterator[Advance]:
    """Report to nobody."""
    yield ignore_steps
