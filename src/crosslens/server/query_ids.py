"""A query id holds its page of results, signed. So any process takes its events, and nobody can make one up."""

import base64
import hmac
import struct
from dataclasses import dataclass

import numpy as np

from crosslens.records import LoggedSearch

PREFIX = "q1."
_HEAD = struct.Struct("<qIiIIH")  # key, time, matches or −1, offset, comparison, and the number of hits
_KEY = np.dtype("<u4")
_SIGNATURE_BYTES = 16


@dataclass(frozen=True)
class Signer:
    """`secret` is the collection's."""

    secret: bytes

    def digest(self, purpose: str, content: bytes) -> bytes:
        """Return a hash that only the collection's servers can compute."""
        return hmac.digest(self.secret, f"{purpose}\n".encode() + content, "sha256")[:_SIGNATURE_BYTES]

    def dumps(self, page: LoggedSearch, source: int | None) -> str:
        """Return a page's id, which holds for the servers of one `source`."""
        matches = -1 if page.matches is None else page.matches
        content = _HEAD.pack(page.key, page.time, matches, page.offset, page.comparison, len(page.shown))
        content += np.array(page.shown, _KEY).tobytes() + bytes(page.teams) + page.query.encode()
        return self._signed(content, source)

    def _signed(self, content: bytes, source: int | None) -> str:
        return PREFIX + base64.urlsafe_b64encode(self.digest(f"query {source}", content) + content).decode().rstrip("=")

    def loads(self, query_id: str, source: int | None) -> LoggedSearch | None:
        """Return the page of an id, or None if `dumps` did not make it."""
        try:
            content = base64.urlsafe_b64decode(query_id.removeprefix(PREFIX) + "==")[_SIGNATURE_BYTES:]
        except ValueError:
            return None
        if not hmac.compare_digest(query_id, self._signed(content, source)):
            return None
        key, time, matches, offset, comparison, count = _HEAD.unpack_from(content)
        matches = None if matches < 0 else matches
        shown = tuple(np.frombuffer(content, _KEY, count, _HEAD.size).tolist())
        rest, team_count = content[_HEAD.size + count * _KEY.itemsize :], count if comparison else 0
        return LoggedSearch(
            key, rest[team_count:].decode(), time, matches, offset, shown, tuple(rest[:team_count]), comparison
        )
