"""How many threads to use."""

import functools
import math
import os
from contextlib import suppress
from pathlib import Path

from crosslens.errors import CrosslensError

THREADS = "CROSSLENS_THREADS"
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """Return `$CROSSLENS_THREADS`, else how many cores this process may run on and its container may keep busy."""
    if limit := os.environ.get(THREADS, "").strip():
        if not (limit.isdecimal() and int(limit)):
            raise CrosslensError(f"{THREADS} is {limit!r}. Set it to a whole number above 0, or unset it.")
        return int(limit)
    return min([os.process_cpu_count() or 1, *_quotas()])


def thread_limit() -> int | None:
    """Return `cores` if libraries would start more threads than that by themselves."""
    return cores() if THREADS in os.environ or cores() < (os.process_cpu_count() or 1) else None


@functools.cache
def _quotas() -> list[int]:
    """Read Linux's limits on processor time, in cores: cgroup v2's at each level above this process, or v1's."""
    limits = []
    with suppress(OSError):
        own = Path(_OWN_CGROUPS.read_text("ascii", "replace").rpartition("0::/")[2].partition("\n")[0])
        files = [_CGROUPS / group / "cpu.max" for group in (own, *own.parents)]
        limits += [file.read_text("ascii").split() for file in files if file.exists()]
    with suppress(OSError):
        limits.append([(_CGROUPS / f"cpu/cpu.cfs_{name}_us").read_text("ascii") for name in ("quota", "period")])
    return [math.ceil(int(quota) / int(period)) for quota, period in limits if quota.strip().isdecimal()]
