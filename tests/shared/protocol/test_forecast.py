import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.errors import MalformedPacket
from hushwire.protocol import forecast
from hushwire.protocol.forecast import KNOTS

finite = st.floats(allow_nan=False, allow_infinity=False)
thresholds = st.floats(0, allow_infinity=False).map(abs).map(forecast.representable)
moves = st.lists(st.floats(-1e9, 1e9), min_size=len(KNOTS), max_size=len(KNOTS))
shares = st.lists(st.floats(-0.999, 0.999), max_size=60)


def read(body):
    forecast.check(body)
    return forecast.decode(body)


@pytest.mark.parametrize(
    ("body", "literal"),
    [
        (forecast.plain(21.53, 0.25), "a2 0869 3fd000"),
        (forecast.plain(1 / 3, 0), "f0 3fd5555555555555 000000"),
        (forecast.constant(-2.5, 1, 0.5), "f1 c004000000000000 3ff000 3fe00000000000"),
        (forecast.encode(7, 1, [0.25, 0.5, 0.75], [0.5, -0.25, 0], 1), "90 07 3ff000 3212 c688"),
    ],
)
def test_the_bytes_are_pinned(body, literal):
    assert body == bytes.fromhex(literal)


def test_two_numbers_in_text_are_a_body():
    held = read(b"21.5 0.2")
    assert (held.value, held.threshold, held.at(1), held.at(5000)) == (21.5, 0.2, 21.5, 21.5)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"21.5",
        b"nan 1",
        b"1 -1",
        b"1 1e999",
        b"1 " + b"0" * 18,
        bytes.fromhex("80 3ff000"),
        bytes.fromhex("a2 0869 3fd0"),
        bytes.fromhex("a2 0869 bfd000"),
        bytes.fromhex("a2 0869 7ff000"),
        bytes.fromhex("f0 fff0000000000000 000000"),
        bytes.fromhex("f1 c004000000000000 3ff000 7ff80000000000"),
        bytes.fromhex("f1 c004000000000000 3ff000"),
        bytes.fromhex("f2 c004000000000000 3ff000"),
    ],
)
def test_a_bad_body_is_refused(body):
    with pytest.raises(MalformedPacket):
        forecast.check(body)


@given(
    st.binary(max_size=20)
    | st.builds(lambda *p: forecast.plain(*p[:2]) + p[2], finite, thresholds, st.binary(max_size=14))
)
def test_whatever_passes_the_check_decodes_to_finite_numbers(body):
    try:
        decoded = read(body)
    except MalformedPacket:
        return
    numbers = [decoded.threshold, *map(decoded.at, range(140)), *forecast.smooth(decoded, decoded, 30)]
    assert all(map(math.isfinite, numbers))
    forecast.check(forecast.erase(body))


@given(finite | st.decimals(-1e6, 1e6, places=3).map(float), thresholds, moves, shares)
def test_the_reading_and_threshold_arrive_exactly(value, threshold, moves, errors):
    body = forecast.encode(value, threshold, moves, errors, 1)
    decoded = read(body)
    assert len(body) <= forecast.MAX_BODY_BYTES
    assert (decoded.value, decoded.at(0), decoded.threshold) == (value, value, threshold)


@given(moves.map(lambda moves: [move / 1e8 for move in moves]))
def test_each_knot_sent_is_within_a_sixteenth_of_the_threshold(moves):
    decoded = read(forecast.encode(5, 0.75, moves, [], 1))
    for age, move in zip(KNOTS[: len(decoded.path) - 1], moves, strict=False):
        assert abs(decoded.at(age) - (5 + 0.75 * move)) <= 0.75 / 16


def test_a_counter_is_forecast_exactly_and_then_held():
    decoded = read(forecast.encode(1000, 0.5, [6 * age for age in KNOTS], [], 1))
    assert [decoded.at(age) for age in range(129)] == [1000 + 3 * age for age in range(129)]
    assert decoded.at(60_000) == decoded.at(128)


@given(finite, thresholds, shares, st.integers(1, 80))
def test_history_stays_within_the_threshold_of_the_forecast(value, threshold, errors, span):
    before = read(forecast.plain(value, threshold))
    smoothed = forecast.smooth(before, read(forecast.encode(0, 1, [], errors, 1)), span)
    assert len(smoothed) == span - 1
    assert all(abs(estimate - value) <= threshold for estimate in smoothed)


@pytest.mark.parametrize("length", [1, 7, 200])
def test_the_trace_recovers_a_silence(length):
    errors = 0.4 * np.sin(1 + np.linspace(0, 5, length))
    before, after = read(forecast.plain(10, 0.5)), read(forecast.encode(11, 0.5, [], errors.tolist(), 0.5))
    missed = np.subtract(forecast.smooth(before, after, length + 1), 10 + errors)
    assert np.mean(missed**2) < 0.05 * np.mean(errors**2)
    assert forecast.smooth(before, None, length + 1) == [10] * length


def test_a_collision_leaves_the_centre_and_nothing_of_the_reading():
    first, second = (forecast.erase(forecast.constant(value, 2, 21.3)) for value in (5, 50))
    assert first == second
    assert (read(first).value, read(first).at(9), read(first).threshold) == (21.3, 21.3, 2)
