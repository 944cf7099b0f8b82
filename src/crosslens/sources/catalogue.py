"""A table or annotation file whose rows describe items."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from crosslens.description import Description
from crosslens.errors import NeedsForceError, SourceError
from crosslens.locators import Download, is_url, locate
from crosslens.media import SUFFIXES
from crosslens.records import Entry, LastCell, Skipped, TableVersion, Unreachable, printable
from crosslens.sources.annotations import annotation_rows
from crosslens.sources.columns import Columns, has_role
from crosslens.sources.fields import FieldReader
from crosslens.sources.finder import Finder, finder_for
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.shops import EXPORTS, export_with
from crosslens.sources.shops.export import ROLES as EXPORT_ROLES
from crosslens.sources.shops.export import Export
from crosslens.sources.table import NoHeaderError, Row, Table
from crosslens.sources.trees import Tree
from crosslens.sources.urls import file_name_of, local_stand_ins

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum(me)?:?", re.IGNORECASE)
_ROWS_FOR_NAMES = 100  # XML and JSON have no header, and their first row may lack a column
_UNKNOWN_STAMP = "unknown"
"""For a file that cannot be reached. Reading it fails too, which keeps whatever it held before."""


class MissingColumnError(SourceError):
    """A table does not say which item each row is about."""


def list_catalogue(tree: Tree, location: str, request: ListRequest) -> Found:
    """Yield an entry for each row. The table is streamed twice: to survey its columns, then to list it."""
    version = tree.version(location)
    with tree.on_disk(location) as path:
        catalogue = _Catalogue(path, location, request)
        yield TableVersion(version, catalogue.export_name)
        yield from catalogue.entries(finder_for(tree, location, request.options.images))


def list_metadata(tree: Tree, table: str, prefix: str, request: ListRequest) -> Found:
    """List a table that lies among the images, in the subfolder `prefix` of a source."""
    try:
        for found in list_catalogue(tree, table, replace(request, options=replace(request.options, images=None))):
            yield found._replace(name=prefix + found.name) if isinstance(found, Entry) and found.name else found
    except MissingColumnError as error:  # some other program's file of the same name
        if request.options.columns:
            raise
        yield Unreachable(table, str(error))
    except OSError as error:
        raise SourceError(f"Cannot read {table}: {error.strerror}. Fix its permissions or move it.") from error


class _Catalogue:
    def __init__(self, path: Path, location: str, request: ListRequest) -> None:
        self._location, self._request, self._options = location, request, request.options
        self._chosen = self._options.columns
        has_no_images = not any(self._chosen.get("image", ["usual"]))
        self._key_role = "id" if request.partial or has_no_images else "image"
        self._table = Table(path, self._is_header, encoding=self._options.encoding, may_be_cut=True)
        self._rows: Iterable[Row] = self._table
        self._amended = EXPORTS.get(self._options.export or "") if request.partial else None
        self._export: Export | None = None
        self._urls: set[str] = set()
        # An annotation's id names a photo, which is nothing without its file. A row's id names a thing that has photos.
        self._ids_outlive_files = True
        if path.suffix.lower() == ".json" and isinstance(self._table.document, dict):
            self._rows, self._ids_outlive_files = annotation_rows(self._table.document, path), False
        self._fields = FieldReader(self._options, request.known_fields)
        try:
            self._columns = self._survey(self._plain_rows())
        except NoHeaderError as error:
            raise self._missing_column(error) from error

    @property
    def export_name(self) -> str | None:
        return self._export.NAME if self._export else None

    def _is_header(self, names: list[str]) -> bool:
        names_a_file = any(os.path.splitext(name)[1] in SUFFIXES for name in names)
        if self._amended and not {"id", "sku"}.isdisjoint(map(self._amended.renamed, names)):
            return True
        return bool(export_with(names)) or (has_role(self._key_role, names, self._chosen) and not names_a_file)

    def _plain_rows(self) -> Iterable[Row]:
        """Return the rows to survey, having read a shop's export into those of its variants."""
        rows = iter(self._rows)
        first = list(islice(rows, _ROWS_FOR_NAMES))
        names = {*self._table.header, *(name for _, cells in first for name in cells)}
        if not (kind := export_with(names) or self._amended):
            return chain(first, rows)
        self._export = kind([name for own in self._chosen.values() for name in own], partial=self._request.partial)
        self._chosen = {role: [kind.renamed(name) for name in names] for role, names in self._chosen.items()}
        self._rows = self._export.read(chain(first, rows))
        return self._rows

    def _survey(self, rows: Iterable[Row]) -> Columns:
        """Find the columns and their types, and refuse a table that is not whole."""
        roles, names = EXPORT_ROLES | self._chosen if self._export else self._chosen, dict[str, None]()
        columns = Columns([], {})
        for _, cells in rows:
            if not names.keys() >= cells.keys():
                names |= dict.fromkeys(cells)
                columns = Columns.among(list(names), roles)
            columns.observe(cells, self._fields)
            if self._options.images:
                self._urls.update(filter(is_url, columns.pictures(cells)))
        if names and not self._export and not has_role(self._key_role, [*names, *self._table.header], roles):
            raise NoHeaderError(f"it has {', '.join(names)}")
        if self._table.cut_off and not self._request.force:
            raise NeedsForceError(
                f"{self._location} seems to be cut off ({self._table.cut_off}), so nothing was changed. "
                "Export it again, or pass --force to read it as it is."
            )
        if self._table.separator == ";":  # semicolons suggest a country where the comma is the decimal mark
            self._fields.assumed.clear()
        if names and not self._request.partial:
            Columns([*names, *self._table.header], self._chosen)  # refuses a chosen column that the table lacks
        if self._export:
            columns.roles = {role: [name for name in own if name in names] for role, own in columns.roles.items()}
            columns.fields.sort()  # so that the order of the rows changes no item
        return columns

    def _missing_column(self, cause: NoHeaderError) -> MissingColumnError:
        if self._key_role == "id":
            return MissingColumnError(
                f"{self._location} has no column of ids ({cause}). Call it id, or pass --column id=NAME."
            )
        return MissingColumnError(
            f"{self._location} has no column of image paths ({cause}). Call it file_name, or pass --column image=NAME. "
            "To change items that are indexed already, pass --partial."
        )

    def entries(self, finder: Finder) -> Found:
        given_id, table_name, export = "", os.path.basename(self._location), self._export
        if export:
            unused = f"; not used: {', '.join(export.unused)}" if export.unused else ""
            log.info("%s is %s, with %s%s", table_name, export.NAME, str(self._columns) or "no row to use", unused)
            yield from (Skipped(self._location, f"row {row} of {table_name}: {note}") for row, note in export.notes)
        else:
            log.info("%s has %s", table_name, self._columns)
        stand_ins = local_stand_ins(self._urls, finder.names()) if self._urls else {}
        for number, cells in self._rows:
            try:
                description = self._columns.describe(cells, self._fields)
            except SourceError as error:
                raise SourceError(f"{self._location}, row {number}: {error}") from error
            given_id, pictures = self._columns.single("id", cells), self._columns.pictures(cells)
            place = f"row {number} of {table_name}"
            if self._request.partial and not given_id:
                yield Skipped(self._location, f"{place}: it has no id")
                continue
            if not given_id and pictures and (len(pictures) > 1 or is_url(pictures[0])):
                given_id = pictures[0]  # no one file stands for this row
            names = [stand_ins.get(name, name) for name in pictures]
            yield from self._of_row(finder, names, given_id, description, place)
        if given_id and self._table.unended_cell and not export:
            yield LastCell(given_id, self._table.unended_cell)
        cut_off = [f"it is cut off ({self._table.cut_off})"] if self._table.cut_off else []
        for problem in cut_off + self._fields.problems():
            yield Skipped(self._location, problem)

    def _of_row(
        self, finder: Finder, names: list[str], given_id: str, description: Description, place: str
    ) -> Iterator[Entry | Skipped]:
        """Yield an entry for each picture. The first has the words."""
        if not names:
            yield from self._without_picture("", given_id, description, place)
        for name in names:
            if is_url(name):
                yield Entry(Download(name), file_name_of(name), "", given_id, description)
            elif "://" in name:
                yield from self._without_picture(name, given_id, description, place)
            else:
                name = name.replace("\\", "/").removeprefix("./")
                yield from self._with_picture(finder, name, given_id, description, place)
            description = Description()

    def _with_picture(
        self, finder: Finder, name: str, given_id: str, description: Description, place: str
    ) -> Iterator[Entry | Skipped]:
        try:
            path, stamp = finder.find(name)
        except OSError as error:
            path, stamp = os.fspath(error.filename), _UNKNOWN_STAMP
        if self._options.folder_labels:
            description.labels.append(printable(os.path.basename(os.path.dirname(path))))
        if stamp:
            yield Entry(locate(path), name, stamp, given_id, description)
        elif given_id and self._ids_outlive_files:
            yield Skipped(path, f"{place}: no such image, so only the row's words are used")
            yield Entry(locate(path), name, "", given_id, description)
        else:
            yield Skipped(path, f"{place}: no such image")

    def _without_picture(
        self, url: str, given_id: str, description: Description, place: str
    ) -> Iterator[Entry | Skipped]:
        cause = f"{place}: {'only http and https addresses are downloaded' if url else 'no image is named'}"
        is_footer = not description.captions and _TOTAL.fullmatch(given_id)
        if not given_id or is_footer:
            yield Skipped(url or self._location, cause)
            return
        if url or self._key_role == "image":
            yield Skipped(url or self._location, f"{cause}, so only the row's words are used")
        yield Entry(None, "", "", given_id, description)
