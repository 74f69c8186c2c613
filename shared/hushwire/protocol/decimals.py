"""Readings as whole numbers times a power of ten, and bounds as two decimal digits.

Every conversion here is correctly rounded, so all machines get the same bits.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal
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
_CONTEXT = Context(prec=28)  # a user's module may change the thread's own


class Grid(NamedTuple):
    """Reading i is within `rounding` of wholes[i] × 10^exponent."""

    wholes: list[int]
    exponent: int
    rounding: float


class _Decimal(NamedTuple):
    """digits × 10^exponent. One that is `short` must be kept exactly."""

    digits: int
    exponent: int
    short: bool


def on_grid(readings: Sequence[float], resolution: float | None = None) -> Grid | None:
    """The coarsest grid that keeps every short reading exactly, or else that of `resolution`.

    None if the readings differ too much in size to share one. A single reading always has a grid.
    """
    decimals = list(map(_shortest, readings))
    if resolution:
        step, exponent, _ = _shortest(resolution)
        grid = _bounded(readings, _grid(decimals, exponent, step), step * 10.0**exponent)
    elif all(decimal.short for decimal in decimals):
        grid = _grid(decimals, min([own for digits, own, _ in decimals if digits], default=0))
    else:
        grid = _rounded_grid(readings, decimals)
    if grid and max(map(abs, grid.wholes)) < LARGEST_WHOLE:
        return grid
    return on_grid(readings) if len(readings) == 1 else None


def _rounded_grid(readings: Sequence[float], decimals: Sequence[_Decimal]) -> Grid | None:
    """For readings of which some have too many digits to keep."""
    long = sorted(abs(value) for value, decimal in zip(readings, decimals, strict=True) if not decimal.short)
    if all(earlier <= later for earlier, later in pairwise(readings)):
        # This may be a total. Rounded each by itself, whatever run it is in, its readings never fall.
        decimals = [
            decimal if decimal.short else _shortest(float(f"{value:.{EXACT_DIGITS}g}"))
            for value, decimal in zip(readings, decimals, strict=True)
        ]
        coarsest = _last_place(long[-1], EXACT_DIGITS)
        exponents = [own for digits, own, _ in decimals if digits]
    else:
        coarsest = _rounded_exponent(readings)
        if coarsest > _last_place(long[(len(long) - 1) // 2], FEWEST_DIGITS):
            return None
        # Among computed readings, a long one that is whole is so only by chance.
        exponents = [coarsest, *(own for digits, own, _ in decimals if 0 < abs(digits) < 10**EXACT_DIGITS)]
    return _bounded(readings, _grid(decimals, min(exponents)), 10.0**coarsest)


def _grid(decimals: Sequence[_Decimal], exponent: int, step: int = 1) -> Grid:
    """The nearest multiples of step × 10^exponent, with no trailing zeros in common, and no rounding yet."""
    wholes = [
        digits * 10 ** (own - exponent)
        if own >= exponent and step == 1
        else _nearest(digits, own - exponent, step)
        for digits, own, _ in decimals
    ]
    while (common := math.gcd(*wholes)) and not common % 10:
        wholes, exponent = [whole // 10 for whole in wholes], exponent + 1
    return Grid(wholes, exponent, 0.0)


def _bounded(readings: Sequence[float], grid: Grid, step: float) -> Grid | None:
    """The grid with its rounding: at least half the `step`, unless no reading has moved."""
    try:
        error = max(abs(a - b) for a, b in zip(readings, as_floats(grid.wholes, grid.exponent), strict=True))
    except OverflowError:
        return None
    if not error:
        return grid
    rounding = max(error, step / 2)
    return grid._replace(rounding=rounded_up(rounding)) if rounding < LARGEST_BOUND else None


def as_floats(wholes: Iterable[int], exponent: int) -> list[float]:
    """Raises OverflowError for a number that no float holds."""
    scale = 10 ** abs(exponent)
    return [whole / scale for whole in wholes] if exponent < 0 else [float(whole * scale) for whole in wholes]


@functools.lru_cache(maxsize=256)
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
def _shortest(value: float) -> _Decimal:
    """The shortest decimal that stands for the value."""
    mantissa, _, power = repr(value).partition("e")
    whole, _, fraction = mantissa.partition(".")
    if not (text := (whole + fraction).rstrip("0")).lstrip("-"):
        return _Decimal(0, 0, True)
    digits = int(text)
    short = abs(digits) < 10**EXACT_DIGITS or (value.is_integer() and abs(value) <= LARGEST_EXACT_WHOLE)
    return _Decimal(digits, int(power or 0) + len(whole) - len(text), short)


def _last_place(size: float | Decimal, digits: int) -> int:
    """The exponent of the last of so many significant digits."""
    return Decimal(size, _CONTEXT).adjusted() + 1 - digits


def _rounded_exponent(readings: Sequence[float]) -> int:
    exponent = _last_place(max(map(abs, readings)), EXACT_DIGITS)
    # Halved, since the change between two floats may be no float.
    if half := max(abs(later / 2 - earlier / 2) for earlier, later in pairwise(readings)):
        return max(exponent, _last_place(_CONTEXT.multiply(2, Decimal(half, _CONTEXT)), ROUNDED_DIGITS))
    return exponent


def _nearest(digits: int, exponent: int, step: int) -> int:
    """The multiple of `step` that is nearest to digits × 10^exponent."""
    scale: int = 10 ** abs(exponent)
    numerator, denominator = (digits * scale, step) if exponent >= 0 else (digits, step * scale)
    return (2 * numerator + denominator) // (2 * denominator) * step


@functools.lru_cache(maxsize=256)
def _two_digits(bound: float) -> tuple[int, int]:
    text = f"{bound:.1e}"
    return int(text[0] + text[2]), int(text[4:]) - 1
