"""One sensor of a sums fleet: readings in, one weighted sum a window out."""

import math
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any

from hushwire.errors import MalformedPacket
from hushwire.protocol.sums import LARGEST_SUM, REMEMBERED_WINDOWS, Bulletin, encode_sum


class SumsSensor:
    """Sends Σ weight · (reading − offset) at the last slot of each window.

    The row is looked up only then, so an assignment may arrive at any time before its first window ends.
    A failed read is replaced by the mean of the window's other readings. A skipped slot silences the window:
    all of an agent's sensors skip together, and their guesses would agree too well to pass for strays.
    The offset is zero unless a bulletin covers the window.
    """

    def __init__(self, window: int) -> None:
        self._slots = window
        self._rows: dict[int, list[float]] = {}  # by first window
        self._read_slot = -math.inf
        self._window: int | None = None
        self._readings: dict[int, float | None] = {}  # by position in the window
        # Rings of recent whole windows and their means, compact because an agent may have thousands.
        self._recent = array("q", [-(2**63)]) * REMEMBERED_WINDOWS
        self._means = array("d", [0]) * REMEMBERED_WINDOWS
        self._bulletin: Bulletin | None = None
        self._offset = 0.0

    def assign(self, first_window: int, weights: Sequence[float]) -> None:
        """Use this row from `first_window` on, in place of any planned. An empty row means silence."""
        if len(weights) not in (0, self._slots) or not all(map(math.isfinite, weights)):
            raise MalformedPacket(f"a row of weights must be {self._slots} finite numbers")
        # Of the earlier rows, one may be in use and one about to be.
        earlier = sorted(first for first in self._rows if first < first_window)
        self._rows = {first: self._rows[first] for first in earlier[-2:]} | {first_window: list(weights)}

    def hear(self, bulletin: bytes) -> None:
        """Take this sensor's offset from a bulletin. One that was not there for its window has none."""
        heard = Bulletin.decode(bulletin)
        if heard != self._bulletin:
            self._bulletin = heard
            place = heard.window % REMEMBERED_WINDOWS
            self._offset = self._means[place] - heard.level if self._recent[place] == heard.window else 0.0

    def observe(self, slot: int, value: float | None) -> tuple[int, bytes] | None:
        """Take a reading, or None for a failed read. Returns (window, payload) when a sum is due."""
        if slot <= self._read_slot:
            return None
        self._read_slot = slot
        window, position = divmod(slot, self._slots)
        if window != self._window:
            self._window, self._readings = window, {}
        self._readings[position] = value
        if len(self._readings) < self._slots:
            return None
        readings = {k: x for k, x in self._readings.items() if x is not None and abs(x) <= LARGEST_SUM}
        self._readings = {}
        if not readings:
            return None
        mean = sum(readings.values()) / len(readings)
        if len(readings) == self._slots:
            place = window % REMEMBERED_WINDOWS
            self._recent[place], self._means[place] = window, mean
        row = self._row(window)
        offset = self._offset if self._bulletin and self._bulletin.covers(window) else 0.0
        total = sum(weight * (readings.get(k, mean) - offset) for k, weight in enumerate(row))
        return (window, encode_sum(total)) if row and abs(total) <= LARGEST_SUM else None

    def forget_slots(self) -> None:
        self._read_slot, self._window = -math.inf, None

    def state(self) -> dict[str, Any]:
        """What should outlast a restart. It changes only with an assignment or a bulletin."""
        return {
            "rows": [[first, row] for first, row in self._rows.items()],
            "bulletin": self._bulletin and list(astuple(self._bulletin)),
            "offset": self._offset,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._rows = {first: row for first, row in state["rows"] if len(row) in (0, self._slots)}
        self._bulletin = state["bulletin"] and Bulletin(*state["bulletin"])
        self._offset = state["offset"]

    def _row(self, window: int) -> list[float]:
        begun = [first for first in self._rows if first <= window]
        return self._rows[max(begun)] if begun else []
