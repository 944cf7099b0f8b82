"""The values of a click log."""

import hashlib
from typing import Any

from crosslens.sources.values import plain, readings, tidy_text

_TRUTH = {"1": 1, "0": 0, "true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0}
_MAX_COUNT = 2**31


def search_key(*parts: object) -> int:
    """Turn what identifies a search into a 64-bit key."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest(), signed=True)


def tidy_query(text: object) -> str:
    """Spell a query in one way, so that its clicks add up."""
    return tidy_text(text).lower()


def whole_number(cell: Any) -> int:
    """Read a count, a position or a yes or no. Raises `ValueError`."""
    text = str(plain(cell))
    if text.isdecimal() and len(text) < 10:
        return int(text)
    values = [_TRUTH.get(text.lower()), *readings(text).values()]
    # Of the two readings of 1.000, only the larger can be a count that was written with a separator.
    whole = [value for value in values if isinstance(value, int) and 0 <= value < _MAX_COUNT]
    if not whole:
        raise ValueError(f"{text[:40]!r} is not a count or a position")
    return max(whole)
