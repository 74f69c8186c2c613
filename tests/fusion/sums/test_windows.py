import json
import math
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.protocol.sums import encode_sum
from hushwire.settings import FleetSettings
from hushwire_fusion.records import Job
from hushwire_fusion.sums.windows import Windows
from hushwire_fusion.weights import design, gaussian, groups

SETTINGS = FleetSettings(mode="sums", window=4, period_s=1)
SUM = encode_sum(1.0)


def names(count):
    return [f"s{number}" for number in range(count)]


@pytest.fixture
def windows():
    windows = Windows(SETTINGS)
    windows.assign(names(40), 0)
    return windows


@pytest.mark.parametrize("window", [1, 2, 4, 7])
@pytest.mark.parametrize("sensors", [1, 3, 7, 8, 9, 23, 24, 100])
def test_a_new_fleet_gets_the_designed_rows(sensors, window):
    windows = Windows(FleetSettings(mode="sums", window=window))
    windows.assign(names(sensors), 0)
    np.testing.assert_array_equal([windows.row(name)[1] for name in names(sensors)], design(sensors, window))
    assert windows.row("stranger") is None
    assert (windows.warning is None) == (sensors >= 2 * window or window == 1)


def test_the_papers_scheme_gives_each_sensor_a_gaussian_row_of_its_own():
    paper = FleetSettings(mode="sums", method="paper")
    windows = Windows(paper)
    windows.assign(names(20), 0)
    restarted = Windows(paper, json.loads(json.dumps(windows.state())))
    assert set(restarted.assign(names(50)[1:], 4)) == set(names(50)[20:])
    restarted.receive(1, SUM, 7)
    (job,) = restarted.flush()
    np.testing.assert_array_equal(job.rows, gaussian(49, 4))
    assert job.counts.tolist() == [1] * 49
    assert Job.from_bytes(job.to_bytes()).method == "paper"


def test_users_own_rows_are_handed_out_in_turn():
    windows = Windows(FleetSettings(mode="sums", window=2, weights=((1, 2), (3, 4))))
    windows.assign(names(4), 0)
    assert [windows.row(name)[1] for name in names(4)] == [[1, 2], [3, 4], [1, 2], [3, 4]]


def test_a_newcomer_starts_at_the_next_window_and_moves_nobody(windows):
    assert {name: first for name, (first, _) in windows.assign(names(41), 5.5).items()} == {"s40": 2}
    for window in (1, 2):
        windows.receive(window, SUM, 9)
    assert [job.expected for job in windows.flush()] == [40, 41]


@settings(max_examples=30)
@given(st.lists(st.sets(st.sampled_from(names(60)), min_size=8), min_size=1, max_size=6))
def test_any_churn_leaves_every_row_in_use_and_moves_few(fleets):
    windows, before = Windows(SETTINGS), set()
    for step, present in enumerate(fleets):
        changed = set(windows.assign(sorted(present), 4 * step))
        assert present - before <= changed <= present
        if (len(before) < 24) == (len(present) < 24):
            assert len(changed & before) <= len(before - present)
        assert len({tuple(windows.row(name)[1]) for name in present}) == len(groups(4)[0])
        before = present


def test_a_small_fleet_is_told_and_sends_plain_averages_until_it_grows():
    windows = Windows(SETTINGS)
    assert windows.assign(names(3), 0) == dict.fromkeys(names(3), (0, [0.25] * 4))
    assert "at least 8 sensors" in windows.warning
    assert len(windows.assign(names(8), 4)) == 8
    assert windows.warning is None


def test_a_window_closes_after_its_grace_and_a_late_packet_lands_nowhere(windows):
    assert windows.receive(0, SUM, 3.1) is None
    assert windows.close(7.4) == []
    assert windows.receive(1, SUM, 7) is None
    assert [(job.window, job.packets) for job in windows.close(7.5)] == [(0, 1)]
    assert windows.receive(0, SUM, 7.6) == "late"
    assert [(job.window, job.packets) for job in windows.flush()] == [(1, 1)]
    assert windows.receive(1, SUM, 7.7) == "late"


@pytest.mark.parametrize(("period_s", "grace_s"), [(0.02, 1.5), (3600, 30)])
def test_grace_allows_for_the_network_and_is_bounded(period_s, grace_s):
    windows = Windows(FleetSettings(mode="sums", period_s=period_s))
    windows.receive(0, SUM, 3)
    assert not windows.close(3.5 + 0.9 * grace_s / period_s)
    assert windows.close(3.5 + 1.1 * grace_s / period_s)


def test_strange_packets_are_named_and_memory_is_bounded(windows):
    assert windows.receive(0, b"abc", 3) == windows.receive(0, encode_sum(math.nan), 3) == "malformed"
    assert windows.receive(2, SUM, 3) == windows.receive(16**12, SUM, 3) == "early"
    outcomes = [windows.receive(0, SUM, 3) for _ in range(1000)]
    assert outcomes.count(None) == windows.flush()[0].packets == 2 * 40 + 64
    assert outcomes[-1] == "excess"


def test_rows_outlast_a_restart_but_not_a_change_of_window(windows):
    saved = json.loads(json.dumps(windows.state()))
    restarted = Windows(SETTINGS, saved)
    assert restarted.assign(names(40)[::-1], 100) == {}
    assert restarted.row("s7") == windows.row("s7")
    assert Windows(FleetSettings(mode="sums", window=3), saved).row("s7") is None


def test_a_job_survives_storage(windows):
    for window in (0, 1):
        windows.receive(window, SUM, 4)
    job = windows.flush()[1]
    stored = Job.from_bytes(job.to_bytes())
    assert job.recent_levels.tolist() == [1]
    for name, value in vars(job).items():
        np.testing.assert_array_equal(getattr(stored, name), value)


def test_a_job_that_the_first_version_stored_loads():
    numbers = struct.pack("<7d", 1, 0, 0, 1, 3, 4, 20.5)
    job = Job.from_bytes(struct.pack("<qBIBdd", 9, 2, 2, 1, 0.25, 7.0) + numbers + SUM * 7)
    assert (job.window, job.packets, job.offset_stderr, job.method) == (9, 7, 0.25, "default")
    assert [job.rows.tolist(), job.counts.tolist(), job.recent_levels.tolist()] == [
        [[1, 0], [0, 1]],
        [3, 4],
        [20.5],
    ]


def test_rows_that_the_first_version_handed_out_hold_until_the_fleet_is_told_otherwise():
    rows = groups(4)[0]
    seating = {
        "checksum": zlib.crc32(np.vstack([rows, np.full(4, 0.25)]).tobytes()),
        "seats": {name: [0, group] for group, name in enumerate(names(8))},
        "counts": [[0, [1] * 8 + [0]]],
    }
    windows = Windows(SETTINGS, {"seating": seating})
    assert len(windows.assign(names(8), 4)) == 8
    for window in (0, 1):
        windows.receive(window, SUM, 7)
    before, after = windows.flush()
    np.testing.assert_array_equal(before.rows, rows)
    np.testing.assert_array_equal(after.rows, design(8, 4))
