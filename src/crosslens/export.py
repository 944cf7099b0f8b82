"""Writes a collection's items and vectors to Parquet."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from crosslens.files import replacing
from crosslens.index.codes import HammingIndex
from crosslens.index.snapshot import Snapshot
from crosslens.progress import Progress
from crosslens.records import Item, printable
from crosslens.search.searcher import Searcher
from crosslens.store.items import item_pages


def write_parquet(snapshot: Snapshot, searcher: Searcher, target: Path, progress: Progress) -> int:
    """Write one row for each item, a page at a time, and return their number.

    `vector` is the untuned encoder's. A model adds `model_vector`, or `code` as FAISS's binary indexes take it.
    """
    pipeline, texts = searcher.view.pipeline, pa.list_(pa.string())
    columns = {
        "key": pa.int64(),
        "id": pa.string(),
        "path": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        **dict.fromkeys(("captions", "keywords", "labels", "suggested_keywords"), texts),
        "fields": pa.string(),
    }
    plain = pa.schema(columns, metadata={"encoder": str(snapshot.vectors.spec), "model": searcher.model.manifest.name})

    def page(items: list[Item]) -> pa.Table:
        keys, projected = np.array([item.key for item in items], np.int64), searcher.view.images
        arrays: dict[str, Any] = {"vector": snapshot.images.rows(keys)}
        if pipeline.projects or any(searcher.model.manifest.tuning):
            arrays |= (
                {"code": projected.packed(keys)}
                if isinstance(projected, HammingIndex)
                else {"model_vector": projected.rows(keys)}
            )
        rows = [
            vars(item) | {"path": item.path and printable(item.path), "fields": json.dumps(item.fields)}
            for item in items
        ]
        table = pa.Table.from_pylist(rows, plain)
        for name, array in arrays.items():
            table = table.append_column(name, pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1]))
        return table

    count = 0
    with (
        replacing(target) as draft,
        pyarrow.parquet.ParquetWriter(draft, page([]).schema) as writer,
        progress("Exporting", snapshot.count) as advance,
    ):
        for items in item_pages(snapshot.database):
            writer.write_table(
                table := page(
                    [item for item in items if item.key < min(len(snapshot.present), len(searcher.snapshot.present))]
                )
            )
            count += len(table)
            advance(len(table))
    return count
