"""How many threads to use."""

import os

THREADS = "CROSSLENS_THREADS"


def cores() -> int:
    """Return `$CROSSLENS_THREADS`, else the number of cores that this process may run on."""
    if (limit := os.environ.get(THREADS, "")).isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
