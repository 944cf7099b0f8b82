"""Commands about what people search for."""

import re
from typing import TYPE_CHECKING

import click

from crosslens.cli.shared import say, show, show_json, show_result, with_collection

if TYPE_CHECKING:
    from crosslens.collection import Collection
    from crosslens.report import Standing


@click.command()
@click.option("--days", type=click.FloatRange(0, min_open=True), default=30, show_default=True, help="How far back.")
@click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="The length of each list.")
@with_collection
def report(collection: Collection, as_json: bool, days: float, k: int) -> None:
    """Show what people searched for, what found nothing, and how live models compare."""
    found = collection.report(days=days, k=k)
    if as_json:
        return show_json(found)
    counts = f"{found.unmatched:,} had no match, and {found.clicked:,} had a click"
    show(f"Of {found.searches:,} searches in the last {days:g} days, {counts}.")
    if not found.searches:
        say("Searches are logged by `serve`, and on a public server only with --public-clicks.")
    for title, lines in (("Top queries", found.top), ("No match", found.no_match), ("No click", found.no_click)):
        if lines:
            show()
            show(f"{title:<12}{'searches':>9}{'no match':>10}{'clicked':>9}")
        for line in lines:
            show(f"{line.searches:21,}{line.unmatched:10,}{line.clicked:9,}  {line.query}")
    if found.comparison:
        show()
        _show_standing(found.comparison)
    return None


def _show_standing(standing: Standing) -> None:
    (first, second), (low, high) = standing.models, standing.interval
    state = "running" if standing.running else "ended"
    show(f"{first} against {second}, from {standing.started[:10]}, {state}: {standing.searches:,} searches")
    if standing.share is not None:
        wins = f"{second} won {standing.wins[1]:,} and lost {standing.wins[0]:,}"
        show(f"{wins}: {standing.share:.1%} (95% interval {low:.1%} to {high:.1%}, however often you look)")
    if standing.winner:
        show(f"{standing.winner} is better. `crosslens models use {standing.winner}` gives it to everyone.")
    else:
        show("No winner yet." if standing.running else "There was no winner.")


@click.command()
@click.argument("action", type=click.Choice(["import", "export", "expire"]))
@click.argument("argument", metavar="FILE|DAYS")
@with_collection
def events(collection: Collection, as_json: bool, action: str, argument: str) -> None:
    """Import a click log, export the searches and events as JSON Lines, or delete those older than DAYS."""
    if action == "import":
        read = collection.import_clicks(argument)
        show_result(as_json, read, str(read))
    elif action == "export":
        count = collection.events.export(argument)
        show_result(as_json, {"searches": count, "path": argument}, f"Searches written to {argument}: {count:,}")
    elif not re.fullmatch(r"\d{1,6}(\.\d+)?", argument):
        raise click.UsageError("Give the number of days to keep, as in `events expire 180`.")
    else:
        count = collection.events.expire(float(argument))
        show_result(as_json, {"expired": count}, f"Searches deleted, with their events: {count:,}")


COMMANDS = (report, events)
