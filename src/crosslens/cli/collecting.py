"""Commands that build a collection and look after it."""

import codecs
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from crosslens.cli import reports
from crosslens.cli.shared import counted, name_value_pairs, say, show, show_json, show_result, with_collection
from crosslens.errors import UNALIGNED, CrosslensError, NeedsForceError, UnavailableError

if TYPE_CHECKING:
    from crosslens.collection import Collection
    from crosslens.ingest.tally import IndexReport

_IDS_SHOWN = 10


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


def encoder_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that say what to encode with, and where."""
    options = [
        click.option(
            "--encoder",
            metavar="NAME",
            help="A model on the hub (NAME or NAME@REVISION), its folder, or a pair: IMAGE+TEXT.",
        ),
        click.option("--device", metavar="NAME", help="auto, cpu, cuda, cuda:N or mps."),
        click.option("--ray", metavar="ADDRESS", help="Encode on a Ray cluster. `local` starts one."),
        click.option("--preset", type=click.Choice(["default", "fast"]), help="`fast` trades recall for speed."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _warn_if_unaligned(collection: Collection) -> None:
    encoder = collection.encoder
    if encoder and not encoder.aligned and collection.models.active == "zero-shot":
        say(UNALIGNED)


@click.command()
@click.argument("source")
@click.option("--images", metavar="DIR", help="The folder of a table's images, or of copies of its URLs.")
@click.option("--name", help="The source that this is the next version of, or a name for a new one.")
@click.option("--partial", is_flag=True, help="The table holds only changes: update items by id, and remove nothing.")
@click.option("--force", is_flag=True, help="Accept a table that is cut off, or removing over a third of the source.")
@click.option("--watch", is_flag=True, help="Go on running, and index each change to the folder or table.")
@click.option("--allow-private", is_flag=True, help="Download image URLs from private addresses too.")
@click.option("--recheck-images", is_flag=True, help="Ask whether each downloaded image has changed, however many.")
@encoder_options
@click.option(
    "--column",
    "columns",
    metavar="ROLE=NAME",
    multiple=True,
    callback=_columns,
    help="Use a column as image, id, group, caption, keywords, label or split. `ROLE=` uses none.",
)
@click.option("--folder-labels/--no-folder-labels", default=None, help="Label each image with its folder's name.")
@click.option("--encoding", callback=_encoding, help="The encoding of tables and sidecars, if not UTF-8.")
@click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="How to read 01/02/2024.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="How to read 1.234.")
@with_collection
def index(collection: Collection, as_json: bool, source: str, watch: bool, **options: Any) -> None:
    """Add or refresh a folder, table, shop's export, annotation file, shard or s3:// address."""
    if watch:
        return _watch(collection, as_json, source, _given(options))
    report = collection.index(source, **_given(options))
    _warn_if_unaligned(collection)
    return show_json(report) if as_json else reports.show_index(report, is_delta=options["partial"])


def _watched(collection: Collection, source: str, options: dict[str, Any]) -> Iterator[IndexReport | CrosslensError]:
    """Start again whenever the database has been out of reach."""
    is_reported = False
    while True:
        try:
            for outcome in collection.watch(source, **options):
                options, is_reported = options | {"force": False}, False
                yield outcome
            return
        except UnavailableError as error:
            if not is_reported:
                yield error
            is_reported = True
            time.sleep(1)


def _watch(collection: Collection, as_json: bool, source: str, options: dict[str, Any]) -> None:
    with suppress(KeyboardInterrupt):
        for number, outcome in enumerate(_watched(collection, source, options)):
            if isinstance(outcome, CrosslensError):
                show_json({"error": str(outcome)}) if as_json else say(f"Not indexed: {outcome}")
            elif as_json:
                show_json(outcome)
            else:
                reports.show_index(outcome)
            if not number and not as_json:
                say("Watching for changes (Ctrl+C stops)")


@click.command()
@with_collection
def status(collection: Collection, as_json: bool) -> None:
    """Show counts, sources and skipped files."""
    found = collection.status()
    if as_json:
        return show_json(found)
    show(f"{found.path}: {counted(found.items, 'item')}, {counted(found.captions, 'caption')}")
    if found.captions_pending:
        show(f"Not yet encoded: {counted(found.captions_pending, 'caption')}; `crosslens index` finishes them")
    if found.missing:
        show(f"Missing, and kept in case they return: {counted(found.missing, 'item')}")
    if found.deleted:
        examples = ", ".join(found.deleted_ids[:_IDS_SHOWN]) + (", …" if found.deleted > _IDS_SHOWN else "")
        show(f"Deleted, until `crosslens revert ID`: {counted(found.deleted, 'item')} ({examples})")
    if found.building:
        show(f"Moving to {found.building.name}, preset {found.building.preset}; `crosslens reencode` finishes that")
    if found.encoder:
        show(f"Encoder: {found.encoder.name}, preset {found.encoder.preset}")
        show(f"Model: {found.model}; {counted(len(found.labels), 'label')}, {counted(found.clicks, 'click')}")
        show(f"Filters: {', '.join(found.fields)}")
    for source in found.sources:
        state = "" if source["reachable"] else ", not reachable now"
        show(f"Source {source['name']}: {source['location']} ({counted(source['items'], 'item')}{state})")
    for skipped in found.skipped:
        show(f"Skipped {skipped.path}: {skipped.reason}")
    reports.show_passed_over(found.passed_over, show)
    return None


@click.command()
@click.argument("source")
@click.option("--force", is_flag=True, help="Erase its items' labels, edits and clicks without asking.")
@with_collection
def remove(collection: Collection, as_json: bool, source: str, force: bool) -> None:
    """Forget a source, by path or name. Its files are not touched."""
    try:
        count = collection.remove(source, force=force)
    except NeedsForceError as error:
        if as_json or not sys.stdin.isatty():
            raise
        say(error)
        click.confirm("Erase them?", abort=True, err=True)
        count = collection.remove(source, force=True)
    show_result(as_json, {"removed": count}, f"Forgot {source} and {counted(count, 'item')}")


@click.command()
@click.argument("id")
@click.option("--part", "parts", metavar="NAME", multiple=True, help="Only captions, keywords, labels or one field.")
@with_collection
def revert(collection: Collection, as_json: bool, id: str, parts: tuple[str, ...]) -> None:
    """Bring a deleted item back, or hand an item's edited parts back to its source."""
    item = collection.revert(id, parts=parts)
    show_result(as_json, item, f"Reverted {item.id}")


@click.command()
@encoder_options
@click.option("--force", is_flag=True, help="Switch even if some images cannot be read.")
@with_collection
def reencode(collection: Collection, as_json: bool, **options: Any) -> None:
    """Move the collection to another encoder or preset, while searches go on. It resumes if it is stopped."""
    report = collection.reencode(**_given(options))
    _warn_if_unaligned(collection)
    if as_json:
        return show_json(report)
    encoder = f"{report.encoder.name}, preset {report.encoder.preset}"
    if report.encoder == report.previous:
        return show(f"The collection has {encoder} already.")
    show(f"Moved {counted(report.items, 'item')} to {encoder}.")
    if report.unread:
        show(f"Not read, and found by their words until `index` can: {counted(report.unread, 'image')}")
    if report.retrain:
        show(f"These models need training again, so zero-shot is active: {', '.join(report.retrain)}")
    return None


@click.command()
@click.argument("target", envvar="CROSSLENS_COPY_TO")
@with_collection
def copy(collection: Collection, as_json: bool, target: str) -> None:
    """Copy the whole collection to a new folder or to postgresql://..., even while it is in use."""
    found = collection.copy(target).status()
    show_result(
        as_json, {"items": found.items, "path": found.path}, f"Copied {counted(found.items, 'item')} to {found.path}"
    )


@click.command()
@click.argument("file")
@click.option("--model", metavar="NAME", help="Add this model's vectors or codes, instead of the active one's.")
@with_collection
def export(collection: Collection, as_json: bool, file: str, model: str | None) -> None:
    """Write items and vectors to a Parquet file."""
    count = collection.export(file, model=model)
    show_result(as_json, {"items": count, "path": file}, f"Wrote {counted(count, 'item')} to {file}")


@click.command("export-xmp")
@click.argument("folder", required=False)
@click.option("--beside", is_flag=True, help="Write each sidecar beside its original, instead of under FOLDER.")
@with_collection
def export_xmp(collection: Collection, as_json: bool, folder: str | None, beside: bool) -> None:
    """Write labels and edited keywords as XMP sidecars. No file is replaced."""
    if beside == bool(folder):
        raise click.UsageError("Give either a FOLDER or --beside.")
    report = collection.outputs.write_sidecars(folder)
    if not (report.written or report.unchanged or report.skipped):
        say("No item has a label or edited keywords.")
    show_json(report) if as_json else reports.show_output(report, "sidecar", folder or "the originals' folders")


COMMANDS = (index, status, remove, revert, reencode, copy, export, export_xmp)
