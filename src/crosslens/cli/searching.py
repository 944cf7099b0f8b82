"""Commands that find things."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crosslens.cli.shared import counted, say, show, show_json, with_collection

if TYPE_CHECKING:
    from crosslens.collection import Collection
    from crosslens.records import Hit


@click.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--like", metavar="ID", help="An item of the collection as the example.")
@click.option("--image", metavar="FILE", help="An example image.")
@click.option("--not", "exclude", metavar="TEXT", multiple=True, help="Push down what matches this.")
@click.option("--target", type=click.Choice(["images", "texts"]), default="images", help="Rank images or captions.")
@click.option(
    "--mode",
    type=click.Choice(["hybrid", "visual", "keyword"]),
    default="hybrid",
    help="Use everything, pixels only, or the items' words only.",
)
@click.option("--where", metavar="FILTER", multiple=True, help="Such as label=dog, year>=2020, date=2021..2023-06.")
@click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="The number of hits.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip this many hits, for paging.")
@click.option("--model", metavar="NAME", help="A saved model, instead of the active one.")
@click.option("--rescore", is_flag=True, help="With a hashing model: reorder its shortlist by the full vectors.")
@click.option("--explain", is_flag=True, help="Say why each hit matched.")
@click.option("--queries", type=Path, metavar="FILE", help="Run each line (id, tab, text) as a query.")
@click.option("--trec", is_flag=True, help="Print a TREC run file.")
@with_collection
def search(
    collection: "Collection",
    as_json: bool,
    words: tuple[str, ...],
    queries: Path | None,
    trec: bool,
    **options: Any,
) -> None:
    """Search by text, by an example image, or by both."""
    from crosslens.sources.queries import read_queries

    if queries and words:
        raise click.UsageError("Give TEXT or --queries, not both.")
    if trec and as_json:
        raise click.UsageError("Give --trec or --json, not both.")
    for query_id, text in (read_queries(queries) if queries else {"1": " ".join(words)}).items():
        hits = collection.search(text, **options)
        if as_json:
            hints = [] if hits else collection.filter_hints(options["where"])
            show_json({"query_id": query_id, "hits": hits, "hints": hints})
        elif trec:
            _show_run(query_id, hits, options["offset"])
        else:
            if queries:
                show(f"{query_id}: {text}")
            _show_hits(hits)


def _show_run(query_id: str, hits: list["Hit"], offset: int) -> None:
    from crosslens.records import trec_id

    for rank, hit in enumerate(hits, offset + 1):
        name = trec_id(hit.id) + ("" if hit.text is None else f"#{hit.captions.index(hit.text)}")
        show(f"{trec_id(query_id)} Q0 {name} {rank} {hit.score} crosslens")


def _show_hits(hits: list["Hit"]) -> None:
    if all(hit.weak for hit in hits):
        say("No good match. These are the nearest:" if hits else "Nothing matches.")
    for hit in hits:
        caption = hit.text or next(iter(hit.captions), "")
        caption = caption if len(caption) <= 100 or hit.text else caption[:99] + "…"
        show(f"{hit.score:7.3f} {'weak' if hit.weak else '    '} {hit.path or hit.id}  {caption}".rstrip())
        if why := hit.explanation:
            show(f"{'':13}pixels {why['pixels']:.0%}, words {why['words']:.0%}; first stage: {_weights(why['terms'])}")
            if why.get("query_words"):
                show(f"{'':13}meets: {_weights(why['query_words'])}")
            if why.get("keywords"):
                show(f"{'':13}keywords: {_weights(why['keywords'])}")
            for place, row in enumerate(why.get("regions", [])):
                show(f"{'':13}{'' if place else 'regions:':10}" + " ".join(f"{cell:.2f}" for cell in row))


def _weights(weights: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {weight:.2f}" for name, weight in sorted(weights.items(), key=lambda pair: -pair[1]) if weight
    )


@click.command()
@click.option("--threshold", type=float, help="The least cosine between near-identical images.")
@with_collection
def duplicates(collection: "Collection", as_json: bool, threshold: float | None) -> None:
    """Group near-identical images."""
    groups = collection.duplicates() if threshold is None else collection.duplicates(threshold)
    if as_json:
        return show_json({"groups": groups})
    for group in groups:
        for item in group:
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
def tag(collection: "Collection", as_json: bool, ids: tuple[str, ...], vocabulary: Path | None, **options: Any) -> None:
    """Suggest keywords for the given items, or for all."""
    from crosslens.sources.queries import read_lines

    words = [line for _, line in read_lines(vocabulary)] if vocabulary else None
    for name, suggestions in collection.tag(ids, vocabulary=words, **options).items():
        if as_json:
            show_json(
                {
                    "id": name,
                    "suggestions": [{"keyword": word, "score": round(score, 4)} for word, score in suggestions],
                }
            )
        else:
            show(f"{name}: {', '.join(word for word, _ in suggestions)}")


COMMANDS = (search, duplicates, tag)
