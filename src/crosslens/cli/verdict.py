"""Prints the report of a training, as it is stored with its model."""

from typing import Any

from crosslens.cli.shared import show


def show_report(report: dict[str, Any]) -> None:
    """A model from an earlier release has only some of the parts."""
    from crosslens.evaluation.significance import Comparison

    name, measure = report["name"], report["measure"]
    if len(report["candidates"]) > 1:
        for candidate in report["candidates"]:
            source = candidate.get("source", report["learned_from"])
            regression = f"  ({candidate['spoils']})" if candidate["spoils"] else ""
            score = f"scored {candidate['validation']:.3f} while choosing"
            show(f"Tried {candidate['method']:12} on {source:8} {score}{regression}")
    show(f"Trained {name} on {report['learned_from']}" + (f", {report['date'][:10]}" if "date" in report else ""))
    for use in report.get("used", ()):
        outcome = f"used, by {use['method']}" if use["method"] else f"not in the model: {use['reason']}"
        show(f"  {use['amount']}: {outcome}")
        if use["validation"] and use["source"] != report["learned_from"]:
            show(f"    held out: {Comparison(**use['validation'])}")
    if concepts := report.get("concepts"):
        show(
            f"With no model, map of the labels' names, by the name alone → with its examples: {Comparison(**concepts)}"
        )
    validation = Comparison(**report["validation"])
    show(f"Validation {measure}, {report['against']} → {name}: {validation}, on {validation.queries:,} held out")
    for part in ("gained", "lost"):
        for change in report.get(part, ()):
            show(f"  {part:6} {change['before']:.2f} → {change['after']:.2f}  {change['query'][:80]}")
    if report["test"]:
        show(f"Test {measure}, zero-shot → {name}: {Comparison(**report['test'])}")
    if report.get("checks"):
        show(f"Searches that find their answer, zero-shot → {name}:")
    for check in report.get("checks", ()):
        failure = (
            "  ok" if check["passed"] else f"  FAILED, such as: {'; '.join(text[:40] for text in check['lost'][:3])}"
        )
        show(f"  {check['kind']:26}{check['before']:4} → {check['after']:3} of {check['queries']}{failure}")
    show(f"{'Made active' if report['activated'] else 'Saved but not active'}, because {report['reason']}.")
