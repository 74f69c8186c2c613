"""Finding a cycle in a sensor's readings, such as the day, and its usual shape."""

import numpy as np

from hushwire.arrays import Floats

_LAG = 3
_SHORTEST = 4
_CYCLES_REMEMBERED = 12


def find_period(readings: Floats) -> int:
    """The lag at which the signal's movements repeat best, or 0 if they do not repeat.

    It is the highest peak of the autocorrelation after its first fall below zero. A broad peak is then
    sharpened by its multiples, since an error of one slot smears the shape more with every cycle.
    """
    moves = readings[_LAG:] - readings[:-_LAG]
    large = float(np.sort(np.abs(moves))[-len(moves) // 50])
    if large == 0:
        return 0
    moves = np.clip(moves, -large, large) / large
    padded = 2 ** (len(moves).bit_length() + 1)  # twice as long at least, so that no lag wraps round
    spectrum = np.fft.rfft(moves - moves.mean(), padded)
    correlation = np.fft.irfft(np.abs(spectrum) ** 2)[: len(moves) // 2]
    start = max(int(np.argmax(correlation < 0)), _SHORTEST)
    peak = start + int(np.argmax(correlation[start:]))
    if not correlation[peak] > correlation[0] * 5 / len(moves) ** 0.5:
        return 0
    nearby = np.arange(peak - peak // 16, min(peak + peak // 16 + 1, len(correlation)))
    multiples = np.arange(1, min((len(correlation) - 1) // nearby[-1], _CYCLES_REMEMBERED) + 1)
    return int(nearby[correlation[np.outer(nearby, multiples)].sum(axis=1).argmax()])


def fold(readings: Floats, period: int) -> Floats:
    """One cycle with mean zero, whose item i is usual i slots after the last reading.

    Averaging differences, and not readings, keeps a trend from leaving a step where the cycle closes.
    """
    cycles = min((len(readings) - 1) // period, 2 * _CYCLES_REMEMBERED)
    weights = (1 - 1 / _CYCLES_REMEMBERED) ** np.arange(cycles, 0, -1)
    rises = weights / weights.sum() @ np.diff(readings[-cycles * period - 1 :]).reshape(cycles, period)
    shape: Floats = np.roll(np.cumsum(rises - rises.mean()), 1)
    return shape - float(shape.mean())
