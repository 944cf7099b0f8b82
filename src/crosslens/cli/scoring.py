"""The `score` command."""

import os
from pathlib import Path
from typing import Any

import click

from crosslens.cli.learning import show_measures
from crosslens.cli.shared import show, show_json
from crosslens.errors import SourceError

_FOR_VECTORS = ("images", "texts", "gallery_images", "gallery_texts", "gallery_labels", "similarity")
_FOR_A_MATRIX = ("text_labels", "distances")


@click.command()
@click.option("--images", metavar="ARRAY", help="A vector or a code for each image.")
@click.option("--texts", metavar="ARRAY", help="The same for each text. An image's texts follow each other.")
@click.option("--labels", metavar="ARRAY", help="Each image's class or flags. Without them, only pairs are relevant.")
@click.option(
    "--owners", metavar="ARRAY", help="Each text's image, from 0, if images differ in their numbers of texts."
)
@click.option("--gallery-images", metavar="ARRAY", help="What the texts rank, in place of --images.")
@click.option("--gallery-texts", metavar="ARRAY", help="What the images rank, in place of --texts.")
@click.option("--gallery-labels", metavar="ARRAY", help="The gallery's labels.")
@click.option(
    "--similarity",
    type=click.Choice(["cosine", "dot", "euclidean", "hamming"]),
    help="By default hamming for 0 and 1 or ±1, and else cosine.",
)
@click.option("--scores", metavar="ARRAY", help="In place of vectors: a row for each image, a column for each text.")
@click.option("--text-labels", metavar="ARRAY", help="With --scores: the labels of texts that are other items'.")
@click.option("--distances", is_flag=True, help="With --scores: lower is better.")
@click.option("--measure", "measures", metavar="NAME", multiple=True, help="Such as map_min@100 or precision@500.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def score(as_json: bool, **options: Any) -> None:
    """Measure your own embeddings, codes or scores. An ARRAY is a file, or FILE:NAME if the file has several."""
    from crosslens import scoring

    given = {name: value for name, value in options.items() if value}
    if "scores" not in given and not {"images", "texts"} <= given.keys():
        raise click.UsageError("Give --images and --texts, or --scores.")
    if unused := given.keys() & (_FOR_VECTORS if "scores" in given else _FOR_A_MATRIX):
        option = min(unused).replace("_", "-")
        raise click.UsageError(f"--{option} {'does not go' if 'scores' in given else 'goes only'} with --scores.")
    given |= {name: _array(given[name]) for name in given.keys() - {"similarity", "distances", "measures"}}
    result = (scoring.score_matrix(**given) if "scores" in given else scoring.score(**given)).as_json()
    if as_json:
        show_json(result)
    else:
        show_measures("", result)
        show(", ".join(f"{name}: {result[name]}" for name in ("relevance", "similarity", "gallery", "version")))


def _array(text: str) -> Any:
    from crosslens.sources.array_files import SUFFIXES, read_arrays

    file, _, name = (text, "", "") if os.path.isfile(text) else text.rpartition(":")
    if not os.path.isfile(file):
        raise SourceError(f"There is no file {file or text}. Check the path.")
    arrays = read_arrays(Path(file))
    if not arrays:
        raise SourceError(f"{file} has no arrays. Give a file that ends with one of {', '.join(SUFFIXES)}.")
    if name not in arrays and (name or len(arrays) > 1):
        raise SourceError(f"Name one of the arrays in {file}, as {file}:NAME. It has {', '.join(arrays)}.")
    return arrays[name or next(iter(arrays))]
