"""Readings as whole numbers times a power of ten, and bounds as two decimal digits.

Every conversion here is correctly rounded, so all machines get the same bits.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol.bits import BitReader, BitWriter

EXACT_DIGITS = 9
"""Enough for the shortest decimal of any float32."""
LARGEST_EXACT_WHOLE = 2**53
ROUNDED_DIGITS = 5
"""A longer reading keeps this many digits of the largest change near it, which costs under three bytes."""
FEWEST_DIGITS = 3
"""Readings of which a spike would leave fewer get a grid apart from it."""
LARGEST_WHOLE = 2**62
SMALLEST_BOUND, LARGEST_BOUND = 1e-300, 1e300

_ZERO, _NONE = 0, 1  # a bound's digits are otherwise 10 to 99


class Grid(NamedTuple):
    """Reading i is within `rounding` of wholes[i] × 10^exponent."""

    wholes: list[int]
    exponent: int
    rounding: float


def on_grid(readings: Sequence[float], resolution: float | None = None) -> Grid | None:
    """The coarsest grid that keeps every short reading exactly, or else that of `resolution`.

    None if the readings differ too much in size to share one. A single reading always has a grid.
    """
    decimals = list(map(_shortest, readings))
    long = [abs(value) for value, (_, _, exact) in zip(readings, decimals, strict=True) if not exact]
    step, coarsest = 1, None
    if resolution:
        step, coarsest, _ = _shortest(resolution)
    elif long and all(earlier <= later for earlier, later in pairwise(readings)):
        # This may be a total. Rounded each by itself, whatever run it is in, its readings never fall.
        decimals = [
            _shortest(float(f"{x:.{EXACT_DIGITS}g}")) if not d[2] else d
            for x, d in zip(readings, decimals, strict=True)
        ]
    elif long:
        coarsest = _rounded_exponent(readings)
        if coarsest > Decimal(sorted(long)[(len(long) - 1) // 2]).adjusted() + 1 - FEWEST_DIGITS:
            return None
        # Among computed readings, a long one that is whole is so only by chance.
        decimals = [(digits, own, abs(digits) < 10**EXACT_DIGITS) for digits, own, _ in decimals]
    kept = [] if resolution else [exponent for digits, exponent, exact in decimals if exact and digits]
    exponent = min(kept if coarsest is None else [*kept, coarsest], default=0)
    wholes = [_nearest(digits, own - exponent, step) for digits, own, _ in decimals]
    if coarsest is None and long:
        coarsest = Decimal(max(long)).adjusted() + 1 - EXACT_DIGITS
    half_step = step * 10.0 ** (coarsest or 0) / 2
    while (common := math.gcd(*wholes)) and not common % 10:
        wholes, exponent = [whole // 10 for whole in wholes], exponent + 1
    try:
        error = max(abs(a - b) for a, b in zip(readings, as_floats(wholes, exponent), strict=True))
    except OverflowError:
        error = math.inf
    rounding = error and max(error, half_step)
    if max(map(abs, wholes)) < LARGEST_WHOLE and rounding < LARGEST_BOUND:
        return Grid(wholes, exponent, rounding and rounded_up(rounding))
    return on_grid(readings) if len(readings) == 1 else None


def as_floats(wholes: Iterable[int], exponent: int) -> list[float]:
    """Raises OverflowError for a number that no float holds."""
    scale = 10 ** abs(exponent)
    return [whole / scale for whole in wholes] if exponent < 0 else [float(whole * scale) for whole in wholes]


def rounded_down(bound: float) -> float:
    """To two digits."""
    if bound < SMALLEST_BOUND:
        return 0.0
    digits, exponent = _two_digits(bound := min(bound, LARGEST_BOUND))
    if (nearest := float(f"{digits}e{exponent}")) <= bound:
        return nearest
    return float(f"{digits - 1}e{exponent}" if digits > 10 else f"99e{exponent - 1}")


def rounded_up(bound: float) -> float:
    """To two digits, for a bound above zero."""
    digits, exponent = _two_digits(bound := max(bound, SMALLEST_BOUND))
    nearest = float(f"{digits}e{exponent}")
    return nearest if nearest >= bound else float(f"{digits + 1}e{exponent}")


def write_bound(bits: BitWriter, bound: float | None, near_exponent: int = 0) -> None:
    """Seven bits for the two digits, and then how far their exponent is from `near_exponent`."""
    if not bound:
        bits.fixed(_NONE if bound is None else _ZERO, 7)
        return
    digits, exponent = _two_digits(bound)
    bits.fixed(digits, 7)
    bits.signed(exponent - near_exponent, 1)


def read_bound(bits: BitReader, near_exponent: int = 0) -> float | None:
    digits = bits.fixed(7)
    if digits <= _NONE:
        return None if digits == _NONE else 0.0
    return _bound(digits, bits.signed(1) + near_exponent)


@functools.lru_cache(maxsize=1024)
def _bound(digits: int, exponent: int) -> float:
    bound = float(f"{digits}e{exponent}")
    if not (10 <= digits <= 99 and SMALLEST_BOUND <= bound <= LARGEST_BOUND):
        raise MalformedPacket("a bound is out of range")
    return bound


@functools.lru_cache(maxsize=1024)
def _shortest(value: float) -> tuple[int, int, bool]:
    """The digits and exponent of the shortest decimal, and whether it is short enough to keep exactly."""
    mantissa, _, power = f"{Decimal(repr(value)).normalize():e}".partition("e")
    whole, _, fraction = mantissa.partition(".")
    exact = len(fraction) < EXACT_DIGITS or (value.is_integer() and abs(value) <= LARGEST_EXACT_WHOLE)
    return int(whole + fraction), int(power) - len(fraction), exact


def _rounded_exponent(readings: Sequence[float]) -> int:
    exponent = Decimal(max(map(abs, readings))).adjusted() + 1 - EXACT_DIGITS
    if change := max((abs(later / 2 - earlier / 2) for earlier, later in pairwise(readings)), default=0):
        return max(exponent, (2 * Decimal(change)).adjusted() + 1 - ROUNDED_DIGITS)
    return exponent


def _nearest(digits: int, exponent: int, step: int) -> int:
    """The multiple of `step` that is nearest to digits × 10^exponent."""
    scale: int = 10 ** abs(exponent)
    numerator, denominator = (digits * scale, step) if exponent >= 0 else (digits, step * scale)
    return (2 * numerator + denominator) // (2 * denominator) * step


def _two_digits(bound: float) -> tuple[int, int]:
    text = f"{bound:.1e}"
    return int(text[0] + text[2]), int(text[4:]) - 1
