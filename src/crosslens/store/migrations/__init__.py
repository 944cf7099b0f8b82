"""The stored format, as numbered steps. A released step is never edited: add another."""

from collections.abc import Callable

from crosslens.store.backend import Backend
from crosslens.store.migrations import format_1, format_2

STEPS: list[Callable[[Backend], None]] = [format_1.migrate, format_2.migrate]
"""Step n takes format version n to n + 1."""
