"""Commands that find things."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crosslens.cli.shared import counted, say, show, show_json, with_collection

if TYPE_CHECKING:
    from crosslens.collection import Collection


def _box(context: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError as error:
        raise click.BadParameter("Write four fractions, such as 0.5,0,1,0.25.") from error


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--like", metavar="ID", multiple=True, help="An item of the collection as an example. Repeatable.")
@click.option("--image", metavar="FILE", multiple=True, help="An example image. Repeatable.")
@click.option("--box", metavar="X0,Y0,X1,Y1", callback=_box, help="A part of the example, in fractions.")
@click.option("--not", "exclude", metavar="TEXT", multiple=True, help="Push down what matches this.")
@click.option("--literal", is_flag=True, help="Take TEXT as typed: read no filters out of it, and correct nothing.")
@click.option("--target", type=click.Choice(["images", "texts"]), default="images", help="Rank images or captions.")
@click.option(
    "--mode",
    type=click.Choice(["hybrid", "visual", "keyword"]),
    default="hybrid",
    help="Use everything, pixels only, or the items' words only.",
)
@click.option("--where", metavar="FILTER", multiple=True, help="Such as label=dog, year>=2020, date=2021..2023-06.")
@click.option("--matches", is_flag=True, help="Leave out the weak hits.")
@click.option("--matches-first", is_flag=True, help="Put the weak hits after all the matches.")
@click.option("--facet", "facets", metavar="FIELD[:N]", multiple=True, help="Count the matches by a field's values.")
@click.option("--sort", metavar="FIELD[:desc]", help="Order the matches by a field.")
@click.option("--no-group", is_flag=True, help="Show every item of a group.")
@click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="The number of hits.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many hits.")
@click.option("--cursor", metavar="NEXT", help="Go on from the page whose JSON had this `next`.")
@click.option("--model", metavar="NAME", help="A saved model, instead of the active one.")
@click.option("--rescore", is_flag=True, help="With a hashing model: reorder its shortlist by the full vectors.")
@click.option("--explain", is_flag=True, help="Say why, and where, each hit matched.")
@click.option("--queries", type=Path, metavar="FILE", help="Run each line (id, tab, text) as a query.")
@click.option("--paths", is_flag=True, help="Print only the pictures' paths, for a pipe.")
@click.option("--copy-to", metavar="FOLDER", help="Copy the files of all the matches there, or with -k of the first.")
@click.option("--trec", is_flag=True, help="Print a TREC run file.")
@with_collection
def search(
    collection: Collection,
    as_json: bool,
    words: tuple[str, ...],
    queries: Path | None,
    no_group: bool,
    paths: bool,
    trec: bool,
    copy_to: str | None,
    **options: Any,
) -> None:
    """Search by text, by example images, or by both. With neither, browse."""
    from crosslens.cli import hits
    from crosslens.sources.queries import read_queries

    if queries and words:
        raise click.UsageError("Give TEXT or --queries, not both.")
    if as_json + paths + trec > 1:
        raise click.UsageError("Give just one of --json, --paths and --trec.")
    if (paths or trec) and options["facets"]:
        raise click.UsageError("--paths and --trec have no room for --facet. Use --json.")
    if trec and options["sort"]:
        raise click.UsageError("A TREC run is ordered by its scores. Leave out --sort.")
    if copy_to is not None:
        if queries or paths or trec or options["facets"] or options["explain"] or options["target"] == "texts":
            raise click.UsageError("--copy-to copies one search's files, and prints nothing else about them.")
        return _copy_matches(collection, as_json, copy_to, " ".join(words), options | {"group": not no_group})
    for query_id, text in (read_queries(queries) if queries else {"1": " ".join(words)}).items():
        # Judgements are of items, so a run has each of a group's.
        results = collection.search(text, group=not (no_group or trec), **options)
        if as_json:
            show_json({"query_id": query_id, "hits": results, **results.summary()})
        elif trec:
            hits.show_run(query_id, results)
        elif paths:
            hits.show_paths(results)
        else:
            if queries:
                show(f"{query_id}: {text}")
            hits.show_results(results)
    return None


def _copy_matches(collection: Collection, as_json: bool, folder: str, text: str, query: dict[str, Any]) -> None:
    from crosslens.cli import hits, reports

    if not folder:
        raise click.UsageError("--copy-to needs a folder.")
    found = collection.search(text, **query)
    hits.say_notes(found)
    if not found.total:
        say("Nothing matches, and weak hits are not copied.")
    if click.get_current_context().get_parameter_source("k") == click.ParameterSource.DEFAULT:
        del query["k"]
    report = collection.copy_matches(folder, text, **query)
    show_json(report) if as_json else reports.show_output(report, "file", folder)


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("-k", type=click.IntRange(1), default=8, show_default=True, help="The number of completions.")
@with_collection
def complete(collection: Collection, as_json: bool, words: tuple[str, ...], k: int) -> None:
    """Offer ways to finish a query."""
    completions = collection.complete(" ".join(words), k=k)
    if as_json:
        show_json({"completions": completions})
    for completion in () if as_json else completions:
        show(f"{completion.kind:12} {completion.text}")


@click.command()
@click.option("--threshold", type=float, help="Group by this least cosine instead, which joins look-alikes too.")
@with_collection
def duplicates(collection: Collection, as_json: bool, threshold: float | None) -> None:
    """Group the copies of each picture, resized and recompressed ones too."""
    groups = collection.duplicates(threshold)
    if as_json:
        return show_json({"groups": groups})
    for group in groups:
        for item in {item.path or item.id: item for item in group}.values():
            show(f"{item.path or item.id}  {item.width}×{item.height}" if item.width else item.id)
        show()
    return say(counted(len(groups), "group"))


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--image", metavar="FILE", help="Suggest for an image outside the collection.")
@click.option(
    "--vocabulary", type=Path, metavar="FILE", help="Choose from these words, one on each line, by zero-shot."
)
@click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="The number of keywords.")
@with_collection
def tag(
    collection: Collection, as_json: bool, ids: tuple[str, ...], vocabulary: Path | None, image: str | None, k: int
) -> None:
    """Suggest keywords for the given items, or for all."""
    from crosslens.sources.queries import read_lines

    words = [line for _, line in read_lines(vocabulary)] if vocabulary else None
    if image:
        tagged = iter(collection.tag(ids, image=image, vocabulary=words, k=k).items())
    else:
        tagged = collection.tag_each(ids or None, vocabulary=words, k=k)
    for name, suggestions in tagged:
        if as_json:
            show_json(
                {
                    "id": name,
                    "suggestions": [{"keyword": word, "score": round(score, 4)} for word, score in suggestions],
                }
            )
        else:
            show(f"{name}: {', '.join(word for word, _ in suggestions)}")


COMMANDS = (search, complete, duplicates, tag)
