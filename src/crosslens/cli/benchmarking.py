"""The `benchmark` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crosslens.cli.shared import (
    finetune_option,
    name_value_pairs,
    progress_bar,
    say,
    settings_option,
    show,
    show_json,
    with_collection,
)

if TYPE_CHECKING:
    from crosslens.collection import Collection


@click.command()
@click.argument("source")
@click.option("--methods", metavar="A,B", help="Names, or my.py:Class. The others are compared with the first.")
@click.option(
    "--recipe",
    metavar="NAME",
    help="A paper's encoder, methods and protocol: dscmr, relation, qdcmh, amc or amc-captions.",
)
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True)
@click.option("--report", type=Path, metavar="FILE.html", help="Write tables and plots to one page.")
@click.option("--latex", is_flag=True, help="Print the table as LaTeX.")
@click.option(
    "--measure", metavar="NAME", help="The table's measure. By default map, hit@1 for pairs, ndcg@10 for clicks."
)
@click.option("--resplit", is_flag=True, help="Draw a new 80/10/10 split for each seed.")
@click.option("--test-size", type=click.IntRange(1), help="Draw this many test items, as hashing papers do.")
@click.option("--train-size", type=click.IntRange(1), help="Train and validate on only this many items.")
@click.option("--relevance", type=click.Choice(["label", "pair"]), help="By default, label if there are labels.")
@click.option(
    "--gallery",
    type=click.Choice(["split", "rest", "fused"]),
    help="By default rest, if the first method hashes or the files have a database.",
)
@click.option("--refit", is_flag=True, help="Train again with the validation items, once they have chosen.")
@click.option(
    "--trials", type=click.IntRange(1, 9), help="Trainings for each method. By default, the most that one has."
)
@click.option("--label-noise", type=click.FloatRange(0, 1), default=0, help="Make this share of training labels wrong.")
@click.option(
    "--array",
    "arrays",
    metavar="ROLE=NAME",
    multiple=True,
    callback=name_value_pairs,
    help="Name a feature file's array.",
)
@click.option("--export", type=Path, metavar="DIR", help="Write each query's scores, the curves, and vectors or codes.")
@click.option("--bits", type=int, help="The length of codes.")
@finetune_option
@settings_option
@click.option(
    "--sweep", metavar="NAME=A,B", multiple=True, callback=name_value_pairs, help="Try each value of a setting."
)
@click.option("--clicks", type=Path, metavar="FILE", help="Learn from this log, and score against --qrels.")
@click.option("--queries", type=Path, metavar="FILE", help="Lines of id, tab, text.")
@click.option("--qrels", type=Path, metavar="FILE", help="Judgements, in TREC's or Clickture's layout.")
@click.option("--judged-only", is_flag=True, help="Rank only each query's judged items, as Clickture does.")
@click.option("--images", metavar="DIR", help="The folder that the source's image paths start from.")
@click.option("--encoder", metavar="NAME", help="As for `index`.")
@with_collection
def benchmark(collection: Collection, as_json: bool, latex: bool, report: Path | None, **options: Any) -> None:
    """Split, train, evaluate and compare methods on any source, or on feature files."""
    from crosslens.files import replacing
    from crosslens.research.benchmark import Benchmark
    from crosslens.store.sqlite import storage_errors

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("End the report's name with .html.")
    options = _benchmark_options(options)
    with storage_errors(collection.path):
        results = Benchmark(workspace=collection.path / "benchmarks", progress=progress_bar, **options).run()
        if as_json:
            show_json(results.as_json())
        else:
            table = results.as_latex() if latex else results.as_text()
            for line in table.split("\n"):
                show(line)
        if report:
            from crosslens.research.report import report_page

            with replacing(report) as draft:
                draft.write_text(report_page(results), "utf-8", "replace")
            say(f"Wrote {report}")


def _benchmark_options(options: dict[str, Any]) -> dict[str, Any]:
    """Convert the command's options to the arguments of `Benchmark`, filling them in from any recipe."""
    from crosslens.research.recipes import with_recipe

    for name in ("sweep", "arrays"):
        if len(dict(options[name])) < len(options[name]):
            raise click.UsageError("A swept setting or an array's role is named twice. Name each once.")
    options["sweep"] = {name: [value.strip() for value in values.split(",")] for name, values in options["sweep"]}
    options["arrays"] = dict(options["arrays"])
    for name in ("bits", "finetune"):
        value = options.pop(name)
        if value is not None:
            options["settings"][name] = value
    methods = (options["methods"] or "").split(",")
    options["methods"] = [name.strip() for name in methods if name.strip()]
    if recipe := options.pop("recipe"):
        options = with_recipe(recipe, options)
    index_options = {name: options.pop(name) for name in ("images", "encoder")}
    options["index_options"] = {name: value for name, value in index_options.items() if value}
    options["methods"] = options["methods"] or ["auto"]
    return options
