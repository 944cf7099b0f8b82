"""Telling cheaply whether a file has changed or gone."""

import os


def stamp_of(status: os.stat_result) -> str:
    """Return text that changes when the file does.

    The status-change time is included because renames and tag editors can leave size and modification time
    as they were. It costs a hash of the file after a `chmod`, never an encoding.
    """
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def has_neighbours(path: str) -> bool:
    """Say whether a missing file's folder still holds others, so that it was deleted and not unmounted."""
    try:
        with os.scandir(os.path.dirname(path)) as children:
            return any(children)
    except OSError:
        return False
