"""Commands that train, measure and switch models."""

import dataclasses
from typing import TYPE_CHECKING, Any

import click

from crosslens.cli.shared import finetune_option, say, settings_option, show, show_json, with_collection
from crosslens.cli.verdict import show_report

if TYPE_CHECKING:
    from crosslens.collection import Collection
    from crosslens.saved_models import Models


@click.command()
@click.option("--method", default="auto", show_default=True, help="Such as dscmr, relation, qdcmh, amc or my.py:Class.")
@click.option("--clicks", metavar="FILE", multiple=True, help="Import a click log first.")
@click.option(
    "--from",
    "learn_from",
    type=click.Choice(["clicks", "labels", "captions"]),
    help="By default, all that there is. Marks count as clicks.",
)
@click.option("--bits", type=int, help="Learn binary codes of this length.")
@finetune_option
@click.option("--name", help="What to call the model.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@settings_option
@with_collection
def train(collection: Collection, as_json: bool, clicks: tuple[str, ...], **options: Any) -> None:
    """Fit a model, and use it if it wins on held-out data."""
    for log in clicks[:-1]:
        say(collection.import_clicks(log))
    report = collection.train(clicks=clicks[-1] if clicks else None, **options)
    if as_json:
        show_json(report)
    else:
        show_report(dataclasses.asdict(report))
        name = report.name
        show("`crosslens models use previous` goes back." if report.activated else f"`--model {name}` uses it anyway.")


@click.command()
@click.option("--model", metavar="NAME", help="A saved model, instead of the active one.")
@click.option("--split", type=click.Choice(["train", "val", "test", "all"]), default="test", show_default=True)
@click.option("--relevance", type=click.Choice(["label", "pair"]), help="By default, label if there are labels.")
@click.option("--gallery", type=click.Choice(["split", "rest"]), default="split", help="What the split's queries rank.")
@click.option("--queries", metavar="FILE", help="Lines of id, tab, text.")
@click.option("--qrels", metavar="FILE", help="Judgements, in TREC's or Clickture's layout.")
@click.option("--judged-only", is_flag=True, help="Rank only each query's judged items, as Clickture does.")
@click.option("--mode", type=click.Choice(["hybrid", "visual", "keyword"]), help="How judged queries are searched.")
@click.option("--measure", "measures", metavar="NAME", multiple=True, help="Such as map_min@100 or precision@500.")
@with_collection
def evaluate(collection: Collection, as_json: bool, **options: Any) -> None:
    """Score a model on held-out items or judged queries."""
    result = collection.evaluate(**options)
    if as_json:
        show_json(result)
    else:
        _show_evaluation(result)


def show_measures(title: str, result: dict[str, Any]) -> None:
    """Print a row for each measure and a column for each direction."""
    columns = {name.replace("_", " "): result[name] for name in ("image_to_text", "text_to_image") if name in result}
    show(f"{title:26}" + "".join(f"{name:>15}" for name in columns))
    text_to_image = result["text_to_image"]
    queries_kept = text_to_image.get("queries_kept", {})
    measures = [name for name, value in text_to_image.items() if not isinstance(value, dict)]
    for name in measures:
        cells = "".join(f"{_cell(column[name]):>15}" for column in columns.values())
        note = f"  ({queries_kept[name]} queries kept)" if name in queries_kept else ""
        show(f"{name:26}{cells}{note}")


def _show_evaluation(result: dict[str, Any]) -> None:
    from crosslens.evaluation.significance import Comparison

    show_measures(result["model"], result)
    if gain := result.get("against_zero_shot"):
        measure = gain.pop("measure")
        show(f"{measure}, zero-shot → {result['model']}: {Comparison(**gain)}")
    if (logged := result.get("training_log")) and logged["queries"]:
        others = f"{logged['measure']} on the others: {_cell(logged['others'])}"
        show(f"{logged['queries']:,} of these queries are in the training log. {others}")


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


@click.command()
@click.argument("action", type=click.Choice(["show", "use", "remove", "compare", "stop"]), required=False)
@click.argument("name", required=False)
@click.argument("other", required=False)
@with_collection
def models(collection: Collection, as_json: bool, action: str | None, name: str | None, other: str | None) -> None:
    """List the models, show one's verdict, switch to one, or remove one. `use previous` rolls back.

    `compare` has the servers interleave two models, or one and the active one, until `stop` or `use`.
    """
    if action not in (None, "stop") and not name:
        raise click.UsageError(f"Name the model to {action}.")
    if (other and action != "compare") or (name and action == "stop"):
        raise click.UsageError(f"`{action}` takes {'no' if action == 'stop' else 'one'} name.")
    saved = collection.models
    if name and action == "show":
        manifest = saved.manifest(name)
        if as_json:
            show_json(manifest)
        elif manifest.results:
            show_report(manifest.results)
        else:
            show(f"{manifest.name} is the untrained search, and has no verdict.")
        return
    if name and action == "use":
        saved.use(name)
    elif name and action == "remove":
        saved.remove(name)
    elif name and action == "compare":
        saved.compare(*((name, other) if other else (saved.active, name)))
    elif action == "stop":
        saved.stop()
    _list_models(saved, as_json)


def _list_models(saved: Models, as_json: bool) -> None:
    active, comparison = saved.active, saved.comparison
    manifests = saved.manifests()
    if as_json:
        show_json(
            {"active": active, "models": manifests, "comparing": comparison and [comparison.first, comparison.second]}
        )
        return
    for model in manifests:
        description = "the encoder and the items' words, untrained"
        if results := model.results:
            score = f"validation {results['measure']} {results['validation']['after']:.3f}"
            tuned = ", tuned encoder" if any(model.tuning) else ""
            description = f"{model.method} on {model.learned_from}{tuned}, {score}, {model.created}"
        marker = "*" if model.name == active else " "
        show(f"{marker} {model.name:20} {description}")
    if comparison:
        show(f"Servers are comparing {comparison.first} with {comparison.second}. `crosslens report` has the score.")


COMMANDS = (train, evaluate, models)
