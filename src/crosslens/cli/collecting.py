"""Commands that build a collection and look after it."""

import codecs
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from crosslens.cli.shared import counted, name_value_pairs, say, show, show_json, with_collection
from crosslens.errors import UNALIGNED

if TYPE_CHECKING:
    from crosslens.collection import Collection

_SKIPS_SHOWN = 10


def _columns(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, list[str]] | None:
    columns = defaultdict(list)
    for role, name in name_value_pairs(context, option, pairs):
        columns[role].append(name)
    return dict(columns) or None


def _encoding(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    try:
        return name and codecs.lookup(name).name
    except LookupError as error:
        raise click.BadParameter(f"{error}.") from error


@click.command()
@click.argument("source")
@click.option("--images", metavar="DIR", help="The folder that a table's image paths start from.")
@click.option(
    "--encoder", metavar="NAME", help="A model on the hub (NAME or NAME@REVISION), its folder, or a pair: IMAGE+TEXT."
)
@click.option("--device", metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")
@click.option("--ray", metavar="ADDRESS", help="Encode on a Ray cluster. `local` starts one.")
@click.option("--preset", type=click.Choice(["default", "fast"]), help="`fast` trades recall for speed.")
@click.option(
    "--column",
    "columns",
    metavar="ROLE=NAME",
    multiple=True,
    callback=_columns,
    help="Use a column as image, id, caption, keywords, label or split. `ROLE=` uses none.",
)
@click.option("--folder-labels/--no-folder-labels", default=None, help="Label each image with its folder's name.")
@click.option("--encoding", callback=_encoding, help="The encoding of tables and sidecars, if not UTF-8.")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2024.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="How to read 1.234.")
@with_collection
def index(collection: "Collection", as_json: bool, source: str, **options: Any) -> None:
    """Add or refresh a folder, table, annotation file, shard or s3:// address."""
    report = collection.index(source, **{name: value for name, value in options.items() if value is not None})
    if (
        collection.has_images()
        and not collection.searchers().spec().aligned
        and collection.models.active == "zero-shot"
    ):
        say(UNALIGNED)
    if as_json:
        return show_json(report)
    for skipped in report.skipped[:_SKIPS_SHOWN]:
        say(f"Skipped {skipped.path}: {skipped.reason}")
    if len(report.skipped) > _SKIPS_SHOWN:
        say("`crosslens status` lists the rest.")
    counts = {name: getattr(report, name) for name in ("added", "updated", "renamed", "removed", "unchanged")}
    counts["skipped"] = len(report.skipped)
    return show(f"{report.source}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items() if count))


@click.command()
@with_collection
def status(collection: "Collection", as_json: bool) -> None:
    """Show counts, sources and skipped files."""
    found = collection.status()
    if as_json:
        return show_json(found)
    show(f"{found.path}: {counted(found.items, 'item')}, {counted(found.captions, 'caption')}")
    if found.captions_pending:
        show(f"Not yet encoded: {counted(found.captions_pending, 'caption')}; `crosslens index` finishes them")
    if found.missing:
        show(f"Missing, and kept in case they return: {counted(found.missing, 'item')}")
    if found.encoder:
        show(f"Encoder: {found.encoder.name}, preset {found.encoder.preset}")
        show(f"Model: {found.model}; {counted(len(found.labels), 'label')}, {counted(found.clicks, 'click')}")
        show(f"Filters: {', '.join(found.fields)}")
    for source in found.sources:
        state = "" if source["reachable"] else ", not reachable now"
        show(f"Source {source['name']}: {source['location']} ({counted(source['items'], 'item')}{state})")
    for skipped in found.skipped:
        show(f"Skipped {skipped.path}: {skipped.reason}")
    return None


@click.command()
@click.argument("source")
@with_collection
def remove(collection: "Collection", as_json: bool, source: str) -> None:
    """Forget a source, by path or name. Its files are not touched."""
    count = collection.remove(source)
    show_json({"removed": count}) if as_json else show(f"Forgot {source} and {counted(count, 'item')}")


@click.command()
@click.argument("file")
@click.option("--model", metavar="NAME", help="Add this model's vectors or codes, instead of the active one's.")
@with_collection
def export(collection: "Collection", as_json: bool, file: str, model: str | None) -> None:
    """Write items and vectors to a Parquet file."""
    count = collection.export(file, model=model)
    show_json({"items": count, "path": file}) if as_json else show(f"Wrote {counted(count, 'item')} to {file}")


COMMANDS = (index, status, remove, export)
