"""Timing, memory and printing."""

import itertools
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil

CROSSLENS = [sys.executable, "-m", "crosslens"]


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def side_by_side(contenders, inputs, rounds=3):
    """Return each contender's median seconds for one input. They take turns, so a slow spell hits all alike."""
    times = {name: [] for name in contenders}
    for turn in range(rounds):
        for name, work in contenders.items():
            work(inputs[-1])
            times[name] += [seconds(lambda: work(one)) for one in inputs[turn:-1:rounds] or inputs]
    return {name: statistics.median(values) for name, values in times.items()}


def run(*command):
    """Run a process, and return its seconds, its peak resident and private megabytes, and its output."""
    start, resident, private = time.perf_counter(), 0, 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while True:
        try:
            output, errors = process.communicate(timeout=0.05)
            break
        except subprocess.TimeoutExpired:
            memory = process.memory_info()
            resident, private = max(resident, memory.rss), max(private, memory.rss - getattr(memory, "shared", 0))
    if process.returncode:
        raise RuntimeError(errors)
    return time.perf_counter() - start, resident / 1e6, private / 1e6, output


@contextmanager
def peak_memory(every=3):
    """Yield a list whose one number becomes the peak megabytes of this process and its children.

    Pages that they share count once.
    """
    peak, finished = [0], threading.Event()

    def watch():
        while not finished.wait(every):
            with suppress(psutil.NoSuchProcess):
                processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak[0] = max(peak[0], sum(process.memory_full_info().pss for process in processes) / 1e6)

    threading.Thread(target=watch).start()
    try:
        yield peak
    finally:
        finished.set()


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |",
            flush=True,
        )
