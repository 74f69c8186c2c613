"""What an agent's sources share: its MQTT connection, standard input, other brokers, buses and lines."""

import time
from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar, cast

from hushwire_agent.sources.lines import Lines
from hushwire_agent.sources.subscriptions import Subscriptions


class _Closable(Protocol):
    def close(self) -> None: ...


Shared = TypeVar("Shared", bound=_Closable)


class Feeds:
    """Open every source, then subscribe to `topics` and `deliver` what comes. `close` at the end."""

    def __init__(self, clock: Callable[[], float] = time.monotonic, stdin_fd: int = 0) -> None:
        self.clock = clock
        self.stdin = Lines(stdin_fd)
        self.subscriptions = Subscriptions()
        self._shared: dict[Hashable, _Closable] = {}

    @property
    def topics(self) -> list[str]:
        """What the agent must subscribe to on its own connection."""
        return self.subscriptions.topics

    def deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        """Never raises or blocks."""
        self.subscriptions.deliver(topic, payload, retained)

    def share(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """The connection with this key, made for the first source that asks and kept until `close`."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(Shared, self._shared[key])

    def close(self) -> None:
        while self._shared:
            self._shared.popitem()[1].close()
