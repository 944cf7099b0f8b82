"""The one object that the command line, the server and users' programs call."""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack, cast

import numpy as np
import platformdirs
from numpy.typing import ArrayLike

from crosslens.encoders.choice import EncoderSlot, choose_spec
from crosslens.errors import QueryError, SourceError, StoreError, UnknownItemError
from crosslens.index.duplicates import duplicate_groups
from crosslens.ingest.cluster import Cluster
from crosslens.ingest.editing import Editor
from crosslens.ingest.indexer import Indexer, IndexReport
from crosslens.ingest.ray_session import connected
from crosslens.ingest.workers import Workers
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.models.saved import Models
from crosslens.models.tagging import Suggestions
from crosslens.progress import Progress, silent
from crosslens.records import Hit, Item
from crosslens.search.query import Mode, Query, Target
from crosslens.search.searchers import Searchers
from crosslens.search.suggestions import suggest_for_items, suggester
from crosslens.sources.places import may_exist, resolved
from crosslens.sources.vectors import holds_vectors
from crosslens.store.clicks import ClickReport, store_clicks
from crosslens.store.database import FILE_NAME, Database, storage_errors
from crosslens.store.items import find_key, item_pages, read_items
from crosslens.store.keywords import COLUMNS
from crosslens.store.sources import forget_source, read_sources, source_at
from crosslens.store.status import Status, read_status
from crosslens.store.vectors import Vectors, stored_encoder

if TYPE_CHECKING:
    from crosslens.evaluation.retrieval import Relevance
    from crosslens.media.decode import ImageLike
    from crosslens.training.trainer import TrainingReport

PathLike = str | os.PathLike[str]
Method = TypeVar("Method", bound=Callable[..., Any])
NEAR_IDENTICAL = 0.96


def _touches_disk(method: Method) -> Method:
    @wraps(method)
    def guarded(self: "Collection", *args: Any, **kwargs: Any) -> Any:
        with storage_errors(self.path):
            return method(self, *args, **kwargs)

    return cast(Method, guarded)


class Words(TypedDict, total=False):
    """The parts of an item that its owner can set."""

    captions: Sequence[str] | None
    keywords: Sequence[str] | None
    labels: Sequence[str] | None
    fields: Mapping[str, Any] | None


class Collection:
    """A searchable set of images and their words, kept in a folder. Threads may share one."""

    def __init__(self, path: PathLike | None = None, *, progress: Progress = silent) -> None:
        """Open the folder `path`, else `$CROSSLENS_COLLECTION`, else the user's data folder. `index` creates it."""
        path = path or os.environ.get("CROSSLENS_COLLECTION") or platformdirs.user_data_dir("crosslens")
        self.path = Path(path).expanduser().resolve()
        self.progress, self.thumbnails = progress, self.path / "cache" / "thumbnails"
        self._database: Database | None = None
        self._slot = EncoderSlot(self.path, progress)
        self._searchers: Searchers | None = None
        self._lock = threading.RLock()

    @_touches_disk
    def index(
        self,
        source: PathLike,
        *,
        encoder: PathLike | None = None,
        preset: str | None = None,
        device: str = "auto",
        ray: str | None = None,
        **options: Any,
    ) -> IndexReport:
        """Add or refresh a folder, table, annotation file, shard or `s3://` address.

        `encoder` and `preset` are fixed by a collection's first image. `ray` is a cluster's address, or `local`.
        `options` are those of `crosslens.sources.options.SourceOptions`, and are remembered for the source's next run.
        """
        location = resolved(source)
        if not may_exist(location) or not os.fspath(source):
            raise SourceError(f"There is no file or folder {source}. Check the path, and that it is mounted.")
        if location == str(self.path):
            raise SourceError(
                "A collection cannot be its own source. Give -c a folder of its own, which may be inside."
            )
        if not encoder and holds_vectors(location):
            raise SourceError(
                "Ready vectors do not say what made them, and equal width proves nothing. Pass --encoder NAME."
            )
        if options.get("images"):
            options["images"] = resolved(options["images"])
        database = self.database(create=True)
        with database.indexing(), connected(ray) if ray else nullcontext():
            spec = choose_spec(stored_encoder(database), os.fspath(encoder or ""), preset)
            known = source_at(database, location)
            known.options = replace(known.options, **options)
            load = partial(self._slot.load, spec)
            workers = Cluster(load, device, address=ray) if ray else Workers(load, device)
            # Searches leave the new images to these workers, which give them to a tuned encoder at the end.
            with (searchers := self.searchers()).reencoding():
                report = Indexer(database, spec, workers, self.progress, self._refresh).run(known)
                searchers.catch_up(self.models.manifest(self.models.active).tuning, workers, retry=True)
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
        columns: Sequence[str] = COLUMNS,
        source: int | None = None,
    ) -> list[Hit]:
        """Return the best `k` hits after the first `offset`, for words, an image, a vector, or several at once.

        `exclude` pushes matches for other words down. `where` holds filters such as `"year>=2020"`. `like`
        is an item's id, as the example. `columns` limits the words that are searched to some of `text`,
        `fields` and `names`, and `source` the items to those of the source with that key.
        """
        query = Query(
            text=text and text.strip(),
            image=image,
            vector=vector,
            exclude=_texts(exclude),
            where=_texts(where),
            source=source,
            mode=mode,
            target=target,
            k=k,
            offset=offset,
            like=like,
            explain=explain,
            rescore=rescore,
        )
        return self.searchers().get(model, columns).search(query)

    @_touches_disk
    def status(self) -> Status:
        """Count the items, and list the sources and the files that were skipped."""
        return (
            read_status(self.database(), self.searchers().models.active) if self._exists() else Status(str(self.path))
        )

    @_touches_disk
    def remove(self, source: PathLike) -> int:
        """Forget a source, given by path or name, and return how many items went with it. No file is touched."""
        database = self.database()
        with database.indexing():
            sources, location = read_sources(database), resolved(source)
            found = [known for known in sources if known.location == location]
            found += [known for known in sources if known.name == os.fspath(source)]
            if not found:
                names = ", ".join(known.name for known in sources) or "none"
                raise SourceError(f"{source} is not a source of this collection. Its sources: {names}.")
            vectors = Vectors(database, spec) if (spec := stored_encoder(database)) else None
            with database.transaction():
                count = forget_source(database, vectors, found[0])
            for cached in (self.thumbnails, self.path / "cache" / "shards"):
                shutil.rmtree(cached, ignore_errors=True)
            if vectors and not self.has_images():
                shutil.rmtree(self.path / "cache" / vectors.tag, ignore_errors=True)
            self._refresh()
            return count

    def has_images(self) -> bool:
        """Say whether anything has been indexed."""
        return self._exists() and stored_encoder(self.database()) is not None

    @_touches_disk
    def browse(
        self, *, where: str | Sequence[str] = (), k: int = 10, offset: int = 0, source: int | None = None
    ) -> list[Item]:
        """Return a page of the items that pass the filters, newest first."""
        if not self.has_images():
            return []
        allowed = self.searchers().get(ZERO_SHOT).allowed(_texts(where), source)
        keys = np.flatnonzero(allowed)[::-1][offset : offset + k].tolist()
        items = read_items(self.database(), keys)
        return [items[key] for key in keys if key in items]

    def items(self) -> Iterator[Item]:
        """Yield every item, oldest first."""
        for page in item_pages(self.database()):
            yield from page

    @_touches_disk
    def item(self, id: str) -> Item:
        """Return one item."""
        return self._item(find_key(self.database(), id))

    @_touches_disk
    def add(self, image: bytes, *, id: str | None = None, **words: Unpack[Words]) -> Item:
        """Copy an image's bytes into the collection, and index it."""
        return self._item(self._editor(create=True).add(image, id, **words))

    @_touches_disk
    def update(self, id: str, **words: Unpack[Words]) -> Item:
        """Replace an item's captions, keywords or labels, or set fields. Edits outlast indexing."""
        return self._item(self._editor().update(id, **words))

    @_touches_disk
    def delete(self, id: str) -> None:
        """Take an item out, so that indexing does not bring it back. A source's file is not touched."""
        key = find_key(self.database(), id)
        self._editor().delete(id)
        for preview in self.thumbnails.glob(f"*/{key}-*"):
            preview.unlink(missing_ok=True)

    @_touches_disk
    def label(self, ids: Sequence[str], *, add: Sequence[str] = (), remove: Sequence[str] = ()) -> None:
        """Add and remove labels. They outlast indexing."""
        self._editor().label([ids] if isinstance(ids, str) else ids, add, remove)

    @_touches_disk
    def tag(
        self,
        ids: Sequence[str] = (),
        *,
        image: "ImageLike | None" = None,
        vocabulary: Sequence[str] | None = None,
        k: int = 10,
    ) -> dict[str, Suggestions]:
        """Suggest keywords, with scores, for some items, for all of them, or for an outside image."""
        searcher = self.searchers().get(ZERO_SHOT)
        suggest = suggester(searcher, vocabulary, k)
        if image is None:
            return suggest_for_items(searcher, ids, suggest, self.progress)
        return {"image": suggest(np.array([-1]), searcher.encoder.image(image).vector[None])[0]}

    @_touches_disk
    def import_clicks(self, log: PathLike) -> ClickReport:
        """Store a click log. Importing one again, or a longer version of it, adds only what is new."""
        from crosslens.sources.clicks import read_clicks

        with self.progress("Importing clicks", None) as advance:
            return store_clicks(self.database(), read_clicks(Path(log).expanduser()), advance)

    @_touches_disk
    def train(
        self,
        method: str = "auto",
        *,
        clicks: PathLike | None = None,
        learn_from: str | None = None,
        bits: int | None = None,
        finetune: int | Literal["all"] | None = None,
        name: str | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> "TrainingReport":
        """Fit and save a model, and make it active if it wins on validation data. Needs the `train` extra."""
        from crosslens.training.trainer import train

        if clicks is not None:
            logging.getLogger(__name__).info("%s", self.import_clicks(clicks))
        source = learn_from or ("clicks" if clicks is not None else None)
        chosen = dict(settings or {}) | {
            name: value for name, value in (("bits", bits), ("finetune", finetune)) if value is not None
        }
        return train(self.searchers(), method, source, chosen, name=name, seed=seed, progress=self.progress)

    @_touches_disk
    def evaluate(
        self,
        model: str | None = None,
        *,
        split: str = "test",
        relevance: "Relevance | None" = None,
        gallery: str = "split",
        queries: PathLike | None = None,
        qrels: PathLike | None = None,
        judged_only: bool = False,
        mode: Mode | None = None,
        measures: Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """Measure a model, by default the active one, on a split or against judged queries."""
        from crosslens.evaluation.evaluate import on_judgements, on_split

        if qrels:
            texts = Path(queries) if queries else None
            return on_judgements(
                self.searchers(),
                model,
                queries=texts,
                qrels=Path(qrels),
                judged_only=judged_only,
                mode=mode,
                measures=measures,
            )
        if queries or judged_only or mode:
            raise QueryError("--queries, --judged-only and --mode go with judgements. Add --qrels FILE.")
        return on_split(self.searchers(), model, split=split, relevance=relevance, gallery=gallery, measures=measures)

    @property
    def models(self) -> Models:
        """The saved models: `manifests()`, `active`, `use(name)` and `remove(name)`."""
        return self.searchers().models

    @_touches_disk
    def duplicates(self, threshold: float = NEAR_IDENTICAL) -> list[list[Item]]:
        """Group the images whose cosine is at least `threshold`, largest group first."""
        if not 0.5 <= threshold <= 1:
            raise QueryError("The threshold must be between 0.5 and 1.")
        # Stored vectors have 16 bits, so an image's cosine with its own copy can fall just short of 1.
        groups = duplicate_groups(self.searchers().snapshot().images, min(threshold, 0.999), self.progress)
        items = read_items(self.database(), (key for group in groups for key in group))
        return [[items[key] for key in group if key in items] for group in groups]

    @_touches_disk
    def export(self, target: PathLike, *, model: str | None = None) -> int:
        """Write the items, their vectors and a model's vectors or codes to Parquet. Return their number."""
        from crosslens.export import write_parquet

        path = Path(target).expanduser().resolve()
        if path.suffix.lower() != ".parquet":
            raise QueryError(f"Exports are Parquet files. End the name {path.name} with .parquet.")
        if any(source.location == str(path) for source in read_sources(self.database())):
            raise QueryError(f"{path} is a source of this collection. Export to another name.")
        return write_parquet(self.searchers().snapshot(), self.searchers().get(model), path, self.progress)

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
            self._searchers = self._searchers or Searchers(self.database(), self._slot, self.progress)
            return self._searchers

    def _item(self, key: int) -> Item:
        if not (found := read_items(self.database(), [key])):
            raise UnknownItemError("The item has just been deleted.")
        return found[key]

    def _editor(self, *, create: bool = False) -> Editor:
        stored = stored_encoder(database := self.database(create=create))
        load = partial(self._slot.load, choose_spec(stored, None, None))
        return Editor(database, load, Vectors(database, stored or load().spec))

    def _exists(self) -> bool:
        return (self.path / FILE_NAME).exists()

    def _refresh(self) -> None:
        """Update the caches now, so that the next search need not."""
        if self.has_images():
            self.searchers().snapshot()
            self.searchers().prepare()


def _texts(given: str | Sequence[str]) -> list[str]:
    return [text.strip() for text in ([given] if isinstance(given, str) else given) if text.strip()]
