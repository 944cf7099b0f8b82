"""Writes a collection's items and vectors to Parquet."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from crosslens.files import replacing
from crosslens.index.snapshot import Snapshot
from crosslens.records import printable
from crosslens.store.items import item_pages


def write_parquet(snapshot: Snapshot, target: Path) -> int:
    """Write one row for each item, a page at a time, and return their number."""
    texts, width = pa.list_(pa.string()), snapshot.images.vectors.shape[1]
    columns = {
        "key": pa.int64(),
        "id": pa.string(),
        "path": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "captions": texts,
        "keywords": texts,
        "labels": texts,
        "fields": pa.string(),
    }
    plain = pa.schema(columns, metadata={"encoder": str(snapshot.vectors.spec)})
    schema = plain.append(pa.field("vector", pa.list_(pa.float32(), width)))
    count = 0
    with replacing(target) as draft, pyarrow.parquet.ParquetWriter(draft, schema) as writer:
        for items in item_pages(snapshot.database):
            rows = [
                vars(item) | {"path": item.path and printable(item.path), "fields": json.dumps(item.fields)}
                for item in items
            ]
            vectors, _ = snapshot.vectors.of_items(np.array([item.key for item in items]))
            page = pa.Table.from_pylist(rows, plain)
            writer.write_table(
                page.append_column(schema[-1], pa.FixedSizeListArray.from_arrays(vectors.ravel(), width))
            )
            count += len(items)
    return count
