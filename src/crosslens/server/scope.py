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
        self._location = resolved(wanted)
        if may_exist(wanted) and any(one.name == wanted and one.location != self._location for one in sources):
            raise SourceError(
                f"{wanted} is a source's name, and also another file or folder here. To publish the source, "
                f"start the server in another folder. To publish that file or folder, write ./{wanted}."
            )
        named = [source.key for source in sources if source.name == wanted and not may_exist(wanted)]
        self._key = named[0] if named else 0
        self.key()

    def key(self) -> int:
        """Return the source's key, or 0, which no source has, until it has been indexed."""
        sources = self._collection.sources()
        if all(source.key != self._key for source in sources):
            here = [source.key for source in sources if source.location == self._location]
            earlier = [source.key for source in sources if self._location in source.earlier_locations]
            self._key = next(iter(here + earlier), 0)
        return self._key
