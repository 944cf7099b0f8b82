"""Commands that teach at once, with no training: labels and marks."""

from typing import TYPE_CHECKING

import click

from crosslens.cli.shared import counted, say, show, show_json, show_result, with_collection

if TYPE_CHECKING:
    from crosslens.collection import Collection


@click.command()
@click.argument("name")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--not", "counter_examples", metavar="ID", multiple=True, help="An item that is not NAME.")
@click.option("--remove", is_flag=True, help="Take the label, or the counter-example, back.")
@click.option("-k", type=click.IntRange(1), help="With no ID: how many items to offer.  [default: 10]")
@with_collection
def label(
    collection: Collection,
    as_json: bool,
    name: str,
    ids: tuple[str, ...],
    counter_examples: tuple[str, ...],
    remove: bool,
    k: int | None,
) -> None:
    """Label items, so that a search for NAME finds them and their like. With no ID, offer items to confirm."""
    if not name.strip():
        raise click.UsageError("The label is empty.")
    if not (ids or counter_examples):
        if remove:
            raise click.UsageError("Name the items to take the label from.")
        return _offer(collection, as_json, name, k or 10)
    if k:
        raise click.UsageError("-k is the number of items to offer, and goes with no ID.")
    change = {"remove" if remove else "add": [name]}
    changed = collection.label(ids, **change, counter_examples=counter_examples)
    if remove and not changed:
        raise click.ClickException(f"None of these is an example or a counter-example of {name}.")
    text = f"{'Took back' if remove else 'Taught'} {name} on {counted(changed, 'item')}"
    if unchanged := len({*ids, *counter_examples}) - changed:
        text += f"; {unchanged:,} needed no change"
    return show_result(as_json, {"label": name, "changed": changed}, text)


def _offer(collection: Collection, as_json: bool, name: str, k: int) -> None:
    candidates = collection.to_confirm(name, k=k)
    if as_json:
        return show_json({"label": name, "to_confirm": candidates})
    say(f"Which of these are {name}? Label those, and give the others to --not." if candidates else "None is left.")
    for candidate in candidates:
        likely, title = "likely" if candidate.likely else "unlikely", next(iter(candidate.captions), "")
        show(f"{candidate.score:7.3f} {likely:8} {candidate.id}  {title[:100]}".rstrip())
    return None


@click.command()
@click.argument("query", required=False)
@click.option("--right", metavar="ID", multiple=True, help="Put this item first.")
@click.option("--wrong", metavar="ID", multiple=True, help="Leave this item out.")
@click.option("--undo", metavar="ID", multiple=True, help="Take this item's mark back.")
@click.option("--clear", is_flag=True, help="Take all of the query's marks back.")
@with_collection
def mark(
    collection: Collection,
    as_json: bool,
    query: str | None,
    right: tuple[str, ...],
    wrong: tuple[str, ...],
    undo: tuple[str, ...],
    clear: bool,
) -> None:
    """Correct one query's results, and list its marks. With no QUERY, list all marks."""
    actions = sum(map(bool, (right or wrong, undo, clear)))
    if actions > 1:
        raise click.UsageError("Mark, undo or clear, but one at a time.")
    if actions and query is None:
        raise click.UsageError("Give the query that the marks are for.")
    if query is not None and (right or wrong):
        collection.mark(query, right=right, wrong=wrong)
    elif query is not None and actions:
        say(f"Took back {counted(collection.unmark(query, undo or None), 'mark')}")
    marks = collection.marks(query)
    if as_json:
        return show_json({"marks": marks})
    if not (marks or actions):
        say("There are no marks.")
    for one in marks:
        show(f"{'right' if one.right else 'wrong'}  {one.date[:10]}  {one.id}  for {one.query}")
    return None


COMMANDS = (label, mark)
