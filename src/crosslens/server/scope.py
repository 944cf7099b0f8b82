"""The one source that a public server offers."""

from crosslens.collection import Collection
from crosslens.errors import SourceError
from crosslens.sources.places import may_exist, resolved


class PublicSource:
    """Holds on to one source, so that whatever is indexed beside it later stays private."""

    def __init__(self, collection: Collection, wanted: str | None) -> None:
        """`wanted` is a source's path or name. It may be left out if the collection has exactly one."""
        self._collection = collection
        sources = collection.sources()
        if wanted is None:
            if len(sources) != 1:
                names = ", ".join(source.name for source in sources) or "none"
                raise SourceError(
                    f"--public serves one source. Name it, as in `serve SOURCE --public`. The sources: {names}."
                )
            wanted = sources[0].location
        locations = {source.name: source.location for source in sources}
        self._location = resolved(wanted) if may_exist(wanted) else locations.get(wanted, resolved(wanted))
        self._key = 0

    def key(self) -> int:
        """Return the source's key, or 0, which no source has, until it has been indexed."""
        sources = self._collection.sources()
        if all(source.key != self._key for source in sources):
            self._key = next((source.key for source in sources if source.location == self._location), 0)
        return self._key
