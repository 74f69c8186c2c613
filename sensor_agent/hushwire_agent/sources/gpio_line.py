"""One requested GPIO line. Importing this needs the `gpio` extra.

No thread watches the line. The kernel numbers its edges and keeps the newest, so the last one's number gives
the exact count, however many have been dropped from the queue.
"""

import contextlib
import errno
import threading
from datetime import timedelta
from typing import TYPE_CHECKING

import gpiod
from gpiod.line import Bias, Direction, Edge, Value

from hushwire_agent.sources.errors import ReadError

if TYPE_CHECKING:
    from hushwire_agent.sources.gpio import Gpio

_BIAS = {None: Bias.AS_IS, "up": Bias.PULL_UP, "down": Bias.PULL_DOWN, "none": Bias.DISABLED}
_EDGE = {"rising": Edge.RISING, "falling": Edge.FALLING, "both": Edge.BOTH}
_QUEUE_EVENTS = 16
_SEQUENCE_NUMBERS = 2**32

_ADVICE = {
    errno.EACCES: "add this user to the chip's group, usually gpio",
    errno.EBUSY: "a driver, a running agent or another sensor holds the line; `gpioinfo` says which",
    errno.ENODEV: "this is not a GPIO chip, or it was unplugged",
    errno.ENOENT: "`gpioinfo` lists the chips and their lines",
    errno.ENOTTY: "this is not a GPIO chip",
    errno.ENXIO: "the line cannot report edges",
}


class Line:
    """Is requested at once, so that counting begins, and again at each read while that fails."""

    def __init__(self, options: "Gpio") -> None:
        self._options = options
        self._lock = threading.Lock()
        self._request: gpiod.LineRequest | None = None
        self._sequence = self._total = 0
        with contextlib.suppress(OSError, ValueError):
            self._acquire()

    def read(self, slot: int) -> float:
        options = self._options
        with self._lock:
            try:
                return self._measure()
            except (OSError, ValueError) as error:
                self._release()
                advice = _ADVICE.get(getattr(error, "errno", errno.ENOENT))
                cause = f"line {options.line} of {options.chip}: {getattr(error, 'strerror', error)}"
                raise ReadError(f"{cause}; {advice}" if advice else cause) from None

    def close(self) -> None:
        with self._lock:
            self._release()

    def _measure(self) -> float:
        options, watched = self._options, self._request is not None
        request = self._request or self._acquire()
        if options.count:
            if not watched:
                raise ReadError("the line was out of reach, so this period's pulses are unknown")
            self._total += (edges := self._new_edges(request))
            return self._total if options.total else edges
        if options.reduce != "last" and self._new_edges(request):  # the line has been at both levels
            return float(options.reduce == "max")
        return float(request.get_value(options.line) is Value.ACTIVE)

    def _new_edges(self, request: gpiod.LineRequest) -> int:
        if not request.wait_edge_events(0):
            return 0
        before, self._sequence = self._sequence, request.read_edge_events()[-1].line_seqno
        return (self._sequence - before) % _SEQUENCE_NUMBERS

    def _acquire(self) -> gpiod.LineRequest:
        options = self._options
        level_edges = Edge.NONE if options.reduce == "last" else Edge.BOTH
        settings = gpiod.LineSettings(
            direction=Direction.INPUT,
            edge_detection=_EDGE[options.count] if options.count else level_edges,
            bias=_BIAS[options.pull],
            active_low=options.active_low,
            debounce_period=timedelta(seconds=options.debounce_s),
        )
        self._sequence = 0
        self._request = gpiod.request_lines(
            str(options.chip), {options.line: settings}, consumer="hushwire", event_buffer_size=_QUEUE_EVENTS
        )
        return self._request

    def _release(self) -> None:
        if request := self._request:
            self._request = None
            request.release()
