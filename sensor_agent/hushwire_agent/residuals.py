"""A sensor's ring buffer of forecast errors, and what they say about other thresholds."""

import math
from array import array
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from hushwire.polling import FULL_SHARE, MAX_REFERENCE, RUNGS, RUNGS_PER_OCTAVE
from hushwire.threshold.kde import Floats
from hushwire_agent.predictor import LARGEST

Size = TypeVar("Size", float, Floats)

UNREST_GAIN = 0.1
_FADING = UNREST_GAIN * (1 - UNREST_GAIN) ** np.arange(40)
_RATIOS = 2 ** (np.array(RUNGS) / RUNGS_PER_OCTAVE)
_HASTE = 0.05
_MEMORY = 400
_FAR = 1e6  # thresholds


class Residuals:
    """The last `size` errors, each with the error that it inherited: the one before, unless that was sent."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.persistence = 0.0
        """The share of an error that is still there a slot later: 0 for noise, 1 for drift."""
        self._errors, self._inherited = array("d"), array("d")
        self._unmeasured = 0
        self._covariance = self._variance = 0.0

    @property
    def haste(self) -> float:
        """An error e at age a is sent when e² (1 + haste · (a − 1 + calm_slots)) ≥ threshold².

        An error that persists will be paid for again in each slot until the next message, which is further
        off the longer the silence has lasted and the calmer the signal is.
        """
        return _HASTE * self.persistence**3

    def add(self, silence: Sequence[float], error: float) -> None:
        """Add the errors of a silence, and of the reading that ended it."""
        self._errors.extend(silence)
        self._errors.append(error if abs(error) < LARGEST else math.copysign(LARGEST, error))
        self._inherited.append(0)
        self._inherited.extend(silence)
        self._unmeasured += len(silence) + 1
        if len(self._errors) > self.size + self.size // 8:
            del self._errors[: -self.size], self._inherited[: -self.size]

    def last(self, count: int) -> Floats:
        return np.frombuffer(self._errors[-min(count, self.size) :])

    def measure(self, threshold: float) -> None:
        """Bring `persistence` up to date."""
        if not self._unmeasured or not threshold:
            return
        errors, inherited = self._scaled(self._unmeasured, threshold, 1)
        kept = math.exp(-len(errors) / _MEMORY)
        self._covariance = kept * self._covariance + float(errors @ inherited)
        self._variance = kept * self._variance + float(inherited @ inherited)
        self._unmeasured = 0
        if self._variance > 1e-9:
            self.persistence = min(max(self._covariance / self._variance, 0), 1)

    def demand(
        self, count: int, threshold: float, heartbeat_slots: int, renewed: bool
    ) -> tuple[int, list[int]]:
        """A reference near `threshold`, and the share of the last `count` readings to cross at each rung.

        If a message leaves the forecast as it was, that is the errors' tail. If the forecast is `renewed`,
        the errors depend on the threshold that was in force, so the trigger is played again at each rung:
        an error is what persists of the last one, plus the same surprise as before.
        """
        if not threshold:
            sizes = np.abs(self.last(count))
            threshold = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
        reference = min(max(round(RUNGS_PER_OCTAVE * math.log2(threshold)), -MAX_REFERENCE), MAX_REFERENCE)
        errors, inherited = self._scaled(count, 2 ** (reference / RUNGS_PER_OCTAVE), _FAR)
        if not len(errors):
            return reference, [0] * len(RUNGS)
        if renewed:
            crossings = [
                self._crossings(errors / ratio, inherited / ratio, heartbeat_slots) for ratio in _RATIOS
            ]
        else:
            crossings = np.count_nonzero(np.abs(errors) >= _RATIOS[:, None], axis=1).tolist()
        return reference, [FULL_SHARE * crossed // len(errors) for crossed in crossings]

    def _crossings(self, errors: Floats, inherited: Floats, heartbeat_slots: int) -> int:
        # The threshold cuts errors short, so a drift measures a little under one.
        persistence = min(1.05 * self.persistence, 1)
        steps = np.minimum(np.abs(errors - inherited), 1)
        unrest = np.convolve(steps - steps.mean(), _FADING)[: len(steps)] + steps.mean()
        weights = 1 + self.haste * calm_slots(unrest)
        surprises = errors - persistence * inherited
        return _play(surprises.tolist(), weights.tolist(), persistence, self.haste, heartbeat_slots)

    def _scaled(self, count: int, unit: float, limit: float) -> tuple[Floats, Floats]:
        count = min(count, self.size)
        both = np.frombuffer(self._errors[-count:] + self._inherited[-count:])
        scaled = np.minimum(np.maximum(both, -limit * unit), limit * unit) / unit
        return scaled[: len(both) // 2], scaled[len(both) // 2 :]


def calm_slots(unrest: Size) -> Size:
    """How long a silence is likely to go on, when errors move by `unrest` thresholds a slot on average."""
    return 0.3 / (unrest * unrest + 0.003)


def _play(
    surprises: list[float], weights: list[float], persistence: float, haste: float, heartbeat_slots: int
) -> int:
    """The crossings of a threshold of one."""
    crossings, error, silent = 0, 0.0, 0.0
    longest = heartbeat_slots - 1.0
    for surprise, weight in zip(surprises, weights, strict=True):
        error = persistence * error + surprise
        if error * error * (weight + haste * silent) >= 1.0:
            crossings, error, silent = crossings + 1, 0.0, 0.0
        elif silent < longest:
            silent += 1.0
        else:
            error = silent = 0.0
    return crossings
