"""Keeps a training job true: to what the collection holds when it ends, and across a restart of the server."""

import json
import os
from contextlib import suppress
from dataclasses import asdict

import psutil

from crosslens.collection import Collection
from crosslens.errors import CrosslensError
from crosslens.files import replacing
from crosslens.server.jobs import Job, Jobs

_INTERRUPTED = "The server stopped during the training, and nothing was changed. Train again."


class LastTraining:
    """A note in the cache has the last job, the models from before it, and the server that ran it."""

    def __init__(self, collection: Collection) -> None:
        self._collection, self._note = collection, collection.path / "cache" / "last-training.json"
        self._earlier_models: list[str] = []

    def follow(self, jobs: Jobs) -> None:
        """Give `jobs` the last training of an earlier server, and note each new one."""
        jobs.listeners.append(self._update)
        with suppress(OSError, ValueError, TypeError, KeyError):
            note = json.loads(self._note.read_bytes())
            job, self._earlier_models = Job(**note["job"]), note["models"]
            if job.state == "running":
                if _server_id(note["server"][0]) == note["server"]:
                    return
                job.state, job.error = "failed", _INTERRUPTED
                self._update(job)
            jobs.restore(job)

    def _update(self, job: Job) -> None:
        if job.kind != "train":
            return
        with suppress(OSError, CrosslensError):
            models = self._collection.models
            if job.state == "running":
                self._earlier_models = [manifest.uid for manifest in models.manifests()]
            elif new := [one for one in models.manifests() if one.uid not in self._earlier_models and job.error]:
                # It got as far as saving its model, so that is the outcome, however it ended.
                job.state, job.error = "done", None
                job.result = new[-1].results | {"activated": models.active == new[-1].name}
            note = {"job": asdict(job), "models": self._earlier_models, "server": _server_id(os.getpid())}
            with replacing(self._note) as draft:
                draft.write_text(json.dumps(note))


def _server_id(pid: int) -> list[float]:
    """A later process may get the same number, above all in a container."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return [pid, process.create_time()]
    return []
