"""One self-contained HTML page of a benchmark's tables and plots."""

import base64
import html
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from crosslens.research.results import ARROWS, SHARES, TOP_N, Results, Run

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; color: #1c1f24 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } div { overflow-x: auto }
td, th { padding: .3em .8em; border-bottom: 1px solid #dde; text-align: left; white-space: nowrap }
img { max-width: 100% } h2 { margin-top: 2em }"""
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{style}</style>
<h1>{title}</h1><p>Test data; mean ± standard deviation over the seeds ({seeds}).
Validation data chose all settings and epochs.</p>{sections}</html>"""
_PLOTS = {"axes.spines.top": False, "axes.spines.right": False, "font.size": 9, "text.parse_math": False}
_MOST_CLASSES = 40
Groups = dict[str, list[Run]]


def report_page(results: Results) -> str:
    """Return the page."""
    groups, summary = results.by_title(), results.as_json()
    sections = [_table(results.table())]
    for way, arrow in ARROWS.items():
        if way in results.runs[0].scores:
            names = list(next(iter(summary["methods"].values()))[way])
            rows = [
                [name, *(f"{entry[way][name]['mean'] or 0:.3f}" for entry in summary["methods"].values())]
                for name in names
                if "queries" not in name
            ]
            sections.append(
                f"<details><summary>All measures, {arrow}</summary>{_table([['', *groups], *rows])}</details>"
            )
    with rc_context(_PLOTS):  # type: ignore[arg-type]
        for draw in (_sweep, _curves, _radius, _losses, _classes, _maps):
            sections += [
                f"<h2>{html.escape(title)}</h2>{_image(figure, title)}"
                for title, figure in draw(groups, results.measure)
            ]
    title = html.escape(f"crosslens benchmark: {results.source}")
    return _PAGE.format(title=title, style=_STYLE, seeds=summary["seeds"], sections="".join(sections))


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
    )
    return f"<div><table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table></div>"


def _image(figure: Figure, description: str) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg")
    content = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/svg+xml;base64,{content}">'


def _panels(count: int, columns: int = 3, height: float = 3.0) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((min(11, 5.5 * columns), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _mean(runs: list[Run], way: str, name: str) -> float:
    return float(np.mean([run.scores[way].mean(name) or 0 for run in runs]))


def _sweep(groups: Groups, measure: str) -> Iterator[tuple[str, Figure]]:
    lines, setting = defaultdict(list), ""
    for runs in groups.values():
        for setting, value in runs[0].swept.items():  # noqa: B007
            lines[runs[0].method].append((str(value), np.mean([_mean(runs, way, measure) for way in runs[0].scores])))
    if lines:
        figure, (axes,) = _panels(1)
        for method, points in lines.items():
            axes.plot(*zip(*points, strict=True), marker="o", label=method)
        axes.set(xlabel=setting, ylabel=f"mean {measure}")
        axes.legend()
        yield f"Sweep of {setting}", figure


def _curves(groups: Groups, measure: str) -> Iterator[tuple[str, Figure]]:
    first = next(iter(groups.values()))[0]
    kinds: list[tuple[str, str, Sequence[float], str, str]] = [
        ("Precision and recall", "precision_at_recall", SHARES, "recall", "precision"),
        ("Precision in the top N", "precision", TOP_N, "N", "precision"),
        ("ROC", "recall_at_fallout", SHARES, "false positive rate", "true positive rate"),
    ]
    for title, name, points, x_label, y_label in kinds:
        figure, panels = _panels(len(first.scores))
        for axes, (way, scores) in zip(panels, first.scores.items(), strict=True):
            xs = [x for x in points if x <= scores.ranked.max()]
            for label, runs in groups.items():
                axes.plot(xs, [_mean(runs, way, f"{name}@{x}") for x in xs], label=label)
            axes.set(
                title=ARROWS[way],
                xlabel=x_label,
                ylabel=y_label,
                ylim=(0, 1.02),
                xscale="log" if x_label == "N" else "linear",
            )
            axes.xaxis.set_major_formatter("{x:g}")
        panels[-1].legend()
        yield title, figure


def _radius(groups: Groups, measure: str) -> Iterator[tuple[str, Figure]]:
    if codes := {label: runs[0] for label, runs in groups.items() if runs[0].scores["text_to_image"].by_radius}:
        figure, panels = _panels(2)
        for axes, (way, arrow) in zip(panels, ARROWS.items(), strict=True):
            for label, run in codes.items():
                axes.plot(
                    run.scores[way].by_radius["recall"], run.scores[way].by_radius["precision"], marker=".", label=label
                )
            axes.set(title=arrow, xlabel="recall", ylabel="precision (0 where nothing is found)")
        panels[-1].legend()
        yield "Precision and recall by Hamming radius, first seed", figure


def _losses(groups: Groups, measure: str) -> Iterator[tuple[str, Figure]]:
    if histories := {label: runs[0].history for label, runs in groups.items() if runs[0].history}:
        figure, panels = _panels(len(histories))
        for axes, (label, history) in zip(panels, histories.items(), strict=True):
            for name, values in history.items():
                axes.plot(
                    range(1, len(values) + 1),
                    values,
                    label=name,
                    **{"color": "black", "linestyle": "--"} if name == "validation" else {},
                )
            axes.set(title=label, xlabel="epoch")
            axes.legend()
        yield "Losses and the validation score, first seed", figure


def _classes(groups: Groups, measure: str) -> Iterator[tuple[str, Figure]]:
    if first := next(iter(groups.values()))[0].by_class:
        names = sorted(first, key=first.__getitem__)[:: 1 + len(first) // (_MOST_CLASSES + 1)]
        figure, (axes,) = _panels(1, height=1 + 0.2 * len(names))
        for label, runs in groups.items():
            axes.plot([runs[0].by_class[name] for name in names], names, "o", label=label, alpha=0.8)
        axes.set(xlabel="AP, both directions", xlim=(0, 1.02))
        axes.grid(axis="y", alpha=0.3)
        figure.legend(loc="outside right upper")
        yield f"AP by class ({len(names)} of {len(first)}), first seed", figure


def _maps(groups: Groups, measure: str) -> Iterator[tuple[str, Figure]]:
    first = next(iter(groups.values()))[0]
    if first.before is None or first.classes is None or len(first.classes) < 5:
        return
    images, texts = first.before
    maps: dict[str, tuple[Any, Any]] = {"before": first.before}
    if images.shape[1] != texts.shape[1]:
        maps = {"images before": (images, texts[:0, :0]), "texts before": (images[:0, :0], texts)}
    maps |= {label: runs[0].after for label, runs in groups.items() if runs[0].after and runs[0].settings}
    figure, panels = _panels(len(maps), height=3.6)
    for axes, (label, sides) in zip(panels, maps.items(), strict=True):
        vectors = np.concatenate([side for side in sides if side.size])
        tsne = TSNE(perplexity=min(30, len(vectors) / 4), metric="cosine", init="random", random_state=0, max_iter=500)
        for points, marker in zip(np.split(tsne.fit_transform(vectors), [len(sides[0])]), "o^", strict=True):
            axes.scatter(
                *points.T,
                c=first.classes[: len(points)] % 20,
                cmap="tab20",
                vmin=0,
                vmax=19,
                marker=marker,
                s=14,
                linewidths=0,
            )
        axes.set(title=label, xticks=[], yticks=[])
    yield "t-SNE of test images (●) and texts (▲), coloured by class", figure
