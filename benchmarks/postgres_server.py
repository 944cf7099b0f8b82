"""A PostgreSQL server of one's own on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

INSTALLED = (Path(__file__).parents[1] / ".venv/postgres/bin", Path("/opt/crosslens-postgres/bin"))
"""Where `scripts/check` puts it."""
_INITDB = shutil.which("initdb", path=os.pathsep.join([*map(str, INSTALLED), os.environ["PATH"]]))
PROGRAMS = _INITDB and Path(_INITDB).parent
_ACCOUNT = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class PostgresServer:
    """It is started on entry, and deleted on exit. Given a `primary`, it is a streaming standby of that."""

    def __init__(self, primary=None, **settings):
        self.port, self.password = free_port(), primary.password if primary else f"pw{secrets.token_hex(8)}"
        self._primary, self._settings = primary, settings

    def url(self, collection=None, *others):
        """Return an address, which names any `others` as further hosts."""
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (self, *others))
        return f"postgresql://owner:{self.password}@{hosts}/postgres" + (
            f"?collection={collection}" if collection else ""
        )

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="crosslens-postgres-"))
        self._data = self.folder / "data"
        (self.folder / "password").write_text(self.password)
        if _ACCOUNT:
            shutil.chown(self.folder, _ACCOUNT)
        if self._primary:
            self._run("pg_basebackup", "--write-recovery-conf", "--no-sync", "-c", "fast", "-d", self._primary.url())
        else:
            # A locale that sorts unlike SQLite, as most databases have.
            locale = ("--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en")
            self._run("initdb", "--no-sync", "-U", "owner", "--pwfile=password", "--auth=scram-sha-256", *locale)
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""} | self._settings
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        self.start()
        return self

    def __exit__(self, *_):
        if (self._data / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "--log", "log", "--timeout", "600")

    def crash(self):
        """Stop at once, with no checkpoint."""
        self._run("pg_ctl", "stop", "--mode", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote")

    def _run(self, program, *arguments):
        command = [PROGRAMS / program, "-D", self._data, *arguments]
        done = subprocess.run(command, user=_ACCOUNT, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
