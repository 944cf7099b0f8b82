"""Prints what a run of `index` or an export did."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from crosslens.cli.shared import counted, say, show

if TYPE_CHECKING:
    from crosslens.ingest.tally import IndexReport
    from crosslens.outputs import OutputReport
    from crosslens.records import PassedOver, Skipped

_SHOWN = 10


def show_index(report: IndexReport, *, is_delta: bool = False, printer: Callable[[str], None] = show) -> None:
    """Print a run's counts, after what it skipped and passed over."""
    _say_skipped(report.skipped, "`--json`" if is_delta else "`crosslens status`")
    show_passed_over(report.passed_over, say)
    counts = {name: getattr(report, name) for name in ("added", "updated", "renamed", "removed", "unchanged")}
    counts |= {"skipped": len(report.skipped), "passed over": sum(one.count for one in report.passed_over)}
    printer(f"{report.source}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items() if count))


def show_output(report: OutputReport, noun: str, place: str) -> None:
    """Print how many files were written."""
    _say_skipped(report.skipped, "`--json`")
    others = {"there already": report.unchanged, "skipped": len(report.skipped)}
    rest = "".join(f", {count:,} {name}" for name, count in others.items() if count)
    show(f"Wrote {counted(report.written, noun)} to {place}{rest}")


def _say_skipped(skipped: list[Skipped], whole_list: str) -> None:
    for one in skipped[:_SHOWN]:
        say(f"Skipped {one.path}: {one.reason}")
    if len(skipped) > _SHOWN:
        say(f"{whole_list} lists the rest.")


def _count_of(kind: PassedOver) -> str:
    from crosslens.records import FOLDER

    return (
        counted(kind.count, FOLDER) if kind.suffix == FOLDER else f"{kind.count:,} {kind.suffix or 'without a suffix'}"
    )


def show_passed_over(passed_over: list[PassedOver], printer: Callable[[str], None]) -> None:
    """Print a line for each reason."""
    by_reason = defaultdict(list)
    for one in passed_over:
        by_reason[one.reason].append(one)
    for reason, kinds in by_reason.items():
        counts = [_count_of(one) for one in kinds[:_SHOWN]]
        if rest := sum(one.count for one in kinds[_SHOWN:]):
            counts.append(f"{rest:,} others")
        printer(f"Passed over {', '.join(counts)}: {reason} (such as {kinds[0].example})")
