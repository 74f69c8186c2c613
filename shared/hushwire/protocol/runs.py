"""A run: one sensor's readings and gaps over consecutive slots, and the forecast that follows them.

A run is a whole number of bytes and decodes by itself, so the service stores it as it came. It spells out
its last reading, and gives each earlier one as a difference. docs/protocol.md lists the fields.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import Final, NamedTuple

from hushwire.errors import MalformedPacket
from hushwire.protocol import decimals
from hushwire.protocol.bits import MOST_DIGITS, BitReader, BitWriter, folded, unfolded
from hushwire.protocol.forecast import KNOTS, Forecast, Limit

MOST_SLOTS: Final = 4096

_UNPLACED, _GAPS, _ROUNDED, _COARSE, _COLLIDED, _LIMIT = 0x80, 0x40, 0x20, 0x10, 0x08, 0x07
_LIMITS = {limit.value: limit for limit in Limit}
_LARGEST_EXPONENT = 400
_SAFE_EXPONENT = 200  # no sum of differences can overflow a float below this


class Run(NamedTuple):
    """One with no slots says that the agent stopped cleanly before the slot at which it is placed."""

    slots: int
    spans: Sequence[int] = ()
    """If any read failed: how many slots were read, then failed, then read and so on, the oldest first."""
    exponent: int = 0
    last: int = 0
    """The last reading, in units of 10^exponent."""
    step: int = 0
    """The unit of the differences, likewise. Zero if all the readings are equal."""
    differences: Sequence[int] = ()
    """From each reading to the one before it, the newest first, `folded`."""
    rounding: float = 0.0
    """Every reading is within this of its value here."""
    stride: int = 1
    coarseness: float = 0.0
    """In a coarsened run a difference stands for `stride` readings, and all but the last are within this."""
    unplaced: bool = False
    """The slots come from a clock that the service never checked."""
    forecast: Forecast | None = None

    @property
    def readings(self) -> int:
        return sum(self.spans[::2]) if self.spans else self.slots

    @property
    def ends_in_gap(self) -> bool:
        return bool(self.spans) and len(self.spans) % 2 == 0

    @property
    def last_reading(self) -> float:
        return decimals.as_floats([self.last], self.exponent)[0]

    def wholes(self) -> list[int]:
        """The readings in units of 10^exponent, the newest first."""
        if not self.step:
            return [self.last] * self.readings
        step = self.step
        wholes = list(accumulate([unfolded(code) * step for code in self.differences], initial=self.last))
        if self.stride == 1:
            return wholes
        return [wholes[-(-index // self.stride)] for index in range(self.readings)]

    def values(self) -> list[float]:
        """One for each slot, the oldest first, with NaN where the read failed."""
        readings = decimals.as_floats(reversed(self.wholes()), self.exponent)
        if not self.spans:
            return readings
        values: list[float] = []
        used = 0
        for index, span in enumerate(self.spans):
            values += [math.nan] * span if index % 2 else readings[used : (used := used + span)]
        return values


def runs_of(values: Sequence[float], resolution: float | None = None) -> list[Run]:
    """At most `MOST_SLOTS` values, NaN for a gap, as one run; as several if they differ vastly in size."""
    readings = [value for value in values if value == value]
    spans: list[int] = []
    if len(readings) < len(values):
        spans = [0] * math.isnan(values[0]) + [len(list(group)) for _, group in groupby(values, math.isnan)]
    if not readings:
        return [Run(len(values), spans)]
    if grid := decimals.on_grid(readings, resolution):
        step, differences = _differences(grid.wholes[::-1])
        return [Run(len(values), spans, grid.exponent, grid.wholes[-1], step, differences, grid.rounding)]
    half = len(values) // 2
    return runs_of(values[:half], resolution) + runs_of(values[half:], resolution)


def coarsened(run: Run, most_bits: float) -> Run:
    """The run with its differences in about `most_bits`: first on a wider step, then with fewer of them."""
    if most_bits == math.inf:
        return run
    wholes, coarse, step, stride = run.wholes(), run, run.step, 1
    spread = max(wholes, default=0) - min(wholes, default=0)
    while difference_bits(coarse) > most_bits and stride < len(wholes):
        step, stride = (2 * step, 1) if 8 * step < spread else (step, 2 * stride)
        kept = [run.last, *wholes[1 + (stride - 1) // 2 :: stride], wholes[-1]]
        levels = [run.last + int((whole - run.last) / step) * step for whole in kept]
        unit, differences = _differences(levels[: 1 + -(-(len(wholes) - 1) // stride)])
        coarse = run._replace(step=unit, differences=differences, stride=stride)
    errors = (abs(a - b) for a, b in zip(run.values(), coarse.values(), strict=True) if a == a)
    error = max(errors, default=0.0)
    if not 0 < error < decimals.LARGEST_BOUND / 4:
        return run
    return coarse._replace(coarseness=decimals.rounded_up(error + run.rounding))


def difference_bits(run: Run) -> int:
    return _cost(run.differences)[0] if run.step else 0


def encode_run(run: Run) -> bytes:
    bits, forecast, readings = BitWriter(), run.forecast, run.readings
    flags = _UNPLACED * run.unplaced | _GAPS * bool(run.spans)
    flags |= _ROUNDED * bool(run.rounding) | _COARSE * bool(run.coarseness)
    bits.fixed(flags | (forecast.limit | _COLLIDED * forecast.collided if forecast else 0), 8)
    bits.number(run.slots, 2)
    bits.numbers(run.spans)
    if readings:
        bits.signed(run.exponent, 1)
        bits.signed(run.last, 10)
    if run.rounding:
        decimals.write_bound(bits, run.rounding, run.exponent)
    if run.coarseness:
        decimals.write_bound(bits, run.coarseness, run.exponent)
        bits.number(run.stride - 1)
    if readings > 1:
        bits.number(run.step, 1)
    if run.step:
        bits.number(order := _cost(run.differences)[1], 1)
        bits.numbers(run.differences, order)
    if forecast:
        decimals.write_bound(bits, forecast.threshold, run.exponent)
        bits.number(forecast.heartbeat_slots)
        bits.number(len(forecast.bends))
        bits.numbers(map(folded, forecast.bends))
    return bits.finish()


def has_gaps(payload: bytes) -> bool:
    """Whether an encoded run has a failed read, without decoding it."""
    return payload[0] & _GAPS > 0


def decode_run(payload: bytes) -> Run:
    return read_run(BitReader(payload))


def read_run(bits: BitReader) -> Run:
    """Raises MalformedPacket unless every value in the run is finite."""
    flags = bits.fixed(8)
    slots = readings = bits.number(2)
    if slots > MOST_SLOTS:
        raise MalformedPacket(f"a run has more than {MOST_SLOTS} slots")
    spans: Sequence[int] = ()
    if flags & _GAPS:
        spans = _read_spans(bits, slots)
        readings = sum(spans[::2])
    if not readings:
        if flags & ~(_UNPLACED | _GAPS):
            raise MalformedPacket("a run with no reading has no rounding and no forecast")
        return Run(slots, spans, unplaced=flags >= _UNPLACED)
    exponent, last = bits.signed(1), bits.signed(10)
    if abs(exponent) > _LARGEST_EXPONENT:
        raise MalformedPacket("a run's exponent is out of range")
    rounding, coarseness, stride = 0.0, 0.0, 1
    if flags & _ROUNDED:
        rounding = decimals.read_bound(bits, exponent) or 0.0
    if flags & _COARSE:
        coarseness, stride = decimals.read_bound(bits, exponent) or 0.0, bits.number() + 1
    differences: Sequence[int] = ()
    if step := bits.number(1) if readings > 1 else 0:
        if (order := bits.number(1)) > MOST_DIGITS:
            raise MalformedPacket("a run's differences are too large")
        differences = bits.numbers(-(-(readings - 1) // stride), order)
    forecast = _read_forecast(bits, flags, exponent) if flags & _LIMIT else None
    unplaced = flags >= _UNPLACED
    run = Run(
        slots, spans, exponent, last, step, differences, rounding, stride, coarseness, unplaced, forecast
    )
    if forecast and spans and run.ends_in_gap:
        raise MalformedPacket("a forecast must follow a reading")
    if exponent > _SAFE_EXPONENT:
        try:
            run.values()
        except OverflowError:
            raise MalformedPacket("a reading is too large for a double") from None
    return run


def _read_spans(bits: BitReader, slots: int) -> list[int]:
    spans = [bits.number()]
    left = slots - spans[0]
    while left > 0 and (span := bits.number()):
        spans.append(span)
        left -= span
    if left:
        raise MalformedPacket("a run's gaps do not add up to its slots")
    return spans


def _read_forecast(bits: BitReader, flags: int, exponent: int) -> Forecast:
    threshold = decimals.read_bound(bits, exponent)
    heartbeat_slots, knots = bits.number(), bits.number()
    if knots > len(KNOTS) or not (limit := _LIMITS.get(flags & _LIMIT)):
        raise MalformedPacket("a forecast has too many knots, or an unknown limit")
    bends = list(map(unfolded, bits.numbers(knots))) if knots else ()
    return Forecast(threshold, limit, bends, heartbeat_slots, flags & _COLLIDED > 0)


def _differences(wholes: Sequence[int]) -> tuple[int, list[int]]:
    """Their largest common step, and each in that unit."""
    changes = [earlier - later for later, earlier in pairwise(wholes)]
    step = math.gcd(*changes)
    return step, [folded(change // step) for change in changes] if step else []


def _cost(codes: Sequence[int]) -> tuple[int, int]:
    """The fewest bits for these numbers, and the order of the code that takes them."""
    typical = sorted(codes)[len(codes) // 2].bit_length()
    return min(
        (2 * sum([(code + (1 << order)).bit_length() for code in codes]) - len(codes) * (order + 1), order)
        for order in range(max(typical - 1, 0), typical + 1)
    )
