"""PostgreSQL for tests and benchmarks: a throwaway server on loopback, and throwaway databases."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from hushwire_testbed.processes import Child, free_port

PROGRAMS = next((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), None)
MISSING = "needs Debian's postgresql package"


class Server(contextlib.ExitStack):
    """`settings` go to the server as they are."""

    def __init__(self, **settings):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hushwire-postgres-")))
        user = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "postgres")
            user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=QUIT"]
        data, port = folder / "data", free_port()
        creation = [
            PROGRAMS / "initdb",
            "--no-sync",
            "--auth=trust",
            "--username=hushwire",
            "-E",
            "UTF8",
            data,
        ]
        subprocess.run([*user, *creation], check=True, capture_output=True, cwd=folder)
        settings = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": ""} | settings
        options = [f"--{key}={value}" for key, value in settings.items()]
        self.url = f"postgresql://hushwire@127.0.0.1:{port}/postgres"
        self._child = Child(
            [*user, PROGRAMS / "postgres", "-D", data, *options], folder / "postgres.log", port
        )
        self.callback(self.crash)
        self._await_recovery()

    def crash(self):
        self._child.process.send_signal(signal.SIGQUIT)
        self._child.process.wait()

    def start(self):
        self._child.start()
        self._await_recovery()

    def _await_recovery(self):
        while True:
            self._child.check()
            with contextlib.suppress(psycopg.OperationalError):
                return psycopg.connect(self.url).close()
            time.sleep(0.05)


@contextlib.contextmanager
def any_server():
    """The URL in HUSHWIRE_TEST_DATABASE, whose user may create databases, or else that of a new server."""
    if url := os.environ.get("HUSHWIRE_TEST_DATABASE"):
        yield url
        return
    if not PROGRAMS:
        pytest.skip(f"{MISSING}, or a server's URL in HUSHWIRE_TEST_DATABASE")
    with Server(fsync="off") as server:
        yield server.url


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextlib.contextmanager
def new_database(server_url, options=""):
    """The URL of an empty database, which is dropped afterwards."""
    name = f"hushwire_test_{secrets.token_hex(6)}"
    execute(server_url, f"CREATE DATABASE {name} {options}")
    try:
        yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
    finally:
        execute(server_url, f"DROP DATABASE {name} WITH (FORCE)")
