import math

from hypothesis import given
from hypothesis import strategies as st

from hushwire.protocol.forecast import KNOTS, Forecast, Limit, bends_for, value_at

changes = st.lists(st.floats(-10, 10), min_size=len(KNOTS), max_size=len(KNOTS))


def path(reading, threshold, changes, lowest=-math.inf, highest=math.inf):
    return Forecast(threshold, Limit.BUDGET, bends_for(changes, threshold, lowest, highest)).path(reading)


@given(changes)
def test_each_knot_is_within_a_sixteenth_of_the_threshold(changes):
    sent = path(5, 0.75, changes)
    for age, change in zip(KNOTS, changes, strict=True):
        assert abs(value_at(sent, age) - (5 + change)) <= 0.75 / 16


@given(changes)
def test_a_path_keeps_within_its_limits(changes):
    sent = path(5, 0.75, changes, lowest=0, highest=1.3)
    assert all(5 <= value_at(sent, age) <= 6.3 for age in range(140))


def test_a_counter_is_forecast_exactly_and_then_held():
    sent = path(1000, 0.5, [3 * age for age in KNOTS])
    assert [value_at(sent, age) for age in range(129)] == [1000 + 3 * age for age in range(129)]
    assert value_at(sent, 60_000) == value_at(sent, 128)


def test_a_hold_has_no_bends():
    assert bends_for([0.01] * len(KNOTS), 1, -math.inf, math.inf) == []
