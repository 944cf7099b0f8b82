"""Writes a collection's labels as a table that `index` reads back."""

import csv
import functools
import io

from crosslens.sources.cells import written
from crosslens.store import Store


def label_table(store: Store) -> str:
    """Return CSV with a row for each item and label."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["file_name", "id", "label"])
    label_cell = functools.cache(functools.partial(written, is_label=True))
    for item in store.items.stream(store.fields.having("label")):
        path, public_id = written(item.path or ""), written(item.id)
        writer.writerows([path, public_id, label_cell(label)] for label in item.labels)
    return buffer.getvalue()
