"""Copies a collection as of one moment, between any two back ends, while others go on writing."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crosslens.errors import StoreError
from crosslens.files import flush_to_disk, replacing
from crosslens.progress import Advance
from crosslens.records import printable
from crosslens.store.address import Address, backend_at
from crosslens.store.backend import Backend
from crosslens.store.kept_files import KEPT_FOLDERS, FolderFiles, KeptFiles
from crosslens.store.sqlite import SqliteBackend

_PAGE = 2000


@contextmanager
def copied(source: Backend, target: Address, advance: Advance) -> Iterator[Backend]:
    """Yield a copy, which appears at `target` when the block ends, or not at all."""
    with _drafted(source, target, advance) as draft:
        draft.execute("DELETE FROM jobs")
        yield draft


@contextmanager
def _drafted(source: Backend, target: Address, advance: Advance) -> Iterator[Backend]:
    if isinstance(target, Path):
        _check_folder(source, target)
        with replacing(target) as folder:
            folder.mkdir(0o700)
            with _in_a_folder(source, folder, advance) as draft:
                yield draft
            flush_to_disk(folder)
        return
    backend = backend_at(target)
    with backend.transaction():
        if backend.version():
            raise StoreError(f"{target} exists already, and a copy replaces nothing. Give another ?collection=NAME.")
        backend.migrate()
        with _files_copied(source.files, backend.files, advance):
            _copy_tables(source, backend, advance)
        sql = "SELECT id, path FROM listings WHERE octet_length(id) + length(path) > ? LIMIT 1"
        for given_id, path in backend.rows(sql, backend.longest_name):  # the next `index` would take it out
            name = given_id or printable(os.fsdecode(path))
            raise StoreError(
                f"An item's id and path ({name[:80]}…) have over {backend.longest_name:,} bytes, which PostgreSQL "
                "cannot index. Shorten them in their source, `remove` that, and index it again."
            )
        yield backend


def _check_folder(source: Backend, target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise StoreError(f"{target} exists already, and a copy replaces nothing. Give a new or empty folder.")
    if any(target.is_relative_to(source.folder / name) for name in (*KEPT_FOLDERS, "cache")):
        raise StoreError(f"{target} is part of the collection. Give a folder outside it.")


@contextmanager
def _in_a_folder(source: Backend, folder: Path, advance: Advance) -> Iterator[Backend]:
    with _files_copied(source.files, FolderFiles(folder), advance):
        if isinstance(source, SqliteBackend):  # which is many times quicker than going through its rows
            source.copy_to(folder)
            backend = SqliteBackend(folder)
        else:
            backend = SqliteBackend(folder)
            backend.migrate()
            _copy_tables(source, backend, advance)
    try:
        yield backend
    finally:
        backend.close()


def _copy_tables(source: Backend, target: Backend, advance: Advance) -> None:
    with source.transaction(write=False), target.transaction():
        for table, columns in target.tables().items():
            target.execute(f"DELETE FROM {table}")
            for rows in itertools.batched(
                source.stream(f"SELECT {', '.join(columns)} FROM {table}"), _PAGE, strict=False
            ):
                target.add_rows(table, columns, rows)
                advance(len(rows))
        target.set_last_keys(source.last_keys())


@contextmanager
def _files_copied(source: KeptFiles, target: KeptFiles, advance: Advance) -> Iterator[None]:
    """Files are written before the tables name them, and deleted after, so copying them twice misses none."""
    _copy_files(source, target, advance)
    yield
    _copy_files(source, target, advance)


def _copy_files(source: KeptFiles, target: KeptFiles, advance: Advance) -> None:
    for folder in KEPT_FOLDERS:
        for name in sorted(source.names(folder) - target.names(folder)):
            with suppress(FileNotFoundError):  # deleted meanwhile
                if content := source.read(name):  # else it is claimed, and yet to be written
                    target.write({name: content}, source.time_of(name))
            advance(1)
