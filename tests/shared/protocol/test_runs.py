import decimal
import itertools
import math
from itertools import chain
from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hushwire.errors import MalformedPacket
from hushwire.protocol import runs
from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.runs import Run, decode_run, encode_run, runs_of
from tests.support.wire import from_bits

gap = st.just(math.nan)
finite = st.floats(allow_nan=False, allow_infinity=False)
short = st.builds("{}e{}".format, st.integers(1 - 10**9, 10**9 - 1), st.integers(-315, 299)).map(float)
whole = st.integers(-(2**53), 2**53).map(float)
hundredths = st.integers(-(10**5), 10**5).map(lambda count: count / 100)


def over_the_wire(sent):
    """Each slot's value and bound, and the bytes that they took."""
    payloads = list(map(encode_run, sent))
    heard = list(map(decode_run, payloads))
    values = list(chain(*map(Run.values, heard)))
    bounds = [max(run.rounding, run.coarseness) for run in heard for _ in range(run.slots)]
    return values, bounds, sum(map(len, payloads))


def check_covered(readings, values, bounds):
    for reading, value, bound in zip(readings, values, bounds, strict=True):
        assert math.isnan(value) if math.isnan(reading) else abs(value - reading) <= bound


@pytest.mark.parametrize(
    ("run", "bits"),
    [
        # Flags and slots.
        (Run(0), "00000000 100"),
        # Then the exponent, the last reading, the step, the code's order and two differences.
        (runs_of([21.5, 21.6, 21.4])[0], "00000000 111 11 10110101100 11 0100 01000 101"),
        # Spans of no reading, one gap and one reading.
        (runs_of([math.nan, 7.0])[0], "01000000 110 1 010 010 10 10000001110"),
        # A rounding of 50e-2.
        (runs_of([7.2], resolution=1.0)[0], "00100000 101 10 10000001110 0110010 0101"),
        # A threshold of 25e-2, the fleet's own heartbeat, and two bends.
        (
            Run(1, last=7, unplaced=True, forecast=Forecast(0.25, Limit.BUDGET, [1, -1])),
            "10000001 101 10 10000001110 0011001 0101 1 011 011 010",
        ),
        # A coarseness of 25e-2, and one difference for two readings.
        (
            Run(3, last=7, step=1, differences=[1], stride=2, coarseness=0.25),
            "00010000 111 10 10000001110 0011001 0101 010 11 11 11",
        ),
    ],
)
def test_a_run_has_these_bits(run, bits):
    assert encode_run(run) == from_bits(bits)
    assert encode_run(decode_run(from_bits(bits))) == from_bits(bits)


@settings(max_examples=300)
@example([1.79769313e308, -1.79769313e308, 5e-324, 2.0**53, 1e-9])
@given(st.lists(short | whole | hundredths | gap, min_size=1, max_size=20))
def test_short_readings_and_whole_numbers_come_back_bit_for_bit(readings):
    values, bounds, _ = over_the_wire(runs_of(readings))
    assert [value.hex() for value in values] == [reading.hex() for reading in readings]
    assert not any(bounds)


@settings(max_examples=300)
@example([1.7976931348623157e308])
@example([1.7976931348623157e308, -1.7976931348623157e308])
@given(st.lists(finite | gap, min_size=1, max_size=20))
def test_the_bound_covers_any_double(readings):
    check_covered(readings, *over_the_wire(runs_of(readings))[:2])


@given(st.integers(0, 999), st.integers(-200, 200), st.integers(-12, 3), st.booleans())
def test_a_computed_double_costs_at_most_three_bytes(seed, magnitude, spread, has_zeros):
    rng = Random(seed)
    readings = [10.0**magnitude * rng.gauss(1, 10.0**spread) for _ in range(200)]
    readings[::7] = [0.0 if has_zeros else reading for reading in readings[::7]]
    values, bounds, size = over_the_wire(runs_of(readings))
    check_covered(readings, values, bounds)
    assert size <= 3 * len(readings)
    assert max(bounds) <= 1e-4 * (max(readings) - min(readings)) + 1e-8 * max(map(abs, readings))


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20), st.sampled_from([0.001, 0.0625, 0.5, 20.0]))
def test_a_resolution_sets_the_step(readings, resolution):
    values, bounds, _ = over_the_wire(runs_of(readings, resolution))
    check_covered(readings, values, bounds)
    assert max(bounds) <= 0.55 * resolution
    assert all(abs(math.remainder(value, resolution)) < 1e-6 * resolution for value in values)


@given(st.lists(finite | gap, min_size=1, max_size=10), st.floats(1e-100, 1e100))
def test_no_resolution_breaks_the_bound(readings, resolution):
    check_covered(readings, *over_the_wire(runs_of(readings, resolution))[:2])


@settings(max_examples=200)
@given(st.lists(hundredths | gap, min_size=1, max_size=60) | st.lists(finite, min_size=1), st.floats(0, 300))
def test_a_coarsened_run_keeps_its_bound_and_its_last_reading(readings, most_bits):
    exact = runs_of(readings)
    coarse = [runs.coarsened(run, most_bits) for run in exact]
    check_covered(readings, *over_the_wire(coarse)[:2])
    assert [run.last for run in coarse] == [run.last for run in exact]


@pytest.mark.parametrize("most_bits", [20, 200, 2000])
def test_coarsening_reaches_its_size(most_bits):
    rng = Random(0)
    (run,) = runs_of([round(rng.gauss(20, 1), 3) for _ in range(500)])
    assert runs.difference_bits(runs.coarsened(run, most_bits)) <= most_bits < runs.difference_bits(run)


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (Run(runs.MOST_SLOTS + 1), "more than 4096 slots"),
        (Run(3, spans=[1, 5]), "do not add up"),
        (Run(1, exponent=401), "exponent is out of range"),
        (Run(1, exponent=308, last=2), "too large for a double"),
        (Run(2, spans=[1, 1], forecast=Forecast(1.0, Limit.BUDGET)), "must follow a reading"),
        (Run(1, forecast=Forecast(1.0, Limit.BUDGET, [0] * 15)), "too many knots"),
    ],
)
def test_a_malformed_run_names_its_fault(run, cause):
    with pytest.raises(MalformedPacket, match=cause):
        decode_run(encode_run(run))


@given(st.lists(hundredths | gap, min_size=1, max_size=9))
def test_a_run_that_is_cut_short_is_refused(readings):
    payload = encode_run(runs_of(readings)[0])
    for size in range(len(payload)):
        with pytest.raises(MalformedPacket):
            decode_run(payload[:size])


@pytest.mark.parametrize("spike", [65535.0, 3.4e38, 1.2300000000000002e307])
@pytest.mark.parametrize("place", [0, 3, 7])
def test_a_spike_costs_the_computed_readings_beside_it_no_precision(spike, place):
    readings = [24.79 + math.sin(slot) / 7 for slot in range(8)]
    readings[place] = spike
    heard = [value for run in runs_of(readings) for value in decode_run(encode_run(run)).values()]
    assert heard == pytest.approx(readings, rel=1e-4)


@given(st.lists(st.floats(0, 50), min_size=2, max_size=30), st.integers(1, 7))
def test_a_computed_total_never_falls_however_it_is_cut_into_runs(rises, length):
    total = list(itertools.accumulate(rises, initial=734.7925166717243))
    parts = (total[start : start + length] for start in range(0, len(total), length))
    heard = [value for part in parts for run in runs_of(part) for value in run.values()]
    assert heard == sorted(heard)


def test_the_threads_decimal_context_rounds_nothing():
    """A `python` source's module is imported in the agent's thread, and may set it."""
    readings = [1013.25017, 1013.27019]
    with decimal.localcontext(prec=4):
        assert over_the_wire(runs_of(readings))[:2] == (readings, [0, 0])


def test_the_threads_decimal_context_may_forbid_floats():
    readings = [math.pi, math.e, math.tau]
    expected = runs_of(readings)
    with decimal.localcontext(traps=[decimal.FloatOperation]):
        assert runs_of(readings) == expected
