"""The servers' background jobs, so that any server can show and stop any of them."""

import json
from contextlib import AbstractContextManager

from crosslens.records import Job
from crosslens.store.backend import Backend

_KEPT = 20
_KEPT_RUNNING = 1000  # since a job whose server died may never be marked as ended
_PROGRESS = ("state", "stage", "done", "total", "result", "error")


class StoredJobs:
    """The last few jobs, and the last of each kind. Each has the name of the server that runs it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, kind: str, server: str, models: list[str]) -> int:
        """Store a job that is starting, with the uids of the models that there are, and return its id."""
        job = Job(0, kind)
        row = (kind, server, json.dumps(models), *_progress(job))
        with self._backend.transaction():
            (key,) = self._backend.insert("jobs", ("kind", "server", "models", *_PROGRESS), [row])
            sql = """
                DELETE FROM jobs WHERE key <= ? AND (state != 'running' OR key <= ?)
                AND key NOT IN (SELECT max(key) FROM jobs GROUP BY kind)"""
            self._backend.execute(sql, key - _KEPT, key - _KEPT_RUNNING)
        return key

    def save(self, job: Job, *, if_running: bool = False) -> None:
        """Store how far a job has come, or how it ended."""
        with self._backend.transaction():
            if not if_running or self._backend.value("SELECT state FROM jobs WHERE key = ?", job.id) == "running":
                self._backend.update_rows("jobs", _PROGRESS, "key", [(*_progress(job), job.id)])

    def all(self, *, with_results: bool) -> list[tuple[Job, str]]:
        """Return the jobs, oldest first, each with its server."""
        sql = f"""
            SELECT server, key, kind, state, stage, done, total, {"result" if with_results else "'null'"}, error
            FROM jobs ORDER BY key"""
        return [
            (Job(key, kind, state, stage, done, total, json.loads(result), json.loads(error)), server)
            for server, key, kind, state, stage, done, total, result, error in self._backend.rows(sql)
        ]

    def models_before(self, key: int) -> list[str]:
        """Return the uids of the models that there were when a job started."""
        return list(json.loads(self._backend.value("SELECT models FROM jobs WHERE key = ?", key) or "[]"))

    def ask_to_stop(self, key: int) -> None:
        """Leave word for a job's server."""
        with self._backend.transaction():
            self._backend.execute("UPDATE jobs SET is_stopping = TRUE WHERE key = ?", key)

    def asked_to_stop(self, server: str) -> list[int]:
        """Return those of a server's jobs that are to be stopped."""
        return self._backend.column("SELECT key FROM jobs WHERE server = ? AND is_stopping", server)

    def presence(self, server: str) -> AbstractContextManager[None]:
        """Show that a server is alive."""
        return self._backend.presence(f"server-{server}")

    def is_alive(self, server: str) -> bool:
        """Say whether a server is in its `presence`."""
        return self._backend.is_present(f"server-{server}")


def _progress(job: Job) -> tuple[object, ...]:
    """A message is stored as JSON, since a file's name in it need not be valid text."""
    return job.state, job.stage, job.done, job.total, json.dumps(job.result), json.dumps(job.error)
