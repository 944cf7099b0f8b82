"""The `serve` command."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import click

from crosslens.cli.shared import say, show_json, with_collection
from crosslens.errors import CrosslensError, SourceError, StoreError, UnknownFieldError

if TYPE_CHECKING:
    from crosslens.collection import Collection
    from crosslens.records import Job
    from crosslens.server.jobs import Jobs


@click.command()
@click.argument("source", required=False)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback gets a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks a free one.")
@click.option(
    "--token",
    envvar="CROSSLENS_TOKEN",
    help="Else $CROSSLENS_TOKEN, else one is made when needed. With --public, it guards just /metrics.",
)
@click.option("--allow-host", "other_hosts", metavar="NAME", multiple=True, help="A name that the server answers to.")
@click.option("--public", is_flag=True, help="Offer only search and previews of SOURCE, to anyone.")
@click.option(
    "--show",
    "shown",
    metavar="NAME",
    multiple=True,
    help="With --public: show captions, keywords, labels, id or a field.",
)
@click.option("--public-clicks", is_flag=True, help="With --public: log visitors' searches and events.")
@click.option(
    "--where", metavar="FILTER", multiple=True, help="With --public: hide the items that fail it, as stock>0."
)
@click.option("--allow-origin", "origins", metavar="URL", multiple=True, help="With --public: a site that may call it.")
@click.option("--watch/--no-watch", default=True, help="Follow changes to a local SOURCE, as is the default.")
@click.option("--open/--no-open", "opens", default=None, help="Open a browser. By default, when run in a terminal.")
@click.option(
    "--drain",
    metavar="SECONDS",
    type=click.FloatRange(0, 3600),
    default=0,
    help="After SIGTERM, serve on for this long while /readyz fails.",
)
@with_collection
def serve(
    collection: Collection,
    as_json: bool,
    source: str | None,
    port: int,
    opens: bool | None,
    watch: bool,
    drain: float,
    **options: Any,
) -> None:
    """Serve the web page and the HTTP API, indexing SOURCE behind them unless it is a source's name."""
    from crosslens.server.app import create_app
    from crosslens.server.draining import DrainingServer
    from crosslens.server.policy import Policy, is_loopback
    from crosslens.sources.places import may_exist

    is_name = source is not None and not may_exist(source)
    if is_name and source not in [known.name for known in collection.sources()]:
        raise SourceError(f"There is no file or folder {source}. Check the path, and that it is mounted.")
    host = options["host"]
    if (options["other_hosts"] or not is_loopback(host)) and not options["public"]:
        options["token"] = options["token"] or secrets.token_urlsafe(24)
    app = create_app(collection, Policy(source=source, **options))
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        raise CrosslensError(f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port.") from error
    if source and not is_name:
        _index_behind(app.state.site.jobs, source, watch=watch)
    url = _url(host, listener.getsockname()[1], None if options["public"] else options["token"])
    if options["public"] and options["token"]:
        say("Anyone may search this server. The token guards only /metrics.")
    if options["where"] and collection.encoder:
        _count_shown(collection, app.state.site.limits())
    if as_json:
        show_json({"url": url})
    else:
        say(f"Serving {collection.address} at {url} (Ctrl+C stops)")
    if opens is None:
        opens = sys.stderr.isatty() and not os.environ.get("SSH_CONNECTION")
    if opens:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
    DrainingServer(app, drain).run([listener])


def _index_behind(jobs: Jobs, source: str, *, watch: bool) -> None:
    from crosslens.locators import in_s3

    follows = ["--watch"] if watch and not in_s3(source) else []
    jobs.listeners.append(_say_outcome)
    try:
        jobs.start("index", [*follows, "--", source])
    except StoreError as error:  # a read-only collection can still be searched
        say(f"Not indexed: {error}")


def _say_outcome(job: Job) -> None:
    from crosslens.cli.reports import show_index
    from crosslens.ingest.tally import IndexReport

    if job.kind == "index" and job.error:
        say(f"Not indexed: {job.error}")
    elif job.kind == "index" and job.result:
        show_index(IndexReport.from_json(job.result), printer=say)


def _count_shown(collection: Collection, limits: dict[str, Any]) -> None:
    """A filter on a field that most items lack hides them all, which the owner must not learn from visitors."""
    with suppress(UnknownFieldError):  # the source is about to be indexed
        shown, every = (collection.search(group=False, **one).total for one in (limits, limits | {"within": ()}))
        say(f"{shown:,} of {every:,} items pass --where, and are shown.")


def _url(host: str, port: int, token: str | None) -> str:
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    query = f"?{urlencode({'token': token})}" if token else ""
    return f"http://{host}:{port}/{query}"
