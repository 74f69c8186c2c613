import json
import math

import pytest

from hushwire.errors import MalformedPacket
from hushwire.protocol.sums import Bulletin, decode_sums
from hushwire_agent.sums import SumsSensor

ROW = [1.0, -1.0, 0.5, 0.5]


def summed(summer, window, readings):
    """What the sensor sends for a window, or None."""
    *early, last = [summer.observe(4 * window + k, value) for k, value in enumerate(readings)]
    assert early == [None] * 3
    if last is None:
        return None
    assert last[0] == window
    return decode_sums(last[1]).item()


@pytest.fixture
def summer():
    summer = SumsSensor(4)
    summer.assign(0, ROW)
    return summer


def test_it_is_silent_before_its_first_window_and_after_an_empty_row():
    summer = SumsSensor(4)
    summer.assign(1, ROW)
    summer.assign(2, [])
    assert [summed(summer, window, [1, 2, 3, 4]) for window in range(3)] == [None, 2.5, None]


def test_a_row_may_arrive_during_its_first_window():
    summer = SumsSensor(4)
    for slot in range(3):
        summer.observe(slot, slot + 1.0)
    summer.assign(0, ROW)
    assert decode_sums(summer.observe(3, 4.0)[1]).item() == 2.5


@pytest.mark.parametrize("missed", [None, math.nan, math.inf, 1e300])
def test_a_missed_reading_becomes_the_mean_of_the_others(summer, missed):
    assert summed(summer, 0, [missed, 2, 3, 4]) == 3 - 2 + 3.5
    assert summed(summer, 1, [missed] * 4) is None


def test_a_skipped_slot_silences_its_window_and_no_other(summer):
    assert [summer.observe(slot, 100.0) for slot in (0, 1, 6, 7)] == [None] * 4
    assert summed(summer, 2, [1, 2, 3, 4]) == 2.5


def test_a_sum_too_large_for_the_wire_is_not_sent(summer):
    assert summed(summer, 0, [3e38, -3e38, 0, 0]) is None


def test_the_offset_is_removed_while_the_bulletin_lasts(summer):
    summed(summer, 0, [23] * 4)
    summer.hear(Bulletin(0, 20.0, 2).encode())
    assert [summed(summer, window, [24] * 4) for window in (1, 2, 3)] == [21, 21, 24]


def test_a_sensor_that_missed_the_bulletins_window_removes_nothing(summer):
    summer.hear(Bulletin(0, 20.0, 9).encode())
    assert summed(summer, 1, [24] * 4) == 24


def test_row_and_offset_outlast_a_restart_and_the_retained_bulletin(summer):
    bulletin = Bulletin(0, 20.0, 9).encode()
    summed(summer, 0, [23] * 4)
    summer.hear(bulletin)
    restarted = SumsSensor(4)
    restarted.restore(json.loads(json.dumps(summer.state())))
    restarted.hear(bulletin)
    assert summed(restarted, 5, [24] * 4) == 21


@pytest.mark.parametrize("row", [[1.0], [1.0, 0.0, 0.0, math.nan]])
def test_a_bad_row_is_malformed(summer, row):
    with pytest.raises(MalformedPacket):
        summer.assign(1, row)
