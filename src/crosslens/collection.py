"""The one object that the command line, the server and users' programs call."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import platformdirs
from numpy.typing import ArrayLike

from crosslens.encoders.choice import EncoderSlot, choose_spec
from crosslens.errors import QueryError, SourceError, StoreError
from crosslens.index.duplicates import duplicate_groups
from crosslens.ingest.indexer import Indexer, IndexReport
from crosslens.progress import Progress, silent
from crosslens.records import EncoderSpec, Hit, Item, Skipped, printable
from crosslens.search.query import Mode, Query, Target
from crosslens.search.searchers import Searchers
from crosslens.sources.vectors import holds_vectors
from crosslens.store.database import FILE_NAME, Database, storage_errors
from crosslens.store.filters import field_names
from crosslens.store.items import item_pages, read_items
from crosslens.store.sources import forget_source, read_sources, source_at
from crosslens.store.vectors import Vectors, stored_encoder

if TYPE_CHECKING:
    from crosslens.images.decode import ImageLike

PathLike = str | os.PathLike[str]
Method = TypeVar("Method", bound=Callable[..., Any])
NEAR_IDENTICAL = 0.96


def _touches_disk(method: Method) -> Method:
    @wraps(method)
    def guarded(self: "Collection", *args: Any, **kwargs: Any) -> Any:
        with storage_errors(self.path):
            return method(self, *args, **kwargs)

    return cast(Method, guarded)


@dataclass(frozen=True)
class Status:
    """What a collection holds. `missing` counts the items whose files have gone."""

    path: str
    items: int
    missing: int
    captions: int
    captions_pending: int
    encoder: EncoderSpec | None
    sources: list[dict[str, Any]]
    fields: list[str]
    skipped: list[Skipped]


class Collection:
    """A searchable set of images and their words, kept in a folder. Threads may share one."""

    def __init__(self, path: PathLike | None = None, *, progress: Progress = silent) -> None:
        """Open the folder `path`, else `$CROSSLENS_COLLECTION`, else the user's data folder. `index` creates it."""
        path = path or os.environ.get("CROSSLENS_COLLECTION") or platformdirs.user_data_dir("crosslens")
        self.path = Path(path).expanduser().resolve()
        self.progress = progress
        self._database: Database | None = None
        self._slot = EncoderSlot(progress)
        self._searchers: Searchers | None = None
        self._lock = threading.RLock()

    @_touches_disk
    def index(
        self, source: PathLike, *, encoder: PathLike | None = None, preset: str | None = None, **options: Any
    ) -> IndexReport:
        """Add or refresh a folder, table or annotation file.

        `encoder` and `preset` are fixed by a collection's first image. `options` are those of
        `crosslens.sources.options.SourceOptions`, and are remembered for the source's next run.
        """
        location = os.path.realpath(os.path.expanduser(source))
        if not os.path.exists(location) or not os.fspath(source):
            raise SourceError(f"There is no file or folder {source}. Check the path, and that it is mounted.")
        if not encoder and holds_vectors(location):
            raise SourceError(
                "Ready vectors do not say what made them, and equal width proves nothing. Pass --encoder NAME."
            )
        if options.get("images"):
            options["images"] = os.path.realpath(os.path.expanduser(options["images"]))
        database = self.database(create=True)
        with database.indexing():
            spec = choose_spec(stored_encoder(database), os.fspath(encoder or ""), preset)
            known = source_at(database, location)
            known.options = replace(known.options, **options)
            report = Indexer(database, spec, self._slot, self.progress, self._refresh).run(known)
            self._refresh()
            return report

    @_touches_disk
    def search(
        self,
        text: str | None = None,
        *,
        image: "ImageLike | None" = None,
        like: str | None = None,
        vector: ArrayLike | None = None,
        exclude: str | Sequence[str] = (),
        where: str | Sequence[str] = (),
        mode: Mode = "hybrid",
        target: Target = "images",
        k: int = 10,
        offset: int = 0,
        model: str | None = None,
        explain: bool = False,
        rescore: bool = False,
    ) -> list[Hit]:
        """Return the best `k` hits after the first `offset`, for words, an image, a vector, or several at once.

        `exclude` pushes matches for other words down. `where` holds filters such as `"year>=2020"`.
        """
        query = Query(
            text=text and text.strip(),
            image=image,
            vector=vector,
            exclude=_texts(exclude),
            where=_texts(where),
            mode=mode,
            target=target,
            k=k,
            offset=offset,
            like=like,
            explain=explain,
            rescore=rescore,
        )
        return self.searchers().get(model).search(query)

    @_touches_disk
    def status(self) -> Status:
        """Count the items, and list the sources and the files that were skipped."""
        if not self._exists():
            return Status(str(self.path), 0, 0, 0, 0, None, [], [], [])
        database = self.database()
        present = database.value("SELECT count(*) FROM items WHERE present")
        counts = dict(database.execute("SELECT source, count(*) FROM listings WHERE listed GROUP BY source"))
        sources = [
            {"name": source.name, "location": printable(source.location), "items": counts.get(source.key, 0)}
            | {"reachable": os.path.exists(source.location)}
            for source in read_sources(database)
        ]
        hidden = "SELECT count(*) FROM items CROSS JOIN captions ON item = items.key WHERE NOT present"
        missing = database.value("SELECT count(*) FROM items") - present
        return Status(
            path=str(self.path),
            items=present,
            missing=missing,
            captions=database.value("SELECT count(*) FROM captions") - (missing and database.value(hidden)),
            captions_pending=database.value("SELECT count(*) FROM captions WHERE NOT encoded"),
            encoder=stored_encoder(database),
            sources=sources,
            fields=field_names(database),
            skipped=[Skipped(*row) for row in database.execute("SELECT path, reason FROM skipped")],
        )

    @_touches_disk
    def remove(self, source: PathLike) -> int:
        """Forget a source, given by path or name, and return how many items went with it. No file is touched."""
        database = self.database()
        with database.indexing():
            sources, location = read_sources(database), os.path.realpath(os.path.expanduser(source))
            found = [known for known in sources if known.location == location]
            found += [known for known in sources if known.name == os.fspath(source)]
            if not found:
                names = ", ".join(known.name for known in sources) or "none"
                raise SourceError(f"{source} is not a source of this collection. Its sources: {names}.")
            spec = stored_encoder(database)
            with database.transaction():
                count = forget_source(database, Vectors(database, spec) if spec else None, found[0])
            self._refresh()
            return count

    def items(self) -> Iterator[Item]:
        """Yield every item, oldest first."""
        for page in item_pages(self.database()):
            yield from page

    @_touches_disk
    def duplicates(self, threshold: float = NEAR_IDENTICAL) -> list[list[Item]]:
        """Group the images whose cosine is at least `threshold`, largest group first."""
        if not 0.5 <= threshold <= 1:
            raise QueryError("The threshold must be between 0.5 and 1.")
        # Stored vectors have 16 bits, so an image's cosine with its own copy can fall just short of 1.
        groups = duplicate_groups(self.searchers().snapshot().images, min(threshold, 0.999))
        items = read_items(self.database(), (key for group in groups for key in group))
        return [[items[key] for key in group if key in items] for group in groups]

    @_touches_disk
    def export(self, target: PathLike) -> int:
        """Write the items and their vectors to a Parquet file, and return their number."""
        from crosslens.export import write_parquet

        path = Path(target).expanduser().resolve()
        if path.suffix.lower() != ".parquet":
            raise QueryError(f"Exports are Parquet files. End the name {path.name} with .parquet.")
        if any(source.location == str(path) for source in read_sources(self.database())):
            raise QueryError(f"{path} is a source of this collection. Export to another name.")
        return write_parquet(self.searchers().snapshot(), path)

    def database(self, *, create: bool = False) -> Database:
        """Return the store."""
        with self._lock:
            if not self._database:
                if not create and not self._exists():
                    raise StoreError(f"There is no collection in {self.path}. Run `crosslens index FOLDER` first.")
                self._database = Database(self.path)
            return self._database

    def searchers(self) -> Searchers:
        """Return the way in to snapshots, models and the encoder."""
        with self._lock:
            self._searchers = self._searchers or Searchers(self.database(), self._slot)
            return self._searchers

    def _exists(self) -> bool:
        return (self.path / FILE_NAME).exists()

    def _refresh(self) -> None:
        """Update the caches now, so that the next search need not."""
        if stored_encoder(self.database()):
            self.searchers().snapshot()


def _texts(given: str | Sequence[str]) -> list[str]:
    return [text.strip() for text in ([given] if isinstance(given, str) else given) if text.strip()]
