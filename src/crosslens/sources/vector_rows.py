"""Lists the rows of a set of ready vectors, with what their metadata says."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from crosslens.errors import SourceError
from crosslens.locators import VectorRow
from crosslens.records import Entry, Floats, Skipped, TableVersion, content_hash
from crosslens.sources.cells import field_values
from crosslens.sources.columns import FILE_COLUMNS, Columns
from crosslens.sources.fields import FieldReader
from crosslens.sources.places import stamp_of
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.table import Table, column_name, parquet_errors
from crosslens.sources.vectors import VectorSet, VectorShard


def list_vectors(location: str, request: ListRequest) -> Found:
    """Yield an entry for each row."""
    parts = VectorSet(location).parts
    fields = FieldReader(request.options)
    columns, name_column, repeated = _survey(list(parts.values()), request, fields)
    first_vectors: dict[str, bytes] = {}
    folder = os.path.join(location, "img_emb", "")
    for array, part in parts.items():
        yield TableVersion(stamp_of(part.table.stat()))
        # A row's number is part of where it is, so the table's order counts as much as the arrays' content.
        files = [part.images.path, part.table, *([part.texts.path] if part.texts else [])]
        stamp = content_hash(" ".join(stamp_of(file.stat()) for file in files).encode()).hex()[:16]
        rows = dict(Table(part.table, bool))
        for row in range(part.images.shape[0]):
            cells = rows.get(row + 1, {})
            given_id = columns.single("id", cells)
            name = columns.single("image", cells) or given_id or f"{part.images.path.stem}-{row}"
            if repeated and hash(str(cells.get(name_column))) in repeated:
                name = _told_apart(name, part.images[[row]], first_vectors)
            locator = VectorRow(folder + name.lstrip("/"), array, row)
            yield Entry(locator, name, stamp, given_id, columns.describe(cells, fields))
    yield from (Skipped(location, problem) for problem in fields.problems())


def _told_apart(name: str, vector: Floats, first_vectors: dict[str, bytes]) -> str:
    """Shards often number their images from zero. Rows with one name are one image only if their vectors agree."""
    digest = content_hash(vector.tobytes())
    return name if first_vectors.setdefault(name, digest) == digest else f"{name}#{digest.hex()[:8]}"


def _survey(parts: list[VectorShard], request: ListRequest, fields: FieldReader) -> tuple[Columns, str, set[int]]:
    """Find the columns and their types, the column that names the rows, and the hashes of its repeated cells."""
    headings: dict[str, None] = {}
    for part in parts:
        with parquet_errors(part.table):
            about = pyarrow.parquet.ParquetFile(part.table)
        if about.metadata.num_rows != part.images.shape[0]:
            raise SourceError(
                f"{part.images.path} has {part.images.shape[0]} rows and {part.table} has "
                f"{about.metadata.num_rows}. They must match."
            )
        headings |= dict.fromkeys(map(column_name, about.schema_arrow.names))
    # A ready vector's picture is not downloaded, so a column of URLs stays a field.
    chosen = request.options.columns if headings.keys() & FILE_COLUMNS else {"image": []} | request.options.columns
    columns = Columns(list(headings), chosen)
    name_column = next(iter(columns.roles["image"] + columns.roles["id"]), "")
    hashes = [np.empty(0, np.int64)]
    for part in parts:
        for heading, cells in _columns_of(part.table, [name_column, *columns.fields]):
            if heading == name_column:
                hashes.append(np.array([hash(str(cell).strip()) for cell in cells if cell is not None], np.int64))
            else:
                # A column of numbers or dates has one type already, so one cell shows it.
                filled = (cell for cell in cells if cell not in (None, "") and cell == cell)
                for cell in filled:
                    fields.observe(heading, field_values(cell))
                    if not isinstance(cell, str | list):
                        break
    names, counts = np.unique(np.concatenate(hashes), return_counts=True)
    return columns, name_column, set(names[counts > 1].tolist())


def _columns_of(table: Path, wanted: list[str]) -> Iterator[tuple[str, list[Any]]]:
    """Yield some of a table's columns."""
    with parquet_errors(table):
        file = pyarrow.parquet.ParquetFile(table)
        for heading in file.schema_arrow.names:
            if column_name(heading) in wanted:
                column = file.read([heading], use_threads=False).column(0)
                yield column_name(heading), column.to_pylist()
