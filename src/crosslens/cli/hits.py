"""Prints the results of a search."""

import os
import sys
from typing import Any

import click

from crosslens.cli.shared import say, show
from crosslens.records import Hit, Results, trec_id

_LONGEST_TITLE = 100
_SHADES = " .+*#"
_INDENT = " " * 13


def show_results(results: Results) -> None:
    """Print each hit's score, id and title, and then the facets. What is said about them goes to standard error."""
    say_notes(results)
    if not results.total:
        say("No good match. These are the nearest:" if results else "Nothing matches.")
    for hit in results:
        title = hit.text or next(iter(hit.captions), "")
        title = title if len(title) <= _LONGEST_TITLE or hit.text else title[: _LONGEST_TITLE - 1] + "…"
        show(f"{hit.score:7.3f} {'weak' if hit.weak else '    '} {hit.id}{_moment(hit)}  {title}".rstrip())
        if hit.explanation:
            _show_explanation(hit, hit.explanation)
    if results.total:
        say(f"{results.total:,} {'match' if results.total == 1 else 'matches'}")
    for name, values in results.facets.items():
        show(f"{name}:")
        for one in values:
            show(f"{one['count']:7,}  {one['value']}")


def _moment(hit: Hit) -> str:
    if not hit.segment or "seconds" not in hit.segment:
        return ""
    minutes, seconds = divmod(round(hit.segment["seconds"]), 60)
    return f" at {minutes}:{seconds:02}" if minutes < 60 else f" at {minutes // 60}:{minutes % 60:02}:{seconds:02}"


def show_paths(results: Results) -> None:
    """Print the path of each hit's matching picture. A pipe gets the bytes that the file system has."""
    say_notes(results)
    for hit in results:
        path = hit.paths[hit.segment["picture"]] if hit.segment else hit.path
        if path is None:
            say(f"{hit.id} is left out, since it has no picture.")
        elif "\n" in path:
            say(f"{hit.id} is left out, since its path would read as two. --json has it.")
        elif sys.stdout.isatty():
            show(path)
        else:
            click.echo(os.fsencode(path))
    if weak := sum(hit.weak for hit in results):
        say(f"Weak hits among these: {weak:,}. --matches leaves them out.")


def show_run(query_id: str, results: Results) -> None:
    """Print lines of a TREC run file."""
    say_notes(results)
    for rank, hit in enumerate(results, results.offset + 1):
        name = trec_id(hit.id) + ("" if hit.text is None else f"#{hit.captions.index(hit.text)}")
        show(f"{trec_id(query_id)} Q0 {name} {rank} {hit.score} crosslens")


def say_notes(results: Results) -> None:
    """Print how the query was read."""
    if results.corrected:
        say(f"Searched for: {results.corrected} (--literal takes the words as typed)")
    if results.understood:
        say(f"Understood: {', '.join(results.understood)} (--literal turns this off)")
    if results.concepts:
        say(f"Learned from the labels: {', '.join(results.concepts)}")
    for hint in results.hints:
        say(hint)


def _show_explanation(hit: Hit, why: dict[str, Any]) -> None:
    show(f"{_INDENT}pixels {why['pixels']:.0%}, words {why['words']:.0%}; first stage: {_weights(why['terms'])}")
    if why.get("query_words"):
        show(f"{_INDENT}meets: {_weights(why['query_words'])}")
    if why.get("keywords"):
        show(f"{_INDENT}keywords: {_weights(why['keywords'])}")
    for place, row in enumerate(why.get("regions", [])):
        show(f"{_INDENT}{'' if place else 'regions:':10}" + " ".join(f"{cell:.2f}" for cell in row))
    if hit.segment and "box" in hit.segment:
        show(f"{_INDENT}box: {','.join(f'{edge:.2f}' for edge in hit.segment['box'])}")
        for row in why["heat_map"]:
            show(f"{_INDENT}|" + "".join(2 * _SHADES[round(heat * (len(_SHADES) - 1))] for heat in row) + "|")


def _weights(weights: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {weight:.2f}" for name, weight in sorted(weights.items(), key=lambda pair: -pair[1]) if weight
    )
