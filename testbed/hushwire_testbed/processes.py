"""Child processes on loopback that end when their parent does."""

import ctypes
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from hushwire.errors import InputError

_PR_SET_PDEATHSIG = 1
START_TIMEOUT_S = 60.0
STOP_TIMEOUT_S = 10.0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def python_command(module: str, function: str, *arguments: str) -> list[str]:
    """Run an entry point in this interpreter, whether or not its script is on the PATH."""
    return [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()", *arguments]


class Child:
    """A process that can be stopped, killed and started again. Its output goes to the file `log`.

    If it serves a `port`, starting waits until that accepts connections.
    """

    def __init__(
        self, command: Sequence[str], log: Path, port: int | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self.command, self.log, self.port, self._env = command, log, port, env
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._env,
                process_group=0,  # Ctrl-C goes to the parent alone, which stops its children in order
                preexec_fn=_end_with_parent if sys.platform == "linux" else None,
            )
        try:
            self._await_port()
        except BaseException:
            self.kill()
            raise

    def check(self) -> None:
        if self.process.poll() is not None:
            last_line = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"the {self.log.stem} stopped: {last_line.removeprefix('Error: ')}")

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.process.kill()
        return self.process.wait()

    def _await_port(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.port:
            self.check()
            try:
                socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
                return
            except OSError:
                if time.monotonic() > deadline:
                    raise InputError(f"the {self.log.stem} did not open port {self.port}") from None
                time.sleep(0.02)


_libc = ctypes.CDLL(None)


def _end_with_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
