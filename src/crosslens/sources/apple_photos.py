"""An Apple Photos library: a folder whose database says what the owner has done with the files in `originals`."""

import os
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field

from crosslens.errors import SourceError
from crosslens.media.dates import utc_date
from crosslens.media.properties import tidied
from crosslens.sources.stacks import shared_stem

LIBRARY_SUFFIXES = (".photoslibrary", ".photolibrary", ".aplibrary")
ORIGINALS = ("originals", "masters")
"""The folders that hold the photos themselves, in lower case. The second is from before macOS 10.15."""
DATABASE = "database/Photos.sqlite"
_EPOCH = 978_307_200  # 2001, from which Apple counts


@dataclass
class Library:
    """Files are known by their `shared_stem`, which is their photo's UUID."""

    database: str
    metadata: dict[str, str] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    """Those in the Hidden and Recently Deleted albums."""


def read_library(folder: str) -> Library:
    """Read a library's database, if it has one of macOS 10.15 or later."""
    library = Library(os.path.join(folder, DATABASE))
    if not os.path.exists(library.database):
        return library
    try:
        # Even to read a database, SQLite writes beside it. The user's files are only read.
        with tempfile.TemporaryDirectory(prefix="crosslens-") as scratch:
            copy = shutil.copyfile(library.database, os.path.join(scratch, "photos"))
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{library.database}-wal", f"{copy}-wal")
            with closing(sqlite3.connect(copy)) as connection:
                _read_assets(connection, library)
    except (OSError, sqlite3.Error, TypeError) as error:
        raise SourceError(
            f"its database, which says what is in the hidden album, cannot be read ({error}). "
            "To do without it, index the library's folder `originals`"
        ) from error
    return library


def _read_assets(connection: sqlite3.Connection, library: Library) -> None:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    sql = f"""
        SELECT asset.Z_PK, asset.ZFILENAME, asset.ZHIDDEN OR asset.ZTRASHEDSTATE, asset.ZFAVORITE, asset.ZDATECREATED,
            asset.ZLATITUDE, asset.ZLONGITUDE, more.Z_PK, more.ZTIMEZONEOFFSET, more.ZTITLE, ZLONGDESCRIPTION
        FROM {"ZASSET" if "ZASSET" in tables else "ZGENERICASSET"} AS asset
        LEFT JOIN ZADDITIONALASSETATTRIBUTES AS more ON more.ZASSET = asset.Z_PK
        LEFT JOIN ZASSETDESCRIPTION ON ZASSETDESCRIPTION.Z_PK = more.ZASSETDESCRIPTION"""
    keywords, people = _keywords(connection), _people(connection)
    for key, name, is_hidden, is_favorite, created, *position, more, offset, title, caption in connection.execute(sql):
        stem = shared_stem(name or "")
        if is_hidden:
            library.hidden.add(stem)
        date = None if created is None else utc_date(_EPOCH + created + (offset or 0))
        library.metadata[stem] = tidied(
            titles=[title or ""],
            captions=[caption or ""],
            keywords=keywords[more],
            people=people[key],
            date=date.removesuffix("Z") if date and offset is not None else date,
            position=position,  # -180 where there is none
            is_favorite=bool(is_favorite),
        ).dumps()


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def _keywords(connection: sqlite3.Connection) -> dict[int, list[str]]:
    """The column that names the keyword has another number in each version."""
    names = [name for name in _columns(connection, "Z_1KEYWORDS") if name.isidentifier() and name.endswith("KEYWORDS")]
    sql = "SELECT Z_1ASSETATTRIBUTES, ZTITLE FROM Z_1KEYWORDS JOIN ZKEYWORD ON Z_PK = {}"
    return _grouped(connection.execute(sql.format(names[0]))) if names else defaultdict(list)


def _people(connection: sqlite3.Connection) -> dict[int, list[str]]:
    ending = "FORFACE" if "ZASSETFORFACE" in _columns(connection, "ZDETECTEDFACE") else ""
    sql = f"""
        SELECT face.ZASSET{ending}, ZFULLNAME
        FROM ZDETECTEDFACE AS face JOIN ZPERSON ON ZPERSON.Z_PK = face.ZPERSON{ending}"""
    return _grouped(connection.execute(sql))


def _grouped(rows: sqlite3.Cursor) -> dict[int, list[str]]:
    found = defaultdict(list)
    for key, text in sorted(row for row in rows if all(row)):
        found[key].append(text)
    return found
