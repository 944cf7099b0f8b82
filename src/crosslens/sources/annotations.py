"""COCO caption and instance files, and Karpathy split files, as table rows."""

import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

from crosslens.errors import SourceError
from crosslens.sources.table import Row


def annotation_rows(document: dict[str, Any], path: Path) -> list[Row]:
    """Return a row for each image."""
    try:
        is_karpathy = any("sentences" in image for image in document["images"][:1])
        rows = _karpathy(document) if is_karpathy else _coco(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise SourceError(
            f"{path} is not a COCO or Karpathy file (trouble with {error}). Give one, or a list of JSON objects."
        ) from error
    return [(number, {name: cell for name, cell in row.items() if cell}) for number, row in enumerate(rows, 1)]


def _karpathy(document: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "file_name": posixpath.join(image.get("filepath", ""), image["filename"]),
            "captions": [sentence["raw"] for sentence in image["sentences"]],
            "split": image.get("split"),
        }
        for image in document["images"]
    ]


def _coco(document: dict[str, Any]) -> list[dict[str, Any]]:
    categories = {category["id"]: category["name"] for category in document.get("categories", [])}
    captions, labels = defaultdict(list), defaultdict(set)
    for annotation in document.get("annotations", []):
        if "caption" in annotation:
            captions[annotation["image_id"]].append(annotation["caption"])
        if "category_id" in annotation:
            labels[annotation["image_id"]].add(categories[annotation["category_id"]])
    return [
        {
            "file_name": image["file_name"],
            "id": str(image["id"]),
            "captions": captions[image["id"]],
            "labels": sorted(labels[image["id"]]),
        }
        for image in document["images"]
    ]
