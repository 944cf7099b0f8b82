"""Runs each writing command in a child that is killed at its n-th write. It takes requests as lines of JSON."""

import gc
import itertools
import json
import os
import signal
import sqlite3
import sys
from pathlib import Path

import psycopg
from click.testing import CliRunner

from crosslens import Collection, encoders
from crosslens.cli import main
from crosslens.ingest import streaming
from crosslens.store.address import with_secrets
from tests.fakes import load_fake, reuse_onnx_registry

WRITES = ("INSERT", "UPDATE", "DELETE", "COMMIT", "BEGIN IMMEDIATE", "CREATE", "DROP", "ALTER", "VACUUM", "COPY")


def command(*arguments):
    def run(collection, files):
        words = [word.format(files=files) for word in arguments]
        result = CliRunner().invoke(main, [*words, "-c", with_secrets(collection.address)], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return run


def backup_of(collection):
    address = collection.address
    return address.for_collection(f"{address.collection}-copy") if collection.is_shared else address / "backups" / "a"


def back_up(collection, files):
    if not Collection(backup_of(collection)).status().items:
        collection.copy(backup_of(collection))


COMMANDS = {
    "index": command("index", "{files}/more"),
    "remove": command("remove", "extra"),
    "next version": command("index", "{files}/feed-2.csv"),
    "delta": command("index", "{files}/delta.csv", "--partial"),
    "moved folder": command("index", "{files}/moved"),
    "reencode": command("reencode", "--encoder", "other", "--force"),
    "copy": back_up,
    "revert": command("revert", "9.png"),
    "migrate": lambda collection, _: collection.status(),
    "tag": command("tag"),
    "export": command("export", "{files}/out.parquet"),
    "models use": command("models", "use", "spare"),
    "models remove": command("models", "remove", "spare"),
    "train": command("train", "--method", "cca", "--name", "new", "--set", "ridge=1", "--set", "components=4"),
    "import": lambda collection, files: collection.import_clicks(f"{files}/more.tsv"),
    "label": lambda collection, _: collection.label([f"{number}.png" for number in range(8)], add=["new"]),
    "update": lambda collection, _: collection.update("2.png", captions=["a new caption"], fields={"price": 3}),
    "add": lambda collection, files: collection.add(Path(files, "more", "m0.png").read_bytes(), id="upload"),
    "delete": lambda collection, _: collection.delete("3.png"),
}


def run_until(fatal, name, path, files):
    """Return the number of writes, if it is below `fatal`."""
    counter, connect, commit = itertools.count(1), sqlite3.connect, psycopg.Connection.commit

    def write():
        if next(counter) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda sql: sql.lstrip().startswith(WRITES) and write())
        return connection

    def audit(event, arguments):
        writing = event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writing or event in ("os.rename", "os.remove", "os.mkdir")) and str(arguments[0]).startswith((path, files)):
            write()

    def counted(method):
        def run(cursor, query, *arguments, **options):
            if isinstance(query, bytes) and query.decode().lstrip().startswith(WRITES):
                write()
            return method(cursor, query, *arguments, **options)

        return run

    def commit_between_writes(connection):
        write()
        commit(connection)
        write()

    sqlite3.connect, psycopg.Connection.commit = traced, commit_between_writes
    for method in ("execute", "executemany", "copy"):
        setattr(psycopg.Cursor, method, counted(getattr(psycopg.Cursor, method)))
    sys.addaudithook(audit)
    COMMANDS[name](Collection(path), files)
    return next(counter) - 1


if __name__ == "__main__":
    import importlib

    # Loaded once here, so that each child starts at once.
    for module in (
        "crosslens.training.trainer",
        "crosslens.export",
        "crosslens.store.postgres.backend",
        "torch.onnx._internal.exporter._core",
        "onnxscript.function_libs.torch_lib.ops",
    ):
        importlib.import_module(module)
    reuse_onnx_registry()()
    gc.freeze()
    encoders.load_encoder, streaming.COMMIT_ROWS = load_fake, 4
    for line in sys.stdin:
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(writer, str(run_until(*json.loads(line))).encode())
            except BaseException:
                sys.excepthook(*sys.exc_info())
            os._exit(0)
        os.close(writer)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with os.fdopen(reader) as result:
            sys.stdout.write(json.dumps([status, result.read()]) + "\n")
        sys.stdout.flush()
