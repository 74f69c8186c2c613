"""Logs each new cause of a sensor's fault, and its recovery, without flooding the log."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

WINDOW_S = 600.0
MOST_CAUSES = 10
"""For one sensor in one window. This stops text that changes in a way that `_DETAIL` does not see."""
MOST_RELAPSES = 3
"""How often in a window one cause is logged for a sensor that keeps recovering."""

# Texts that differ only in quotations and numbers have one cause.
_DETAIL = re.compile(r"""(?<!\w)'.*'|".*"|[-+]?\w*\d[\w.+-]*""", re.DOTALL)


@dataclass
class _History:
    window_ends: float
    logged: str | None = None
    causes: Counter[str] = field(default_factory=Counter)


class FaultLog:
    """What is held back in one window is logged in the next, if it still holds."""

    def __init__(self) -> None:
        self._histories: dict[str, _History] = {}

    def note(self, sensor: str, error: str | None, now: float) -> None:
        history = self._histories.get(sensor)
        if error == (history.logged if history else None):
            return
        if history is None or now >= history.window_ends:
            history = self._histories[sensor] = _History(now + WINDOW_S)
        if error is not None:
            cause, causes = _DETAIL.sub("", error), history.causes
            if cause not in causes and len(causes) >= MOST_CAUSES:
                return
            if causes[cause] >= (1 if history.logged else MOST_RELAPSES):
                return
            causes[cause] += 1
        history.logged = error
        log.warning("sensor %s: %s", sensor, error or "reading again")
