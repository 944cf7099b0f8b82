"""Texts as indexes hold them. PostgreSQL's take about 2,700 bytes for all of a row's columns."""

from crosslens.records import content_hash

_LONGEST = 2000  # bytes
_SURELY_SHORT = _LONGEST // 4  # characters


def index_key(text: str) -> str:
    """Return a text or, if it is very long, its start and its hash, which sort and compare as it does."""
    if len(text) <= _SURELY_SHORT or len(encoded := text.encode(errors="replace")) <= _LONGEST:
        return text
    digest = content_hash(encoded).hex()
    return encoded[: _LONGEST - len(digest)].decode(errors="ignore") + digest
