"""`Collection.job_log`: what the collection's servers are running, and have run."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from crosslens.engine import Engine
from crosslens.errors import BusyError, StoreError
from crosslens.facade import touches_disk
from crosslens.records import Job

_INTERRUPTED = "The server stopped during this job. What it had saved stays; run it again."
_INTERRUPTED_TRAINING = "The server stopped during the training, and nothing was changed. Train again."


def busy_with(kind: str) -> BusyError:
    """Return the refusal of a second job of one kind."""
    return BusyError(f"A {kind} job is running already. Wait for it to end.")


class JobLog:
    """For servers, each of which goes by a name of its own."""

    def __init__(self, engine: Engine) -> None:
        self._models, self._store, self.path = engine.models, engine.store, engine.store.folder

    @touches_disk
    def start(self, kind: str, server: str) -> Job:
        """Store a new job, unless another server is running one of its kind. Several may watch their sources."""
        with self._store.transaction():
            for job, other in self._store.jobs.all(with_results=False):
                is_rival = job.kind == kind != "index" and job.state == "running" and other != server
                if is_rival and self.is_alive(other):
                    raise busy_with(kind)
            return Job(self._store.jobs.add(kind, server, [one.uid for one in self._models.manifests()]), kind)

    @touches_disk
    def save(self, job: Job) -> None:
        """Store how far a job has come, or how it ended."""
        self._store.jobs.save(job)

    @touches_disk
    def failed(self, job: Job, error: str) -> Job:
        """Return a job that ended badly. But if a training got as far as saving its model, that is its outcome."""
        if job.kind == "train":
            earlier = self._store.jobs.models_before(job.id)
            if new := [one for one in self._models.manifests() if one.uid not in earlier]:
                result = new[-1].results | {"activated": self._models.active == new[-1].name}
                return replace(job, state="done", result=result)
        return replace(job, state="failed", error=error)

    @touches_disk
    def recent(self, asker: str) -> list[Job]:
        """List the recent jobs of all servers, oldest first."""
        return [self._checked(job, server, asker) for job, server in self._store.jobs.all(with_results=True)]

    @touches_disk
    def latest(self, asker: str) -> list[Job]:
        """Return the last job of each kind, without its result. Only a training's outcome outlasts its server."""
        last = {job.kind: (job, server) for job, server in self._store.jobs.all(with_results=False)}
        return [
            replace(self._checked(job, server, asker), result=None)
            for job, server in last.values()
            if job.kind == "train" or server == asker or self.is_alive(server)
        ]

    def _checked(self, job: Job, server: str, asker: str) -> Job:
        if job.state != "running" or server == asker or self.is_alive(server):
            return job
        ended = self.failed(job, _INTERRUPTED_TRAINING if job.kind == "train" else _INTERRUPTED)
        with suppress(StoreError):  # a read-only collection
            self._store.jobs.save(ended, if_running=True)
        return ended

    @touches_disk
    def ask_to_stop(self, job_id: int) -> None:
        """Leave word for a job's server."""
        self._store.jobs.ask_to_stop(job_id)

    @touches_disk
    def asked_to_stop(self, server: str) -> list[int]:
        """Return those of a server's jobs that are to be stopped."""
        return self._store.jobs.asked_to_stop(server)

    def presence(self, server: str) -> AbstractContextManager[None]:
        """Show the others that a server is alive."""
        return self._store.jobs.presence(server)

    @touches_disk
    def is_alive(self, server: str) -> bool:
        """Say whether a server is in its `presence`."""
        return self._store.jobs.is_alive(server)
