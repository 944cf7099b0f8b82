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


def write_parquet(snapshot: Snapshot, searcher: Searcher, target: Path, progress: Progress) -> int:
    """Write one row for each item, a page at a time, and return their number.

    `vector` is the untuned encoder's. A model adds `model_vector`, or `code` as FAISS's binary indexes take it.
    They are of an item's first picture, and zero if it has none.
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
        "group": pa.string(),
    }
    plain = pa.schema(columns, metadata={"encoder": str(snapshot.vectors.spec), "model": searcher.model.manifest.name})

    def page(items: list[Item]) -> pa.Table:
        keys, projected = np.array([item.key for item in items], np.int64), searcher.view.images
        arrays: dict[str, Any] = {"vector": snapshot.images.rows(keys)}
        if pipeline.projects or any(searcher.model.manifest.tuning):
            if isinstance(projected, HammingIndex):
                arrays["code"] = projected.packed(keys)
            else:
                arrays["model_vector"] = projected.rows(keys)
        for array in arrays.values():
            array[~snapshot.images.live[keys]] = 0
        cells = {name: [getattr(item, name) for item in items] for name in columns}
        cells["path"] = [item.path and printable(item.path) for item in items]
        cells["fields"] = [json.dumps(item.fields) for item in items]
        table = pa.Table.from_pydict(cells, plain)
        for name, array in arrays.items():
            table = table.append_column(name, pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1]))
        return table

    count, key_count = 0, min(len(snapshot.present), len(searcher.snapshot.present))  # later items have no vectors yet
    with (
        replacing(target) as draft,
        pyarrow.parquet.ParquetWriter(draft, page([]).schema) as writer,
        progress("Exporting", snapshot.count) as advance,
    ):
        for items in snapshot.store.items.pages():
            table = page([item for item in items if item.key < key_count])
            writer.write_table(table)
            count += len(table)
            advance(len(table))
    return count
