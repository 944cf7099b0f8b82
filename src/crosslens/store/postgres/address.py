"""A libpq URL with two parameters of our own: `collection` and `files`."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from crosslens.errors import StoreError
from crosslens.files import cache_folder
from crosslens.locators import S3_SCHEME, in_s3
from crosslens.passwords import SECRET_PARAMETERS
from crosslens.records import content_hash

SCHEMES = ("postgresql://", "postgres://")
SCHEMA_PREFIX = "crosslens_"
_DEFAULT_COLLECTION = "default"
_COLLECTION = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,52}")  # with its prefix, as long as a schema's name may be
_HOST = r"(?:\[[^\]@]*\]|[^\[\]:,@/?]*)(?::\d*)?"
# As libpq reads it. A stray @ or / in a password does not match, so no part of one is taken for a host.
_URL = re.compile(
    rf"""(?isx) postgres(?:ql)?:// (?: (?P<user>[^:@/]*) (?::(?P<password>[^@/]*))? @ )?
    (?P<place> {_HOST} (?:,{_HOST})* (?:/[^?@]*)? ) (?: \? (?P<query> (?:\w+=[^&]*&?)* ) )?"""
)


@dataclass(frozen=True, repr=False)
class PostgresAddress:
    """`place` is the hosts and the database. All but `collection` and `files` stay percent-encoded."""

    user: str
    password: str
    place: str
    parameters: tuple[tuple[str, str], ...]
    collection: str
    files: str
    """The S3 prefix for a new collection's kept files, if they are not to be in the database."""

    @classmethod
    def parse(cls, url: str) -> PostgresAddress:
        """Read a URL. No message repeats any of it."""
        if not (match := _URL.fullmatch(url)):
            raise StoreError(
                "Write the address as postgresql://USER:PASSWORD@HOST:PORT/DATABASE?collection=NAME. "
                "In a password, write @ as %40, / as %2F and % as %25."
            )
        pairs = [pair.partition("=") for pair in (match["query"] or "").split("&") if pair]
        parameters = {name.lower(): value for name, _, value in pairs}
        if len(parameters) < len(pairs):
            raise StoreError("The address has a parameter twice. Give each once.")
        collection = unquote(parameters.pop("collection", _DEFAULT_COLLECTION))
        files = unquote(parameters.pop("files", "")).rstrip("/")
        if files and not in_s3(files):
            raise StoreError(f"Write the address's files parameter as files={S3_SCHEME}BUCKET/PREFIX.")
        address = cls(
            match["user"] or "", match["password"] or "", match["place"], tuple(parameters.items()), "", files
        )
        return address.for_collection(collection)

    def for_collection(self, name: str) -> PostgresAddress:
        """Return the address of a collection in the same database."""
        if not _COLLECTION.fullmatch(name.lower()):
            raise StoreError("Name a collection with up to 53 letters, digits, dots, hyphens and underscores.")
        return replace(self, collection=name.lower())

    @property
    def schema(self) -> str:
        """The schema that holds the collection's tables."""
        return SCHEMA_PREFIX + self.collection

    @property
    def folder(self) -> Path:
        """This machine's folder for the collection's caches."""
        where = ascii((self.place, [pair for pair in self.parameters if pair[0] not in SECRET_PARAMETERS]))
        return cache_folder().resolve() / "postgres" / f"{self.collection}-{content_hash(where.encode()).hex()[:12]}"

    @property
    def for_libpq(self) -> str:
        """The URL without our own parameters."""
        return self._url(self.password, dict(self.parameters))

    @property
    def url(self) -> str:
        """The whole URL, with its secrets."""
        return self._url(self.password, dict(self.parameters) | self._own_parameters())

    def __repr__(self) -> str:
        shown = {name: value for name, value in self.parameters if name not in SECRET_PARAMETERS}
        return self._url("", shown | self._own_parameters())

    def _own_parameters(self) -> dict[str, str]:
        own = {} if self.collection == _DEFAULT_COLLECTION else {"collection": self.collection}
        return own | {"files": quote(self.files, safe=":/")} if self.files else own

    def _url(self, password: str, parameters: dict[str, str]) -> str:
        account = f"{self.user}:{password}" if password else self.user
        query = "&".join(f"{name}={value}" for name, value in parameters.items())
        return f"{SCHEMES[0]}{account and f'{account}@'}{self.place}{query and f'?{query}'}"
