"""A sensor's ring buffer of forecast errors, and what they say about other thresholds."""

import math
from array import array
from typing import TypeVar

import numpy as np

from hushwire.arrays import Floats
from hushwire.protocol.rounds import MAX_REFERENCE, RUNGS, RUNGS_PER_OCTAVE
from hushwire_agent.forecasters.history import in_thresholds

Size = TypeVar("Size", float, Floats)

UNREST_GAIN = 0.1
"""*Unrest* is the mean step of the error in thresholds, over about ten readings."""
_HASTE = 0.07
"""For a pure drift. It was chosen on recorded fleets, whose cost changes little from 0.05 to 0.15."""
_SILENCE = 0.45
"""A drift that moves u thresholds a slot stays inside the threshold for about this over u² slots."""
_LEAST_UNREST = 0.003
"""Squared. It keeps the expected silence under 150 slots."""
_TRUNCATION = 1.05
"""The threshold cuts errors short, so a drift measures a persistence this much under one."""
_MEMORY = 400
"""The readings over which persistence is measured."""

_FADING = UNREST_GAIN * (1 - UNREST_GAIN) ** np.arange(40)
_RATIOS = 2 ** (np.array(RUNGS)[:, None] / RUNGS_PER_OCTAVE)


class ErrorBuffer:
    """The last `size` errors, each with the one that it inherited from the slot before: 0 after a frame."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.persistence = 0.0
        """The share of an error that is still there a slot later: 0 for noise, 1 for drift."""
        self._errors, self._inherited = array("d"), array("d")
        self._unmeasured = 0
        self._covariance = self._variance = 0.0

    @property
    def haste(self) -> float:
        """An error e at age a is sent when e² (1 + haste · (a − 1 + silence_ahead)) ≥ threshold².

        An error that persists will be paid for again in each slot until the next message, which is further
        off the longer the silence has lasted and the calmer the signal is.
        """
        return _HASTE * self.persistence**2

    def __len__(self) -> int:
        return min(len(self._errors), self.size)

    def add(self, error: float, inherited: float) -> None:
        self._errors.append(error)
        self._inherited.append(inherited)
        self._unmeasured += 1
        if len(self._errors) > self.size + self.size // 8:
            del self._errors[: -self.size], self._inherited[: -self.size]

    def last(self, count: int) -> Floats:
        return self._latest(count)[0]  # type: ignore[no-any-return]

    def measure(self, threshold: float) -> None:
        """Bring `persistence` up to date."""
        if not self._unmeasured or not threshold:
            return
        errors, inherited = in_thresholds(self._latest(self._unmeasured), threshold, 1)
        kept = math.exp(-len(errors) / _MEMORY)
        self._covariance = kept * self._covariance + float(errors @ inherited)
        self._variance = kept * self._variance + float(inherited @ inherited)
        self._unmeasured = 0
        if self._variance > 1e-9:
            self.persistence = min(max(self._covariance / self._variance, 0.0), 1.0)

    def demand(
        self, count: int, threshold: float, heartbeat_slots: int, *, renewed: bool
    ) -> tuple[int, list[int]]:
        """A reference near `threshold`, and how many of the last `count` readings would cross each rung.

        If a message leaves the forecast as it was, that is the errors' tail. If the forecast is `renewed`,
        the errors depend on the threshold that was in force, so the trigger is played again at each rung:
        an error is what persists of the last one, plus the same surprise as before.
        """
        if not threshold:
            sizes = sorted(abs(error) for error in self.last(count).tolist() if error)
            threshold = sizes[len(sizes) // 2] if sizes else 1.0
        reference = min(max(round(RUNGS_PER_OCTAVE * math.log2(threshold)), -MAX_REFERENCE), MAX_REFERENCE)
        errors, inherited = in_thresholds(self._latest(count), 2 ** (reference / RUNGS_PER_OCTAVE))
        if renewed:
            crossings = self._replay(errors, inherited, heartbeat_slots)
        else:
            crossings = np.count_nonzero(np.abs(errors) >= _RATIOS, axis=1).tolist()
        return reference, [round(crossed * count / len(errors)) for crossed in crossings]

    def _replay(self, errors: Floats, inherited: Floats, heartbeat_slots: int) -> list[int]:
        """The crossings of each rung, by errors that are measured in the reference."""
        persistence = min(_TRUNCATION * self.persistence, 1.0)
        surprises = (errors - persistence * inherited).tolist()
        steps = np.minimum(np.abs(errors - inherited) / _RATIOS, 1)
        usual = steps.mean(axis=1, keepdims=True)
        unrest = usual + [np.convolve(row, _FADING)[: len(errors)] for row in steps - usual]
        weights = (1 + self.haste * silence_ahead(unrest)) / _RATIOS**2
        hastes = (self.haste / _RATIOS[:, 0] ** 2).tolist()
        return [
            _crossings(surprises, row.tolist(), haste, persistence, heartbeat_slots)
            for row, haste in zip(weights, hastes, strict=True)
        ]

    def _latest(self, count: int) -> Floats:
        """Two rows: the errors, and what each inherited."""
        kept = min(count, self.size)
        return np.frombuffer(self._errors[-kept:] + self._inherited[-kept:]).reshape(2, -1)


def _crossings(
    surprises: list[float], weights: list[float], haste: float, persistence: float, heartbeat_slots: int
) -> int:
    crossings, error, silent, longest = 0, 0.0, 0.0, heartbeat_slots - 1.0
    for surprise, weight in zip(surprises, weights, strict=True):
        error = persistence * error + surprise
        if error * error * (weight + haste * silent) >= 1.0:
            crossings += 1
            error = silent = 0.0
        elif silent < longest:
            silent += 1.0
        else:
            error = silent = 0.0
    return crossings


def silence_ahead(unrest: Size) -> Size:
    """The slots that a silence is likely to go on, when errors move by `unrest` thresholds a slot."""
    return _SILENCE / (unrest * unrest + _LEAST_UNREST)
