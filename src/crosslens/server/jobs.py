"""Long jobs run as low-priority commands, so that searches stay quick and memory is given back."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import psutil

from crosslens.collection import Collection
from crosslens.errors import StoreError
from crosslens.job_log import busy_with
from crosslens.records import Job
from crosslens.store.address import with_secrets

COMMAND = [sys.executable, "-P", "-m", "crosslens"]
_REPORT_EVERY = 0.5  # seconds


class Jobs:
    """Runs this server's jobs, and reports them to the others. Each run of a watching command is a job."""

    def __init__(self, collection: Collection) -> None:
        self._address, self._log = collection.address, collection.job_log
        self._name, self._lock = secrets.token_hex(8), threading.RLock()
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self._own: dict[int, Job] = {}
        """The jobs that are running here, or whose end is not yet stored."""
        self._presence, self._is_reporting = ExitStack(), False
        self.listeners: list[Callable[[Job], None]] = []
        """Are told of a job as it ends."""

    def start(self, kind: str, arguments: Sequence[str], environment: Mapping[str, str] = {}) -> Job:
        """Run `crosslens KIND ARGUMENTS`. An address goes by the environment, where no other account can read it."""
        own = {"CROSSLENS_PROGRESS": "json", "CROSSLENS_JOB": "1", "CROSSLENS_COLLECTION": with_secrets(self._address)}
        with self._lock:
            if any(job.kind == kind and job.state == "running" for job in self._own.values()):
                raise busy_with(kind)
            job = self._new(kind)
            process = self._processes[job.id] = subprocess.Popen(
                [*COMMAND, kind, "--json", *arguments],
                env={**os.environ, **own, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            if not self._is_reporting:
                self._is_reporting = True
                threading.Thread(target=self._report, daemon=True).start()
        with suppress(psutil.Error):
            psutil.Process(process.pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        threading.Thread(target=self._follow, args=(job, process, "--watch" in arguments), daemon=True).start()
        return job

    def _new(self, kind: str) -> Job:
        self._stay_present()
        job = self._log.start(kind, self._name)
        self._own[job.id] = job
        return job

    def _stay_present(self) -> None:
        """A restart of the database ends a presence."""
        with self._lock:
            if not self._log.is_alive(self._name):
                self._presence.close()
                self._presence.enter_context(self._log.presence(self._name))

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
        if job.state == "running":
            cause = message if process.returncode > 0 else "It was stopped."
            self._end(job, cause if process.returncode else None)
        del self._processes[job.id]

    def _running(self, job: Job) -> Job:
        """Return a job or, if that has ended, its process's next one."""
        while job.state != "running":
            try:
                with self._lock:
                    following = self._new(job.kind)
                    self._processes[following.id] = self._processes.pop(job.id)
                return following
            except StoreError:
                time.sleep(_REPORT_EVERY)
        return job

    def _end(self, job: Job, error: str | None) -> None:
        ended = replace(job, error=error, state="done" if error is None else "failed")
        with suppress(StoreError):
            ended = ended if error is None else self._log.failed(job, error)
        for listener in self.listeners:
            listener(ended)
        job.result, job.error, job.state = ended.result, ended.error, ended.state

    def _report(self) -> None:
        """Store the jobs' states, and obey other servers' requests to stop one, for as long as there are any."""
        saved: dict[int, Job] = {}
        while True:
            try:
                self._stay_present()
                saved = self._save_changed(saved)
                for job_id in self._log.asked_to_stop(self._name):
                    self._terminate(job_id)
            except StoreError:  # meanwhile another server may have taken these jobs for dead
                saved = {}
            with self._lock:
                if not (self._own or self._processes):
                    self._is_reporting = False
                    return
            time.sleep(_REPORT_EVERY)

    def _save_changed(self, saved: dict[int, Job]) -> dict[int, Job]:
        now = {job.id: replace(job) for job in list(self._own.values())}
        for job in now.values():
            if job != saved.get(job.id):
                self._log.save(job)
            if job.state != "running":
                self._own.pop(job.id, None)
        return now

    def recent(self) -> list[Job]:
        """List the recent jobs of all servers, oldest first."""
        own = dict(self._own)
        return [own.get(job.id, job) for job in self._log.recent(self._name)]

    def latest(self) -> list[Job]:
        """Return the last job of each kind, without its result, which can be long."""
        own = dict(self._own)
        return [replace(own.get(job.id, job), result=None) for job in self._log.latest(self._name)]

    def stop(self, job_id: int) -> None:
        """End a job of any server. What it committed stays."""
        if job_id in self._processes:
            self._terminate(job_id)
        else:
            self._log.ask_to_stop(job_id)

    def _terminate(self, job_id: int) -> None:
        if process := self._processes.get(job_id):
            process.terminate()

    def close(self) -> None:
        """End this server's jobs."""
        for job_id in list(self._processes):
            self._terminate(job_id)
        with suppress(StoreError):
            self._save_changed({})
        self._presence.close()
