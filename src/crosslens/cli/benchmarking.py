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
@click.option("--methods", metavar="A,B", help="The first is the one that the others are compared with.")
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
@click.option("--train-size", type=click.IntRange(1), help="With --test-size: train on this many of the rest.")
@click.option("--relevance", type=click.Choice(["label", "pair"]), help="By default, label if there are labels.")
@click.option("--gallery", type=click.Choice(["split", "rest"]), help="By default, rest for hashing methods.")
@click.option("--bits", type=int, help="The length of codes.")
@finetune_option
@settings_option
@click.option(
    "--sweep", metavar="NAME=A,B", multiple=True, callback=name_value_pairs, help="Try each value of one setting."
)
@click.option("--clicks", type=Path, metavar="FILE", help="Learn from this log, and score against --qrels.")
@click.option("--queries", type=Path, metavar="FILE", help="Lines of id, tab, text.")
@click.option("--qrels", type=Path, metavar="FILE", help="Judgements, in TREC's or Clickture's layout.")
@click.option("--judged-only", is_flag=True, help="Rank only each query's judged items, as Clickture does.")
@click.option("--images", metavar="DIR", help="The folder that the source's image paths start from.")
@click.option("--encoder", metavar="NAME", help="As for `index`.")
@with_collection
def benchmark(collection: Collection, as_json: bool, latex: bool, report: Path | None, **options: Any) -> None:
    """Split, train, evaluate and compare methods on any source, or on .mat or .npz features."""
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

    sweeps = options.pop("sweep")
    if len(sweeps) > 1:
        raise click.UsageError("Sweep one setting at a time.")
    options["sweep"] = None
    if sweeps:
        setting, values = sweeps[0]
        options["sweep"] = (setting, values.split(","))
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
