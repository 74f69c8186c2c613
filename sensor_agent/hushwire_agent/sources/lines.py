"""Following the lines of standard input."""

import io
import threading

from hushwire_agent.sources.inbox import Inbox
from hushwire_agent.sources.text import MAX_BYTES


class Lines:
    """Hands each line to every inbox, from one thread."""

    def __init__(self, descriptor: int) -> None:
        self.inboxes: list[Inbox[bytes]] = []
        self._descriptor = descriptor
        self._started = threading.Lock()

    def start(self) -> None:
        """Begin, once. This is left until the first read, so that no sensor misses a line."""
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._follow, name="stdin", daemon=True).start()

    def _follow(self) -> None:
        try:
            # A thread blocked on sys.stdin itself would hold its lock and abort the interpreter's exit.
            with open(self._descriptor, "rb", closefd=False) as stream:
                self._hand_out(stream)
            ending = "standard input has ended"
        except OSError as error:
            ending = f"standard input cannot be read: {error.strerror}"
        for inbox in self.inboxes:
            inbox.outage = ending

    def _hand_out(self, stream: io.BufferedReader) -> None:
        at_line_start = True
        while line := stream.readline(MAX_BYTES + 1):
            if at_line_start and line.strip():
                for inbox in self.inboxes:
                    inbox.put(line)
            at_line_start = line.endswith(b"\n")
