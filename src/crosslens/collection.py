"""The one object that the command line, the server and users' programs call.

Each method imports what only it needs, so that a command starts quickly.
"""

from __future__ import annotations  # so that `inspect.signature` needs none of those imports

import dataclasses
import functools
import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import platformdirs

from crosslens.engine import Engine
from crosslens.errors import CrosslensError, QueryError, SourceError, StoreError, UnknownItemError
from crosslens.facade import PathLike, touches_disk
from crosslens.locators import in_s3
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.progress import Progress, silent
from crosslens.records import Candidate, Completion, EncoderSpec, Item, Mark, Results
from crosslens.saved_models import Models
from crosslens.status import SourceInfo, Status, location_of, read_status
from crosslens.store import absence, store_exists
from crosslens.store.address import Address, address_of, folder_of
from crosslens.store.postings import COLUMNS
from crosslens.store.sqlite import storage_errors

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from crosslens.evaluation.retrieval import Relevance
    from crosslens.events import Events
    from crosslens.ingest.clicks import ClickReport
    from crosslens.ingest.item_parts import ItemParts
    from crosslens.ingest.reencoding import ReencodeReport
    from crosslens.ingest.tally import IndexReport
    from crosslens.job_log import JobLog
    from crosslens.media.decode import ImageLike
    from crosslens.models.tagging import Suggestions
    from crosslens.outputs import OutputReport, Outputs
    from crosslens.report import SearchReport
    from crosslens.search.audience import Audience
    from crosslens.search.query import Mode, Target
    from crosslens.search.searcher import Searcher
    from crosslens.training.method import Method
    from crosslens.training.report import TrainingReport

log = logging.getLogger(__name__)


class Collection:
    """A searchable set of images and their words, kept in a folder or in PostgreSQL. Threads may share one."""

    def __init__(self, path: PathLike | Address | None = None, *, progress: Progress = silent) -> None:
        """Open `path`, else `$CROSSLENS_COLLECTION`, else the user's data folder. `index` creates it.

        It is a folder, or `postgresql://USER@HOST/DATABASE?collection=NAME`.
        """
        path = path or os.environ.get("CROSSLENS_COLLECTION") or platformdirs.user_data_dir("crosslens")
        self.address = address_of(path)
        """Opens this collection again. As text it has no password."""
        self.path = folder_of(self.address)
        """Its folder. For one in PostgreSQL, that holds only this machine's caches."""
        self.progress = progress
        self._opened: Engine | None = None
        self._lock = threading.Lock()

    @property
    def _engine(self) -> Engine:
        if not self._exists():
            raise StoreError(f"{absence(self.address)} Run `crosslens index FOLDER` first.")
        return self._open()

    def _exists(self) -> bool:
        return bool(self._opened) or store_exists(self.address)

    def _open(self) -> Engine:
        with self._lock:
            self._opened = self._opened or Engine(self.address, self.progress)
            return self._opened

    @touches_disk
    def create(self) -> None:
        """Make an empty collection, unless there is one."""
        if self.is_shared and not self._exists():  # its name may be mistyped
            log.warning("%s Making an empty one.", absence(self.address))
        self._open()

    @touches_disk
    def index(
        self,
        /,
        source: PathLike,
        *,
        name: str | None = None,
        partial: bool = False,
        force: bool = False,
        allow_private: bool = False,
        recheck_images: bool = False,
        encoder: PathLike | None = None,
        preset: str | None = None,
        device: str = "auto",
        ray: str | None = None,
        **options: Any,
    ) -> IndexReport:
        """Add or refresh a folder, table, annotation file, shard or `s3://` address.

        `name` says which source this is the next version of, or names a new one. With `partial`, a table's rows
        update items by id, and nothing is removed. `force` accepts a table that is cut off, or the removal of over a
        third of a source. `encoder` and `preset` are fixed by a collection's first item. `ray` is a cluster's address,
        or `local`. `options` are those of `crosslens.records.SourceOptions`, and are remembered for the next run.

        Image URLs are downloaded, from private addresses only with `allow_private`. `recheck_images` asks about all
        the earlier downloads, and not just those that are due.
        """
        _, run = self._indexing(
            source,
            name=name,
            partial=partial,
            allow_private=allow_private,
            recheck_images=recheck_images,
            encoder=encoder,
            preset=preset,
            device=device,
            ray=ray,
            **options,
        )
        return run(force=force)

    @touches_disk
    def watch(
        self, /, source: PathLike, *, stop: threading.Event | None = None, force: bool = False, **options: Any
    ) -> Iterator[IndexReport | CrosslensError]:
        """Index a folder or a table, and then each change to it, until `stop` is set. The options are `index`'s.

        It yields each run's report or, if the run was refused, the error. `force` holds for the first run only.
        """
        from crosslens import maintenance

        if in_s3(os.fspath(source)) or options.get("partial"):
            raise SourceError("Only a local folder or table can be watched, and no bucket or table of changes.")
        location, run = self._indexing(source, **options)
        return maintenance.watch(self._engine, location, run, stop or threading.Event(), force=force)

    def _indexing(
        self,
        /,
        source: PathLike,
        *,
        name: str | None = None,
        partial: bool = False,
        allow_private: bool = False,
        recheck_images: bool = False,
        **options: Any,
    ) -> tuple[str, Callable[..., IndexReport]]:
        """Check a request, and return the source's location with what carries the request out."""
        from crosslens import maintenance
        from crosslens.ingest.downloading import Downloading

        request = maintenance.EncoderRequest.taken_from(options)
        location = maintenance.checked_location(self.path, os.fspath(source), request, options)
        engine = self._engine if partial else self._open()
        downloading = Downloading(allow_private=allow_private, recheck_all=recheck_images)
        return location, functools.partial(
            maintenance.index, engine, location, request, options, name=name, partial=partial, downloading=downloading
        )

    @touches_disk
    def reencode(
        self,
        *,
        encoder: PathLike | None = None,
        preset: str | None = None,
        force: bool = False,
        device: str = "auto",
        ray: str | None = None,
    ) -> ReencodeReport:
        """Move the collection to another `encoder` or `preset`, while searches go on. With neither, finish such a move.

        `force` switches even if some images cannot be read. `device` and `ray` are as for `index`.
        """
        from crosslens import maintenance

        request = maintenance.EncoderRequest(encoder=os.fspath(encoder or ""), preset=preset, device=device, ray=ray)
        return maintenance.reencode(self._engine, request, force=force)

    @touches_disk
    def copy(self, target: PathLike | Address) -> Collection:
        """Copy the whole collection, as of one moment, to a new or empty folder or to PostgreSQL. Return the copy."""
        from crosslens import maintenance

        copy = Collection(address_of(target), progress=self.progress)
        maintenance.copy(self._engine, copy.address)
        return copy

    @touches_disk
    def search(
        self,
        text: str | None = None,
        *,
        image: ImageLike | Sequence[ImageLike] | None = None,
        like: str | Sequence[str] | None = None,
        box: Sequence[float] | None = None,
        vector: ArrayLike | None = None,
        exclude: str | Sequence[str] = (),
        where: str | Sequence[str] = (),
        mode: Mode = "hybrid",
        target: Target = "images",
        literal: bool = False,
        matches: bool = False,
        matches_first: bool = False,
        group: bool = True,
        facets: str | Sequence[str] = (),
        sort: str | None = None,
        k: int = 10,
        offset: int = 0,
        cursor: str | None = None,
        model: str | None = None,
        explain: bool = False,
        rescore: bool = False,
        columns: Sequence[str] = COLUMNS,
        fields: Sequence[str] | None = None,
        source: int | None = None,
        within: str | Sequence[str] = (),
        rival: str | None = None,
        seed: int = 0,
    ) -> Results:
        """Return `k` hits for words, example images, a vector, or several at once. With none of those, browse.

        `like` takes items' ids as examples, and `box` is a part of the one example: x0, y0, x1, y1 in fractions.
        `exclude` pushes matches for other words down. `where` holds filters such as `"year>=2020"`, and unless the
        text is `literal`, its prices, dates, negations and names are read as filters, and its slips are corrected.

        `matches` leaves the weak hits out. So does `sort`, which is a field, or `"FIELD:desc"`. `facets` are fields
        whose values are counted over the matches. With `group`, a group of items gives one hit. A page starts after
        `offset` hits, or at a `cursor`, which is the last page's `next` and holds while the collection changes.
        `matches_first` puts the weak hits after all the matches, even sorted ones.

        For serving others: `columns` limits the words that are searched to some of `captions`, `keywords`, `labels`,
        `id` and `.FIELD`, or to the groups `text`, `fields` and `names`; `fields` limits the filters that are read from
        the text; `source` limits the items to those of the source with that key, as it alone describes them; and
        `within` holds filters outside which no item seems to exist. `rival` is a second model, whose hits are
        interleaved as `seed` decides.
        """
        from crosslens.search.query import Query

        query = Query(
            text=text and text.strip(),
            images=_one_or_more(image),
            likes=[os.fspath(one) for one in _one_or_more(like)],
            box=None if box is None else tuple(box),
            vector=vector,
            exclude=_texts(exclude),
            where=_texts(where),
            source=source,
            fields=fields,
            mode=mode,
            target=target,
            literal=literal,
            matches=matches,
            matches_first=matches_first,
            group=group,
            facets=_texts(facets),
            sort=sort,
            k=k,
            offset=offset,
            cursor=cursor,
            explain=explain,
            rescore=rescore,
        )
        if query.box and query.likes:  # a stored vector is of the whole picture
            key = self._engine.store.items.find(query.likes[0])
            query = dataclasses.replace(
                query, images=[self.thumbnail(key, "large", source=source)], likes=(), leave_out=query.likes
            )
        searchers, audience = self._engine.searchers, _audience(columns, fields, source, within)

        def search(searcher: Searcher) -> Results:
            return searcher.search(query, searchers.get(rival, audience) if rival else None, seed)

        results = searchers.run(search, model, audience)
        if not results and source is None and not within:  # hints draw on the whole collection
            results.hints += self.filter_hints(where)
        return results

    @touches_disk
    def complete(
        self,
        text: str,
        *,
        k: int = 8,
        columns: Sequence[str] = COLUMNS,
        fields: Sequence[str] | None = None,
        source: int | None = None,
        within: str | Sequence[str] = (),
    ) -> list[Completion]:
        """Offer `k` ways to finish a query that is being typed. The other arguments are as for `search`."""
        audience = _audience(columns, fields, source, within)
        return self._engine.searchers.run(lambda searcher: searcher.complete(text, k), ZERO_SHOT, audience)

    @touches_disk
    def field_names(self) -> list[str]:
        """List the fields that some item has."""
        return self._engine.store.fields.names()

    @touches_disk
    def filter_hints(self, where: str | Sequence[str]) -> list[str]:
        """For each filter whose value no item has, return a sentence that offers the nearest values."""
        from crosslens.search import filters

        hints = (filters.hint(self._engine.store, condition) for condition in _texts(where))
        return [hint for hint in hints if hint]

    @touches_disk
    def status(self) -> Status:
        """Count the items, and list the sources and the files that were skipped."""
        if not self._exists():
            log.info("%s", absence(self.address))
            return Status(str(self.address))
        return read_status(self._engine.store, self._engine.models.active)

    @touches_disk
    def sources(self) -> list[SourceInfo]:
        """List the sources, without counting their items."""
        if not self._exists():
            return []
        store = self._engine.store
        return [
            SourceInfo(source.key, source.name, location_of(store, source), list(source.superseded))
            for source in store.sources.all()
        ]

    @touches_disk
    def remove(self, source: PathLike, *, force: bool = False) -> int:
        """Forget a source, given by path or name, and return how many items went with it. No file of it is touched.

        If those items have labels, marks, edits or clicks, this needs `force`.
        """
        from crosslens import maintenance

        return maintenance.remove(self._engine, os.fspath(source), force=force)

    @property
    @touches_disk
    def encoder(self) -> EncoderSpec | None:
        """What made the collection's vectors, or None while nothing has been indexed."""
        return self._engine.fixed_encoder() if self._exists() else None

    @touches_disk
    def browse(self, /, *, where: str | Sequence[str] = (), k: int = 10, offset: int = 0, **serving: Any) -> list[Item]:
        """Return a page of the items that pass the filters, newest first. It takes `search`'s limits for serving."""
        if not self.encoder:
            return []
        hits = self.search(where=where, k=k, offset=offset, group=False, model=ZERO_SHOT, **serving)
        for hint in hits.hints:
            log.warning("%s", hint)
        return [Item(*(getattr(hit, field.name) for field in dataclasses.fields(Item))) for hit in hits]

    def items(self) -> Iterator[Item]:
        """Yield every item, oldest first."""
        with storage_errors(self.path):
            for page in self._engine.store.items.pages():
                yield from page

    @touches_disk
    def item(self, id: str) -> Item:
        """Return one item. Here and elsewhere, the path of its picture can stand for its id."""
        return self._item(self._engine.store.items.find(os.fspath(id)))

    @touches_disk
    def by_keys(
        self, keys: Sequence[int], *, source: int | None = None, within: str | Sequence[str] = ()
    ) -> dict[int, Item]:
        """Return the present items that have these keys. `source` and `within` are as for `search`."""
        store = self._engine.store
        if within and self.encoder:
            visible = self._engine.searchers.get(ZERO_SHOT, _audience(COLUMNS, None, source, within)).visible
            keys = [key for key in keys if 0 <= key < len(visible) and visible[key]]
        return store.items.read(keys if source is None else store.listings.among(source, list(keys)), source)

    @touches_disk
    def group_of(self, key: int, *, source: int | None = None, within: str | Sequence[str] = ()) -> list[Item]:
        """Return an item's variants or its stack, itself included. `source` and `within` are as for `search`."""
        audience = _audience(COLUMNS, None, source, within)
        keys = self._engine.searchers.get(ZERO_SHOT, audience).group_of(key, source)
        return sorted(self._engine.store.items.read(keys, source).values(), key=lambda item: item.key)

    @property
    @touches_disk
    def revision(self) -> str:
        """A text that changes whenever an item does, or the active model."""
        engine = self._engine
        return f"{engine.store.changes.latest().nonce:x}-{engine.models.uid(engine.models.active)[:8]}"

    @property
    def is_shared(self) -> bool:
        """Whether other machines can use the collection, as they can one in PostgreSQL."""
        return not isinstance(self.address, Path)

    @touches_disk
    def refresh_caches(self) -> None:
        """Catch up with what other machines have changed, which the next search would otherwise do."""
        from crosslens.ingest.upkeep import prune_caches

        self._engine.refresh_caches()
        prune_caches(self._engine.store)

    @property
    @touches_disk
    def job_log(self) -> JobLog:
        """For a server: the background jobs of all of the collection's servers."""
        from crosslens.job_log import JobLog

        return JobLog(self._engine)

    @touches_disk
    def thumbnail(
        self,
        key: int,
        size: Literal["small", "large"] = "small",
        *,
        picture: int = 0,
        seconds: float | None = None,
        source: int | None = None,
    ) -> bytes:
        """Return a bare JPEG. `picture` and `seconds` are as in a hit's `segment`, `source` as in `search`."""
        from crosslens import previews

        store = self._engine.store
        return previews.thumbnail(store, key, previews.Picture.of(store, key, picture, source), size, seconds)

    @touches_disk
    def original(self, key: int, *, picture: int = 0) -> str | bytes:
        """Return the path of one of an item's pictures or, if that is no plain file, its bytes."""
        from crosslens.previews import Picture

        return Picture.of(self._engine.store, key, picture).original(self._engine.store)

    @property
    @touches_disk
    def outputs(self) -> Outputs:
        """Gets things out: `copy(keys, folder)`, `write_sidecars(folder)`, and either of those as a ZIP file."""
        from crosslens.outputs import Outputs

        return Outputs(self._engine.store, self.progress)

    def copy_matches(self, folder: PathLike, text: str | None = None, **query: Any) -> OutputReport:
        """Copy the files of all of a search's matches, or of the first `k`, to a folder. `query` is as for `search`."""
        outputs, query = self.outputs, query | {"matches": True}
        count = query.pop("k", None) or max(self.search(text, k=1, **query).total, 1)
        return outputs.copy([hit.key for hit in self.search(text, k=count, **query)], folder)

    @touches_disk
    def add(self, image: bytes, *, id: str | None = None, **parts: Unpack[ItemParts]) -> Item:
        """Copy an image's bytes into the collection, and index it."""
        return self._item(self._open().editor.add(image, id, parts))

    @touches_disk
    def update(self, id: str, **parts: Unpack[ItemParts]) -> Item:
        """Replace an item's captions, keywords or labels, or set fields. Edits outlast indexing."""
        return self._item(self._engine.editor.update(os.fspath(id), parts))

    @touches_disk
    def delete(self, id: str) -> None:
        """Take an item out, so that indexing does not bring it back. A source's file is not touched."""
        from crosslens.media.thumbnails import forget_thumbnails

        key = self._engine.editor.delete(os.fspath(id))
        forget_thumbnails(self._engine.store.cache, [key])

    @touches_disk
    def revert(self, id: str, *, parts: str | Sequence[str] = ()) -> Item:
        """Bring a deleted item back, or else undo `update`, handing the item back to its source.

        `parts` names just some of `captions`, `keywords`, `labels` and its fields. Labels that `label` gave stay,
        unless `labels` is named.
        """
        return self._item(self._engine.editor.revert(os.fspath(id), _texts(parts)))

    @touches_disk
    def label(
        self,
        ids: Sequence[str] = (),
        *,
        add: Sequence[str] = (),
        remove: Sequence[str] = (),
        counter_examples: Sequence[str] = (),
    ) -> int:
        """Add and remove labels, which outlast indexing. A search for a label finds its items, and then their like.

        `counter_examples` are items that the labels in `add` do not fit. With `remove`, they are taken back.
        Return how many items were changed.
        """
        from crosslens.ingest import teaching

        return teaching.label(self._engine.store, _ids(ids), add, remove, _ids(counter_examples))

    @touches_disk
    def to_confirm(self, name: str, *, k: int = 10) -> list[Candidate]:
        """Return the `k` unlabelled items whose answers would teach the label `name` most, likeliest first."""
        from crosslens.teaching import to_confirm

        return self._engine.searchers.run(lambda searcher: to_confirm(searcher, name, k), ZERO_SHOT)

    @touches_disk
    def mark(self, query: str, *, right: Sequence[str] = (), wrong: Sequence[str] = ()) -> None:
        """Put the `right` items first for a query, in that order, and leave the `wrong` ones out. The rest learn."""
        from crosslens.ingest import teaching

        teaching.mark(self._engine.store, query, _ids(right), _ids(wrong))

    @touches_disk
    def unmark(self, query: str, ids: Sequence[str] | None = None) -> int:
        """Undo some items' marks for a query or, with no `ids`, all of its marks. Return their number."""
        from crosslens.ingest import teaching

        return teaching.unmark(self._engine.store, query, None if ids is None else _ids(ids))

    @touches_disk
    def marks(self, query: str | None = None) -> list[Mark]:
        """List one query's marks, or all, newest first."""
        from crosslens.teaching import marks_of

        return marks_of(self._engine.store, query)

    @touches_disk
    def label_table(self) -> str:
        """Return CSV that has a row for each item and label, and that `index` reads."""
        from crosslens.label_table import label_table

        return label_table(self._engine.store)

    @touches_disk
    def tag(
        self,
        ids: Sequence[str] | None = None,
        *,
        image: ImageLike | None = None,
        vocabulary: Sequence[str] | None = None,
        k: int = 10,
    ) -> dict[str, Suggestions]:
        """Suggest keywords, with scores, for some items, for all of them, or for an outside image."""
        from crosslens.suggestions import suggester

        if image is None:
            return dict(self.tag_each(ids, vocabulary=vocabulary, k=k))
        if ids:
            raise QueryError("Give ids or an image, but not both.")
        searcher = self._engine.searchers.get(ZERO_SHOT)
        suggest = suggester(searcher, vocabulary, k)
        return {"image": suggest(np.array([-1]), searcher.encoder.image(image).vector[None])[0]}

    def tag_each(
        self, ids: Sequence[str] | None = None, *, vocabulary: Sequence[str] | None = None, k: int = 10
    ) -> Iterator[tuple[str, Suggestions]]:
        """Do as `tag` does while the result is iterated, so that a large collection's is never held whole."""
        from crosslens.suggestions import suggest_for_items, suggester

        with storage_errors(self.path):
            searcher = self._engine.searchers.get(ZERO_SHOT)
            yield from suggest_for_items(searcher, ids, suggester(searcher, vocabulary, k), self.progress)

    @touches_disk
    def import_clicks(self, log: PathLike) -> ClickReport:
        """Store a click log. Importing one again, or a longer version of it, adds only what is new."""
        from crosslens.ingest.clicks import import_log

        with self.progress("Importing clicks", None) as advance:
            return import_log(self._engine.store, Path(log).expanduser(), advance)

    @touches_disk
    def record_events(self, records: Iterable[dict[str, Any]]) -> ClickReport:
        """Store User Behavior Insights queries and events."""
        from crosslens.ingest.clicks import store_clicks
        from crosslens.sources.ubi import ubi_records

        return store_clicks(self._engine.store, (part for record in records for part in ubi_records(record)))

    @property
    @touches_disk
    def events(self) -> Events:
        """The log of searches and what came of them: `export(file)` and `expire(days)`."""
        from crosslens.events import Events

        return Events(self._engine.store)

    @touches_disk
    def report(self, *, days: float = 30, k: int = 10) -> SearchReport:
        """List the last `days`' `k` top queries, and those with no match or no click. Score any live comparison."""
        from crosslens.report import search_report

        return search_report(self._engine.store, days, k)

    @touches_disk
    def train(
        self,
        method: str | type[Method] = "auto",
        *,
        clicks: PathLike | None = None,
        learn_from: str | None = None,
        bits: int | None = None,
        finetune: int | Literal["all"] | None = None,
        name: str | None = None,
        seed: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> TrainingReport:
        """Fit and save a model, and make it active if it wins on validation data. Needs the `train` extra.

        `auto` learns from captions, labels, clicks and marks together, unless `learn_from` names one source.
        """
        from crosslens.training.methods import PLUG_INS
        from crosslens.training.trainer import train

        method = PLUG_INS.name_of(method)
        if clicks is not None:
            log.info("%s", self.import_clicks(clicks))
            if method != "auto":
                learn_from = learn_from or "clicks"
        chosen = dict(settings or {})
        if bits is not None:
            chosen["bits"] = bits
        if finetune is not None:
            chosen["finetune"] = finetune
        with self._engine.store.training():
            return train(self._engine, method, learn_from, chosen, name=name, seed=seed)

    @touches_disk
    def evaluate(
        self,
        model: str | None = None,
        *,
        split: str = "test",
        relevance: Relevance | None = None,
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
                self._engine.searchers,
                model,
                queries=texts,
                qrels=Path(qrels),
                judged_only=judged_only,
                mode=mode,
                measures=measures,
            )
        if queries or judged_only or mode:
            raise QueryError("--queries, --judged-only and --mode go with judgements. Add --qrels FILE.")
        return on_split(
            self._engine.searchers, model, split=split, relevance=relevance, gallery=gallery, measures=measures
        )

    @property
    @touches_disk
    def models(self) -> Models:
        """The saved models: `manifests()`, `active`, `use(name)`, `remove(name)`, `compare(a, b)` and `stop()`."""
        return Models(self._engine)

    @touches_disk
    def duplicates(self, threshold: float | None = None) -> list[list[Item]]:
        """Group the copies of each picture, largest group first. With a `threshold`, group by that cosine instead."""
        from crosslens.duplicates import duplicate_groups

        return duplicate_groups(self._engine.searchers.snapshot(), threshold, self.progress)

    @touches_disk
    def export(self, target: PathLike, *, model: str | None = None) -> int:
        """Write the items, their vectors and a model's vectors or codes to Parquet. Return their number."""
        from crosslens.export import write_parquet

        path = Path(target).expanduser().resolve()
        if path.suffix.lower() != ".parquet":
            raise QueryError(f"Exports are Parquet files. End the name {path.name} with .parquet.")
        if any(source.location == str(path) for source in self.sources()):
            raise QueryError(f"{path} is a source of this collection. Export to another name.")
        return write_parquet(self._engine.searchers.snapshot(), self._engine.searchers.get(model), path, self.progress)

    def _item(self, key: int) -> Item:
        if not (found := self._engine.store.items.read([key])):
            raise UnknownItemError("The item has just been deleted.")
        return found[key]


def _audience(
    columns: Sequence[str], fields: Sequence[str] | None, source: int | None, within: str | Sequence[str]
) -> Audience:
    from crosslens.search.audience import Audience

    visible = None if fields is None else frozenset(fields)
    return Audience(columns=tuple(columns), fields=visible, source=source, within=tuple(_texts(within)))


def _texts(given: str | Sequence[str]) -> list[str]:
    return [text.strip() for text in ([given] if isinstance(given, str) else given) if text.strip()]


def _ids(given: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def _one_or_more(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
