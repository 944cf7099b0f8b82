"""Long jobs run as low-priority commands, so that searches stay quick and memory is given back."""

import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from crosslens.errors import BusyError

COMMAND = [sys.executable, "-P", "-m", "crosslens"]
_KEPT = 20


@dataclass
class Job:
    """`state` is running, done or failed. `done` and `total` count the steps of the present `stage`."""

    id: int
    kind: str
    state: str = "running"
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    result: Any = None
    error: str | None = None


class Jobs:
    """At most one job of each kind runs at a time. Each run of a command that watches its source is a job."""

    def __init__(self, collection: Path) -> None:
        self._collection, self._numbers, self._lock = collection, itertools.count(1), threading.Lock()
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self.recent: list[Job] = []
        self.listeners: list[Callable[[Job], None]] = []
        """Are told of a job as it starts and as it ends, and may correct its outcome before anyone sees that."""

    def start(self, kind: str, arguments: Sequence[str], *, offline: bool = False) -> Job:
        """Run `crosslens KIND ARGUMENTS`. With `offline`, it downloads no model."""
        environment = os.environ | {"CROSSLENS_PROGRESS": "json", "CROSSLENS_JOB": "1"}
        if offline:
            environment["HF_HUB_OFFLINE"] = "1"
        with self._lock:
            if any(job.kind == kind and job.state == "running" for job in self.recent):
                raise BusyError(f"A {kind} job is running already. Wait for it to end.")
            job = self._new(kind)
            self._tell(job)
            process = self._processes[job.id] = subprocess.Popen(
                [*COMMAND, kind, "--json", f"--collection={self._collection}", *arguments],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        with suppress(psutil.Error):
            psutil.Process(process.pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        threading.Thread(target=self._follow, args=(job, process, "--watch" in arguments), daemon=True).start()
        return job

    def _new(self, kind: str) -> Job:
        job = Job(next(self._numbers), kind)
        last_of_kinds = {old.kind: old.id for old in self.recent}.values()
        self.recent = [old for old in self.recent if old.id in last_of_kinds or old.id > job.id - _KEPT] + [job]
        return job

    def _follow(self, job: Job, process: subprocess.Popen[str], watches: bool) -> None:
        message = ""
        with process:
            for line in process.stdout or ():
                try:
                    update = dict(json.loads(line))
                except ValueError, TypeError:
                    message = line.strip().removeprefix("Error: ") or message
                    continue
                job = self._running(job)
                if "stage" in update:
                    job.stage, job.done, job.total = update["stage"], update["done"], update["total"]
                elif watches and "error" in update:
                    self._end(job, update["error"])
                else:
                    job.result = update
                    if watches:
                        self._end(job, None)
        if process.returncode > 0:
            job = self._running(job)
        del self._processes[job.id]
        if job.state == "running":
            cause = message if process.returncode > 0 else "It was stopped."
            self._end(job, cause if process.returncode else None)

    def _running(self, job: Job) -> Job:
        """Return a job or, if that has ended, its process's next one."""
        if job.state == "running":
            return job
        with self._lock:
            following = self._new(job.kind)
            self._processes[following.id] = self._processes.pop(job.id)
        return following

    def _end(self, job: Job, error: str | None) -> None:
        ended = replace(job, error=error, state="done" if error is None else "failed")
        self._tell(ended)
        job.result, job.error, job.state = ended.result, ended.error, ended.state

    def _tell(self, job: Job) -> None:
        for listener in self.listeners:
            listener(job)

    def restore(self, job: Job) -> None:
        """List a job that has ended under an earlier server."""
        self.recent.append(replace(job, id=next(self._numbers)))

    def latest(self) -> list[Job]:
        """Return the last job of each kind, without its result, which can be long."""
        return [replace(job, result=None) for job in {job.kind: job for job in self.recent}.values()]

    def stop(self, job_id: int | None = None) -> None:
        """End one job, or all. What they committed stays."""
        for number, process in list(self._processes.items()):
            if job_id in (None, number):
                process.terminate()
