"""What all commands share: the collection, `--json`, progress bars and one-line errors."""

import dataclasses
import functools
import gc
import io
import json
import logging
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from crosslens.cores import thread_limit
from crosslens.errors import CrosslensError, missing_extra
from crosslens.passwords import without_secrets
from crosslens.progress import Advance

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Commands(click.Group):
    """Reports a user's mistake in one line."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the chosen command."""
        try:
            return super().invoke(ctx)
        except CrosslensError as error:
            raise click.ClickException(one_line(without_secrets(str(error)))) from error
        except click.UsageError as error:
            path = error.ctx.command_path if error.ctx else "crosslens"
            raise click.UsageError(
                f"{one_line(without_secrets(error.format_message()))} See `{path} --help`."
            ) from error


def suit_the_machine() -> None:
    """Call this before NumPy or PyTorch is imported."""
    if limit := thread_limit():
        os.environ.setdefault("OMP_NUM_THREADS", str(limit))
    for stream in (sys.stdout, sys.stderr):
        # Windows gives files and pipes a code page, which has few of the world's letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def with_collection(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `-c` and `--json`, and pass it the opened collection."""

    @click.option(
        "-c",
        "--collection",
        "path",
        metavar="DIR|URL",
        help="A folder or postgresql://... Else $CROSSLENS_COLLECTION, else your data folder.",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @functools.wraps(command)
    def run(path: str | None, **options: Any) -> None:
        from crosslens.collection import Collection

        if os.environ.pop("CROSSLENS_JOB", None):
            threading.Thread(target=_end_with_the_server, daemon=True).start()
        _hide_passwords_in_arguments()
        gc.set_threshold(50_000)  # by default, looking for cycles among a batch's rows takes a twelfth of indexing
        log = logging.getLogger("crosslens")
        log.handlers, log.level = [_Messages()], logging.INFO
        command(Collection(path, progress=progress_bar), **options)

    return run


def _hide_passwords_in_arguments() -> None:
    """Any account can list a process's arguments, and Ray writes them to its logs."""
    masked = list(map(without_secrets, sys.argv))
    if masked != sys.argv and not missing_extra("postgres"):
        from setproctitle import setproctitle

        sys.argv[:] = masked
        setproctitle(" ".join(masked))


def _end_with_the_server() -> None:
    """A server holds its jobs' input open, for as long as it lives."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


@contextmanager
def progress_bar(stage: str, total: int | None) -> Iterator[Advance]:
    """Show a stage's rate and time left, once it has lasted long enough to matter. Logs get fewer updates."""
    if os.environ.get("CROSSLENS_PROGRESS") == "json":
        yield _json_progress(stage, total)
        return
    from tqdm import tqdm

    live, ended = sys.stderr.isatty(), threading.Event()
    timing: dict[str, Any] = {"delay": 0.5, "mininterval": 0.2} if live else {"delay": 2, "mininterval": 10}
    bar = tqdm(
        desc=stage, total=total, bar_format=None if total else "{desc} [{elapsed}]", miniters=0, smoothing=0, **timing
    )

    def advance(steps: int) -> None:
        if steps and not total:
            bar.bar_format = "{desc}: {n:,} [{elapsed}]"
        bar.update(steps)

    def tick() -> None:  # so that a stage with no steps to count still shows
        while not ended.wait(1):
            advance(0)

    (ticker := threading.Thread(target=tick, daemon=True)).start()
    with bar:
        try:
            yield advance
        finally:
            ended.set()
            ticker.join()


def _json_progress(stage: str, total: int | None) -> Advance:
    """Report to another program, such as the server, a few times a second."""
    done, due = 0, 0.0

    def advance(steps: int) -> None:
        nonlocal done, due
        done += steps
        if time.monotonic() >= due:
            click.echo(json.dumps({"stage": stage, "done": done, "total": total}), err=True)
            due = time.monotonic() + 0.25

    advance(0)
    return advance


def one_line(text: object) -> str:
    """Keep users' text from moving the cursor or starting a new line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def show(text: object = "") -> None:
    """Print a line of results."""
    click.echo(one_line(text))


def say(text: object) -> None:
    """Print a message."""
    click.echo(one_line(text), err=True)


def show_json(value: Any) -> None:
    """Print a value as one line of JSON."""
    click.echo(json.dumps(value, default=dataclasses.asdict))


def show_result(as_json: bool, value: Any, text: str) -> None:
    """Print a result as JSON or as a line of text."""
    if as_json:
        show_json(value)
    else:
        show(text)


def counted(number: int, noun: str) -> str:
    """Return `1 item` or `2,000 items`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_value_pairs(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> list[tuple[str, str]]:
    """Split the values of an option that takes NAME=VALUE."""
    if any("=" not in pair for pair in pairs):
        raise click.BadParameter(f"Write {option.metavar}.")
    return [(name.strip().lower(), value.strip()) for name, _, value in (pair.partition("=") for pair in pairs)]


settings_option = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=lambda *given: dict(name_value_pairs(*given)),
    help="Change one of the method's settings.",
)

finetune_option = click.option("--finetune", metavar="N|all", help="Also train the encoder's last N blocks.")
