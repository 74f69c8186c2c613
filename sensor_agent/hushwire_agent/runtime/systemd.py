"""Telling systemd that the agent has started and that its loop still turns."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Mapping

_BEATS_PER_TIMEOUT = 4


class Watchdog:
    """Does nothing unless systemd has set NOTIFY_SOCKET."""

    def __init__(
        self, environment: Mapping[str, str] = os.environ, clock: Callable[[], float] = time.monotonic
    ) -> None:
        address = environment.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval_s = float(environment.get("WATCHDOG_USEC", "inf")) / 1e6 / _BEATS_PER_TIMEOUT
        self._clock = clock
        self._beat_at = clock()

    def alive(self) -> None:
        """Call this on every turn of the loop, and from nowhere else, so that a stuck loop is restarted."""
        if not self._address or self._clock() < self._beat_at:
            return
        # A beat that cannot be sent now is tried again on the next turn.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1\nWATCHDOG=1", socket.MSG_DONTWAIT, self._address)
            self._beat_at = self._clock() + self._interval_s
