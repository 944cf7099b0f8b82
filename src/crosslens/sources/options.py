"""How a source is to be read."""

from dataclasses import dataclass, field
from typing import Literal

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson", ".json", ".parquet")


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """Settings that a collection remembers for each source."""

    images: str | None = None
    """The folder that a table's image paths start from, if not the table's own."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The columns for a role (image, id, caption, keywords, label, split), in place of the usual names."""
    folder_labels: bool = False
    """Label each image with the name of its folder."""
    encoding: str = "utf-8-sig"
    dates: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
