"""Who may ask what, and how much of an item they see."""

import ipaddress
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from crosslens.errors import QueryError
from crosslens.records import Item
from crosslens.search.filters import STANDS_FOR, Condition
from crosslens.sources.table import column_name
from crosslens.store.item_terms import FIELD
from crosslens.store.postings import COLUMNS

MAX_BODY_BYTES = 48_000_000
MAX_K, MAX_OFFSET, MAX_TEXT = 500, 10_000, 2000
MAX_IN_FLIGHT = 256
LISTS = ("captions", "keywords", "labels")
_ORIGIN = re.compile(r"\*|https?://[^/\s?#*]+/?", re.IGNORECASE)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Say whether only this machine can reach an address."""
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A `public` server offers only search and previews, and only the `shown` parts of `source`'s items.

    Items that fail the filters in `where` seem not to exist, and the pages of `origins` may call it. Its `token` guards
    the metrics alone.
    """

    host: str = "127.0.0.1"
    token: str | None = None
    other_hosts: Sequence[str] = ()
    public: bool = False
    source: str | None = None
    shown: Sequence[str] = ()
    public_clicks: bool = False
    where: Sequence[str] = ()
    origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.exposed and not (self.token or self.public):
            raise QueryError("Serving other machines needs a token, or --public.")
        given = {"--show": self.shown, "--where": self.where, "--allow-origin": self.origins}
        for option, value in (given | {"--public-clicks": self.public_clicks}).items():
            if value and not self.public:
                raise QueryError(f"{option} goes with --public. Without that, the server offers everything.")
        for origin in self.origins:
            if not _ORIGIN.fullmatch(origin):
                raise QueryError(f"{origin!r} is not an origin. Write one like https://shop.example, with no path.")

    @cached_property
    def allowed_origins(self) -> list[str]:
        """The origins as browsers spell them."""
        return [
            re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", one.lower().rstrip("/")) for one in self.origins
        ]

    @property
    def exposed(self) -> bool:
        """Whether other machines are meant to reach the server, directly or through a proxy."""
        return not is_loopback(self.host) or bool(self.other_hosts)

    @cached_property
    def _names(self) -> set[str]:
        own = [self.host, socket.gethostname(), f"{socket.gethostname()}.local"] if self.exposed else []
        return {name.lower() for name in (*own, *self.other_hosts)}

    def accepts_host(self, host: str) -> bool:
        """Refuse other names, which another site could point at this server. An address cannot be repointed."""
        return is_loopback(host) or host in self._names or (self.exposed and _address(host) is not None)

    @cached_property
    def visible(self) -> set[str]:
        """The parts and fields that a public server shows."""
        return set(map(column_name, self.shown))

    @cached_property
    def columns(self) -> Sequence[str]:
        """The words that may be searched. Matching a hidden word would give it away."""
        if not self.public:
            return COLUMNS
        return sorted(name if name in (*LISTS, "id") else FIELD + name for name in self.visible)

    @property
    def takes_clicks(self) -> bool:
        """Whether clicks are logged."""
        return not self.public or self.public_clicks

    @cached_property
    def fields(self) -> list[str] | None:
        """What may be filtered, counted and sorted by, or None if everything may."""
        if not self.public:
            return None
        listed = [name for name in ("label", "keyword") if f"{name}s" in self.visible]
        return [*(name for name in self.visible if name not in LISTS), *listed]

    def check_filters(self, where: Sequence[str]) -> None:
        """Refuse filters on what is hidden."""
        if self.public:
            self.check_fields([Condition.parse(condition).name for condition in where])

    def check_fields(self, names: Sequence[str]) -> None:
        """Refuse the names of hidden fields."""
        for name in names:
            if self.fields is not None and name not in self.fields and STANDS_FOR.get(name) not in self.fields:
                raise QueryError(f"There is no field {name!r} here.")

    def show(self, item: Item) -> dict[str, Any]:
        """Return an item or hit for a response. An id can be a path, so the public get the key unless it is listed."""
        whole = vars(item)
        if not self.public:
            return whole
        shown: dict[str, Any] = whole | {name: [] for name in LISTS if name not in self.visible}
        shown |= {"path": None, "paths": [], "suggested_keywords": []}
        shown["id"] = item.id if "id" in self.visible else str(item.key)
        shown["group"] = item.group if "group" in self.visible else None
        for part in ("fields", "display"):
            shown[part] = {name: value for name, value in whole[part].items() if name in self.visible}
        if "explanation" in shown:
            shown["explanation"] = None
        return shown
