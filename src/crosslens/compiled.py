"""Numba kernels, and the threads that share their work."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, cast

import numba
from numba.extending import intrinsic

from crosslens.cores import cores

CORES = cores()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first use, keep the code on disk if there is a place, and run it without the GIL."""
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # neither the package's folder nor the home folder is writable
        compiled.enable_caching()
    return cast(Function, compiled)


def _popcount(context: Any, word: Any) -> Any:
    """Count set bits. LLVM turns a loop of these into the processor's vector instruction."""
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


popcount: Any = intrinsic(_popcount)


@functools.cache
def pool() -> ThreadPoolExecutor:
    """Return the shared threads. Numba's own abort the process when two callers enter at once."""
    return ThreadPoolExecutor(CORES, "crosslens")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)
