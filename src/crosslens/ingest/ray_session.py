"""Joins or starts a Ray cluster, without letting Ray talk to anyone else."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

from crosslens.errors import EncoderError, require_extra

LOCAL = "local"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster, or start one that listens on loopback only. A caller's own connection is left as it is."""
    require_extra("ray")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with ExitStack() as stack:
        if address == LOCAL:
            stack.enter_context(_environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        import ray
        import ray.data

        if not ray.is_initialized():
            stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints a worker's death, which would spoil JSON
            stack.callback(ray.shutdown)
            quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
            if address == LOCAL:
                stack.enter_context(_environment(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex()))
                home = quiet_home(stack.enter_context(tempfile.TemporaryDirectory()))
                with _environment(HOME=home, PYTHONUSERBASE=site.getuserbase()):
                    ray.init(LOCAL, include_dashboard=False, object_store_memory=1 << 29, **quiet)
            else:
                try:
                    ray.init(address, **quiet)
                except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                    cause = str(error).strip().partition("\n")[0]
                    raise EncoderError(
                        f"Cannot join the Ray cluster at {address} ({cause}). Check the address."
                    ) from error
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        yield


def quiet_home(folder: str) -> str:
    """Fill a home folder for Ray's head. Without this file it asks three clouds' metadata services where it is."""
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    return folder


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
