"""The streams that push values at the agent: MQTT topics and standard input."""

import io
import threading
import time
from collections.abc import Callable

from hushwire_agent.sources.source import ReadError
from hushwire_agent.sources.text import MAX_BYTES, FieldAbsent


class Latest:
    """The last value that a stream gave one sensor, for as long as it is fresh. Safe between threads."""

    def __init__(
        self,
        parse: Callable[[bytes], float],
        max_age_s: float,
        first_wait_s: float,
        clock: Callable[[], float],
    ) -> None:
        self._parse = parse
        self._max_age_s = max_age_s
        self._wait_s = first_wait_s
        self._clock = clock
        self._held: tuple[float, float] | None = None
        self._heard = threading.Event()
        self._remark = ""

    def put(self, text: bytes) -> None:
        """A bad value is a fault at once. A document about other fields changes nothing."""
        try:
            self._held, self._remark = (self._parse(text), self._clock()), ""
        except FieldAbsent as absent:
            self.remark(str(absent))
            return
        except ReadError as error:
            self._remark, self._held = str(error), None
        self._heard.set()

    def remark(self, reason: str) -> None:
        """Say why no value comes, for when the last one has expired."""
        self._remark = reason

    def read(self, slot: int) -> float:
        """Only the first read waits, so that a stream which is just starting is no fault."""
        self._heard.wait(self._wait_s)
        self._wait_s = 0
        held = self._held
        if held is None:
            raise ReadError(self._remark or "no value has arrived")
        value, arrived = held
        if self._clock() - arrived > self._max_age_s:
            expired = f"no value for more than max_age_s = {self._max_age_s:g}"
            raise ReadError(f"{expired}: {self._remark}" if self._remark else expired)
        return value


class Feeds:
    """Hands each message or line to the sources that listen for it. Open every source, then read `topics`."""

    def __init__(self, clock: Callable[[], float] = time.monotonic, stdin_fd: int = 0) -> None:
        self.clock = clock
        self._stdin_fd = stdin_fd
        self._subscribers: dict[str, list[Latest]] = {}
        self._line_readers: list[Latest] = []
        self._started = threading.Lock()

    @property
    def topics(self) -> list[str]:
        """What the agent must subscribe to."""
        return list(self._subscribers)

    def deliver(self, topic: str, payload: bytes, retained: bool) -> None:
        """Never raises or blocks. A retained message is of unknown age, so it is no reading."""
        for latest in self._subscribers.get(topic, ()):
            if retained:
                latest.remark("only a retained message of unknown age has arrived")
            else:
                latest.put(payload)

    def listen_to_topic(self, topic: str, latest: Latest) -> None:
        self._subscribers.setdefault(topic, []).append(latest)

    def listen_to_stdin(self, latest: Latest) -> None:
        self._line_readers.append(latest)

    def start_stdin(self) -> None:
        """Begin reading lines, once. This waits for the first read, so that no sensor misses a line."""
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._follow_stdin, name="stdin", daemon=True).start()

    def _follow_stdin(self) -> None:
        try:
            # A thread blocked on sys.stdin itself would hold its lock and abort the interpreter's exit.
            with open(self._stdin_fd, "rb", closefd=False) as stream:
                self._hand_out(stream)
            ending = "standard input has ended"
        except OSError as error:
            ending = f"standard input cannot be read: {error.strerror}"
        for latest in self._line_readers:
            latest.remark(ending)

    def _hand_out(self, stream: io.BufferedReader) -> None:
        at_line_start = True
        while line := stream.readline(MAX_BYTES + 1):
            if at_line_start and line.strip():
                for latest in self._line_readers:
                    latest.put(line)
            at_line_start = line.endswith(b"\n")
