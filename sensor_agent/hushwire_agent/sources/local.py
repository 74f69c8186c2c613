"""Sources that the user supplies on this machine: a file, a command or a Python callable."""

import contextlib
import os
import pkgutil
import selectors
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from hushwire.errors import InputError
from hushwire_agent.sources.errors import ReadError
from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.numbers import number
from hushwire_agent.sources.source import Blocking, Reader
from hushwire_agent.sources.text import MAX_BYTES, Parser, Textual


class File(Textual):
    """A file, opened afresh for each read. With `max_age_s`, one that its writer has abandoned is a fault."""

    kind: Literal["file"] = "file"
    path: Path
    max_age_s: float | None = Field(default=None, gt=0)

    def reader(self, feeds: Feeds) -> Reader:
        parser = Parser(self)

        def read(slot: int) -> float:
            if self.max_age_s is not None and time.time() - self.path.stat().st_mtime > self.max_age_s:
                raise ReadError(f"{self.path} was not written for more than max_age_s = {self.max_age_s:g}")
            with self.path.open("rb") as file:
                return parser.parse(file.read(MAX_BYTES + 1))

        return read


class Command(Textual):
    """A program and its arguments, run without a shell for each read. It prints the value and exits 0."""

    kind: Literal["command"] = "command"
    command: list[Annotated[str, Field(pattern=r"^[^\x00]*$")]] = Field(min_length=1)

    def reader(self, feeds: Feeds) -> Reader:
        parser = Parser(self)
        return lambda slot: parser.parse(_output_of(self.command, self.timeout_s))


class Python(Blocking):
    """A callable, "module:name", that takes no arguments and returns the value. `path` holds the module."""

    kind: Literal["python"] = "python"
    callable: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
    path: Path | None = None

    def reader(self, feeds: Feeds) -> Reader:
        if self.path is not None and (folder := str(self.path.resolve())) not in sys.path:
            sys.path.append(folder)
        try:
            function = pkgutil.resolve_name(self.callable)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load {self.callable}: {type(error).__name__}: {error}") from None
        if not callable(function):
            raise InputError(f"{self.callable} is not callable")

        def read(slot: int) -> float:
            try:
                value = function()
            except (Exception, SystemExit) as error:
                raise ReadError(f"{self.callable} raised {type(error).__name__}: {error}") from None
            return number(value)

        return read


def _output_of(command: Sequence[str], timeout_s: float) -> bytes:
    """What `command` prints. Nothing in its process group outlives the call, or the agent."""
    deadline = time.monotonic() + timeout_s
    # The agent's own variables hold its password.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HUSHWIRE_")}
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        start_new_session=True,
    ) as process:
        kill_once = weakref.finalize(process, _kill_group, process.pid)
        try:
            output, complaint = _drain(process, deadline)
            status = process.wait(deadline - time.monotonic())
        except (TimeoutError, subprocess.TimeoutExpired):
            raise ReadError(f"{command[0]} was killed after timeout_s = {timeout_s:g}") from None
        finally:
            kill_once()
    if status:
        last_words = complaint.decode(errors="replace").strip()[-200:]
        raise ReadError(
            f"{command[0]} exited with status {status}" + (f": {last_words!r}" if last_words else "")
        )
    return output


def _drain(process: subprocess.Popen[bytes], deadline: float) -> tuple[bytes, bytes]:
    """Standard output and error, like `communicate`, which however has no limit on size."""
    output, complaint = bytearray(), bytearray()
    assert process.stdout
    assert process.stderr
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, complaint)
        while pipes.get_map():
            if time.monotonic() >= deadline:
                raise TimeoutError
            for pipe, _ in pipes.select(deadline - time.monotonic()):
                chunk = os.read(pipe.fd, MAX_BYTES)
                pipe.data.extend(chunk)
                if not chunk:
                    pipes.unregister(pipe.fileobj)
            if len(output) > MAX_BYTES:
                raise ReadError(f"the command was killed for printing more than {MAX_BYTES:,} bytes")
            del complaint[:-MAX_BYTES]
    return bytes(output), bytes(complaint)


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
