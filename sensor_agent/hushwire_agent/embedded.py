"""The agent inside another program, which pushes its readings. docs/python.md has an example."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, SupportsFloat

from pydantic import InstanceOf

from hushwire.config import checked, load
from hushwire.errors import InputError
from hushwire_agent import check
from hushwire_agent.config import AgentConfig
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_agent.sources import Feeds, Push, Source, Synthetic
from hushwire_agent.sources.inbox import Inbox

__all__ = ["AgentError", "EmbeddedAgent", "InputError"]

log = logging.getLogger(__name__)

_DIAGNOSIS_S = 3.0


class AgentError(RuntimeError):
    """The agent is not running, or cannot reach its service. The message names the cause."""


class _Opened(Push):
    """A `push` sensor whose inbox the program holds."""

    source: InstanceOf[Source]

    def open(self, feeds: Feeds) -> Source:
        return self.source


class EmbeddedAgent:
    """Runs in a thread of its own for the length of one `with` block.

    `config` is the path of an agent's TOML file, or a mapping with the same keys. Leaving the block waits up
    to `linger_s` for a slot to take what was pushed last. Raises InputError for a config that cannot be used.
    """

    def __init__(self, config: str | os.PathLike[str] | Mapping[str, Any], *, linger_s: float = 15) -> None:
        if isinstance(config, Mapping):
            parsed = checked(AgentConfig, config, "the agent's config")
        else:
            parsed = load(AgentConfig, Path(config))
        self._inboxes: dict[str, Inbox[SupportsFloat]] = {}
        sensors = dict(parsed.sensors)
        for key, sensor in parsed.sensors.items():
            if isinstance(sensor, Push):
                inbox = self._inboxes[key] = sensor.inbox(time.monotonic)
                source = Source(inbox.read, sensor.timeout_s, when_heard=inbox.when_heard)
                sensors[key] = _Opened(**sensor.model_dump(), source=source)
        self._config, self._linger_s = parsed.model_copy(update={"sensors": sensors}), linger_s
        self._thread = threading.Thread(target=self._run, name="hushwire-agent", daemon=True)
        self._turned = threading.Condition()
        self._not_running: str | None = "the agent has not started; use it in a `with` block"
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        if self._thread.ident is not None:
            raise AgentError("an agent runs only once; make a new one")
        self._loop = AgentLoop(self._config, alive=self._notify)
        self._not_running = None
        self._thread.start()
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._not_running = self._not_running or "the agent has stopped, since its `with` block has ended"
        try:
            if raised is None and not self._await(lambda: not self._unread(), self._linger_s):
                log.warning("no slot came within linger_s for the last push to %s", ", ".join(self._unread()))
        finally:
            self._loop.stop()
            self._thread.join()
        if self._failure and raised is None:
            raise AgentError(self._not_running) from self._failure

    def push(self, sensor: str, value: SupportsFloat | None) -> None:
        """Give a value to the sensor with this key in the config. Safe from any thread, and does no I/O.

        None, NaN and a value outside the sensor's range are failed reads. Raises InputError for an unknown
        sensor or what is no number, and AgentError if the agent is not running.
        """
        if self._not_running:
            raise AgentError(self._not_running) from self._failure
        if (inbox := self._inboxes.get(sensor)) is None:
            choices = ", ".join(self._inboxes) or "none"
            raise InputError(f'{sensor!r} is not a sensor with kind = "push"; the config has: {choices}')
        if value is not None and not hasattr(value, "__float__"):
            raise InputError(f"sensor {sensor}: a reading is a number, and not {type(value).__name__}")
        inbox.put(math.nan if value is None else value)

    def wait_until_ready(self, timeout_s: float = 30) -> None:
        """Wait until the service has answered for every fleet. Raises AgentError with what is in the way."""
        if not self._not_running and self._await(self._is_ready, timeout_s) and not self._failure:
            return
        if self._not_running:
            raise AgentError(self._not_running) from self._failure
        # Stand-ins keep the check from taking values out of the real sources.
        sensors = {
            key: Synthetic(fleet=each.fleet, sensor=each.sensor) for key, each in self._config.sensors.items()
        }
        report: list[str] = []
        check.check(self._config.model_copy(update={"sensors": sensors}), report.append, _DIAGNOSIS_S)
        causes = [line.removeprefix("FAIL").strip() for line in report if line.startswith("FAIL")]
        raise AgentError("; ".join(causes) or f"the service did not answer within {timeout_s:g} s")

    def _is_ready(self) -> bool:
        agent = self._loop.agent
        return agent.welcome and all(fleet.announcement for fleet in agent.fleets.values())

    def _unread(self) -> list[str]:
        return [sensor for sensor, inbox in self._inboxes.items() if inbox.unread]

    def _await(self, holds: Callable[[], bool], timeout_s: float) -> bool:
        with self._turned:
            return self._turned.wait_for(lambda: self._failure is not None or holds(), timeout_s)

    def _notify(self) -> None:
        with self._turned:
            self._turned.notify_all()

    def _run(self) -> None:
        try:
            self._loop.run()
        except Exception as error:
            self._failure, self._not_running = error, f"the agent has failed: {type(error).__name__}: {error}"
            self._notify()
