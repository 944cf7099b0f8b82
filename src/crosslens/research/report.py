"""One self-contained HTML page of a benchmark's tables and plots."""

import base64
import html
import io
from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from crosslens.research.plots import figures
from crosslens.research.results import DIRECTION_LABELS, Results

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; color: #1c1f24 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } div { overflow-x: auto }
td, th { padding: .3em .8em; border-bottom: 1px solid #dde; text-align: left; white-space: nowrap }
img { max-width: 100% } h2 { margin-top: 2em }"""
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{style}</style>
<h1>{title}</h1><p>Test data; mean ± standard deviation over the seeds ({seeds}).
Validation data chose all settings and epochs.</p>{sections}</html>"""
_PLOT_STYLE = {"axes.spines.top": False, "axes.spines.right": False, "font.size": 9, "text.parse_math": False}


def report_page(results: Results) -> str:
    """Return the HTML of a page with the tables and plots of `results`."""
    summary = results.as_json()
    sections = [_table(results.table()), *(f"<p>{html.escape(line)}</p>" for line in results.footnotes())]
    for direction, label in DIRECTION_LABELS.items():
        if direction in results.runs[0].scores:
            table = _table(_all_measures(summary["methods"], direction))
            sections.append(f"<details><summary>All measures, {label}</summary>{table}</details>")
    with rc_context(_PLOT_STYLE):  # type: ignore[arg-type]
        for heading, figure in figures(results):
            sections.append(f"<h2>{html.escape(heading)}</h2>{_image(figure, heading)}")
    title = html.escape(f"crosslens benchmark: {results.source}")
    return _PAGE.format(title=title, style=_STYLE, seeds=summary["seeds"], sections="".join(sections))


def _all_measures(methods: dict[str, Any], direction: str) -> list[list[str]]:
    """Return a heading row of methods, and a row for each measure."""
    columns = [entry[direction] for entry in methods.values()]
    rows = [["", *methods]]
    for name in columns[0]:
        if "queries" not in name:
            rows.append([name, *(f"{column[name]['mean'] or 0:.3f}" for column in columns)])
    return rows


def _table(rows: Sequence[Sequence[str]]) -> str:
    head, *body = rows
    lines = [_row(head, "th"), *(_row(cells, "td") for cells in body)]
    return f"<div><table>{''.join(lines)}</table></div>"


def _row(cells: Sequence[str], tag: str) -> str:
    content = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{content}</tr>"


def _image(figure: Figure, description: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    content = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/svg+xml;base64,{content}">'
