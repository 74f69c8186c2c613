"""Reports over REST, against a plain computation that walks through time a minute or a reading at a time."""

import math
import tracemalloc
from collections import defaultdict
from datetime import UTC, datetime
from fractions import Fraction
from itertools import islice, pairwise
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hushwire_fusion.api import reports
from hushwire_fusion.query.intervals import Intervals
from hushwire_fusion.records import Changes, WindowEstimate
from hushwire_fusion.store import blocks
from tests.fusion.store.test_upgrade import release  # noqa: F401
from tests.support.instance import rest
from tests.support.rows import changes, row, settle
from tests.support.scripted import run_of

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)
DAY_S = 86_400
CHANGES = [
    ("Europe/Berlin", "2026-03-29"),
    ("Europe/Berlin", "2026-10-25"),
    ("America/New_York", "2026-11-01"),
    ("America/Havana", "2026-11-01"),  # midnight comes twice
    ("America/Santiago", "2026-09-06"),  # midnight never comes
    ("Australia/Lord_Howe", "2026-04-05"),  # by half an hour
    ("Pacific/Apia", "2011-12-30"),  # a day never comes
    ("Asia/Kathmandu", "2026-01-01"),
]
NAMES = {
    "900s": lambda t: (t.date(), t.hour, t.minute // 15, t.utcoffset()),
    "30m": lambda t: (t.date(), t.hour, t.minute // 30, t.utcoffset()),
    "6h": lambda t: (t.date(), t.hour // 6),
    "2h": lambda t: (t.date(), t.hour // 2),
    "1d": lambda t: t.date(),
    "1w": lambda t: t.isocalendar()[:2],
    "1mo": lambda t: (t.year, t.month),
    "3mo": lambda t: (t.year, (t.month - 1) // 3),
}
"""Two times are in the same interval if they have the same name."""


def unix(text):
    moment = datetime.fromisoformat(text)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def all_rows(get, path, cursor="start", **query):
    rows = []
    while True:
        page = get(f"{path}/aggregates?{urlencode(query)}")
        rows += page["aggregates"]
        if page["next"] is None:
            return rows
        query[cursor] = page["next"]


def plainly(slots, name_of):
    """From each slot's time and its reading or None."""
    groups, last = defaultdict(list), None
    for time_s, value in slots:
        rise = None
        if value is not None:
            is_reset = last is not None and 0 <= value < 0.9 * last
            rise = Fraction(value) - Fraction(value if last is None else 0 if is_reset else last)
            last = value
        groups[name_of(time_s)].append((value, rise))
    for name, group in groups.items():
        values = [value for value, _ in group if value is not None]
        figures = dict.fromkeys(["min", "max", "mean", "sum", "increase"])
        if values:
            total, increase = sum(map(Fraction, values)), float(sum(rise or 0 for _, rise in group))
            figures = {"min": min(values), "max": max(values), "mean": float(total / len(values))}
            figures |= {"sum": float(total), "increase": increase}
        yield name, figures | {"readings": len(values), "gaps": len(group) - len(values)}


VALUES = st.one_of(st.none(), st.integers(-500, 10_000).map(lambda hundredths: hundredths / 100))
STRETCHES = st.tuples(
    st.sampled_from([60, 420, 900, 3600]), st.lists(VALUES, min_size=1, max_size=30), st.integers(0, 40)
)


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(
    change=st.sampled_from(CHANGES),
    every=st.sampled_from(list(NAMES)),
    stretches=st.lists(STRETCHES, min_size=2, max_size=6),
    skipped=st.floats(0, 1),
    packed=st.booleans(),
)
def test_figures_match_a_plain_computation(store, monkeypatch, change, every, stretches, skipped, packed):
    monkeypatch.setattr(blocks, "MOST_ENTRIES", 7)
    fleet, zone, slots, runs = store.fleet(), ZoneInfo(change[0]), [], []
    now = unix(change[1]) - sum(period_s * (len(values) + lost) for period_s, values, lost in stretches) // 2
    for period_s, values, lost in stretches:
        first = now // period_s + 1
        if slots:  # the old period lasts until the new one's first slot
            slots += [(t, None) for t in range(now + runs[-1][0], first * period_s, runs[-1][0])]
        slots += [((first + k) * period_s, value) for k, value in enumerate(values + [None] * lost)]
        runs += [(period_s, row(first + len(values) - 1, run_of(values), period_s=period_s))]
        now = slots[-1][0]
    written = changes({0: [run for _, run in runs]})
    written.members[0].online = False
    store.write(fleet, written)
    if packed:
        settle(store.writer, fleet)

    def name_of(time_s):
        return NAMES[every](datetime.fromtimestamp(time_s, zone))

    start_s = slots[int(skipped * (len(slots) - 1))][0]
    query = {"every": every, "tz": change[0], "start": datetime.fromtimestamp(start_s, zone).isoformat()}
    rows = all_rows(rest(store, now), f"/{fleet.name}/sensors/s0", limit=150, **query)
    expected, empty = dict(plainly(slots, name_of)), dict(plainly([(0, None)], int))[0] | {"gaps": 0}
    assert unix(rows[0]["start"]) <= start_s < unix(rows[0]["end"])
    assert unix(rows[-1]["start"]) <= now < unix(rows[-1]["end"])
    assert all(one["end"] == other["start"] for one, other in pairwise(rows))
    for found in rows:
        first_s, end_s = unix(found["start"]), unix(found["end"])
        assert name_of(first_s - 1) != name_of(first_s) == name_of(end_s - 1) != name_of(end_s)
        for key, value in expected.get(name_of(first_s), empty).items():
            assert found[key] == (None if value is None else pytest.approx(value, rel=1e-15, abs=1e-14)), key


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize("every", [*NAMES, "1h", "7m", "25h"])
def test_an_interval_is_the_same_from_any_time_within_it(zone, day, every):
    intervals = Intervals(every, ZoneInfo(zone))
    edges = list(islice(intervals.edges(unix(day) - DAY_S), 3 + 2 * DAY_S // intervals.length_s))
    for start_s, end_s in pairwise(edges):
        for time_s in start_s, end_s - 1:
            assert list(islice(intervals.edges(time_s), 2)) == [start_s, end_s]


def write(store, fleet, first_s, period_s, **by_sensor):
    last = {name: first_s // period_s + len(values) - 1 for name, values in by_sensor.items()}
    rows = {int(n[1:]): [row(last[n], run_of(v), period_s=period_s)] for n, v in by_sensor.items()}
    store.write(fleet, changes(rows))


@on_sqlite
def test_the_day_on_which_clocks_go_back_has_25_hours_and_dates_are_local(store):
    write(store, store.fleet("f", period_s=3600), unix("2026-10-23"), 3600, s0=list(range(100)))
    get, query = rest(store, 2e9), {"tz": "Europe/Berlin", "start": "2026-10-25", "end": "2026-10-25T23:59"}
    (day,) = all_rows(get, "/f/sensors/s0", every="1d", **query)
    assert (day["start"], day["end"]) == ("2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00")
    assert (day["readings"], day["increase"], day["gaps"]) == (25, 25, 0)
    assert [hour["readings"] for hour in all_rows(get, "/f/sensors/s0", every="1h", **query)] == [1] * 25


@on_sqlite
@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("total", [100, 103, 2, 5, 4.75, 6], {"increase": 9}),
        ("gauge", [100, 103, 2, 5], {"increase": -95}),
        ("angle", [350, 10, 0], {"mean": 0, "min": None, "sum": None, "increase": None, "readings": 3}),
        ("angle", [90, 270], {"mean": None}),
    ],
)
def test_the_kind_decides_what_a_fall_means(store, kind, values, expected):
    write(store, store.fleet("f", period_s=60, kind=kind), DAY_S, 60, s0=values)
    (day,) = all_rows(rest(store, DAY_S + 600), "/f/sensors/s0")
    assert {key: day[key] for key in expected} == expected


@on_sqlite
def test_slots_that_a_live_sensor_has_yet_to_report_are_no_gaps(store):
    write(store, store.fleet("f", period_s=60), DAY_S, 60, s0=[1, None, 2])
    gaps = [all_rows(rest(store, DAY_S + 60 * slot), "/f/sensors/s0")[0]["gaps"] for slot in (50, 1000)]
    assert gaps == [1, 999]


@pytest.mark.parametrize("limit", [2, 3, 1000])
def test_a_fleets_report_is_its_sensors_reports(store, monkeypatch, limit):
    monkeypatch.setattr(reports, "SENSORS_PER_PAGE", 3)
    write(store, store.fleet("f", period_s=60), DAY_S, 60, **{f"s{k}": [k, 2 * k, 7] for k in range(5)})
    get = rest(store, DAY_S + 150)
    each = [found for k in range(5) for found in all_rows(get, f"/f/sensors/s{k}", every="1m")]
    assert len(each) == 15
    assert all_rows(get, "/f", "after", every="1m", limit=limit) == each


def test_a_sums_fleet_reports_its_signal_across_a_change_of_period(store):
    fleet = store.fleet("f", mode="sums", period_s=10, window=2)
    later = store.catalogue.amend(fleet, {"period_s": 20}, 60).eras[1].first_slot // 2
    solved = {0: (1.0, 2.0), 1: (), 2: (3.0, 6.0), later: (7.0, 8.0), later + 1: (9.0, 9.5)}
    store.write(fleet, Changes(windows=[WindowEstimate(k, v, v, True, "", 2, 2) for k, v in solved.items()]))
    rows = all_rows(rest(store, 150), "/f", every="1m")
    assert [(r["sensor"], r["sum"], r["readings"], r["gaps"]) for r in rows] == [
        ("signal", 12, 4, 2),
        ("signal", 24, 3, 0),
        ("signal", 9.5, 1, 0),
    ]


def test_of_release_0_1_only_what_was_sent_is_a_reading(release, store):  # noqa: F811
    path = "/room/sensors/wave"
    sent = {
        r["time"]: r["value"] for r in release["answers"][f"{path}/readings?limit=10000"]["readings"][::-1]
    }
    rows = all_rows(rest(store, release["now"]), path, every="2s")
    assert sum(found["readings"] for found in rows) == len(sent) < sum(found["gaps"] for found in rows)
    assert sum(found["sum"] or 0 for found in rows) == pytest.approx(math.fsum(sent.values()))


@on_sqlite
def test_memory_does_not_grow_with_the_range(store):
    fleet, get = store.fleet("f"), rest(store, 2e9)
    store.write(fleet, changes({0: [row(2000 * k, run_of([1.0] * 2000)) for k in range(1, 201)]}))
    settle(store.writer, fleet)

    def peak_bytes(days):
        tracemalloc.start()
        assert len(all_rows(get, "/f/sensors/s0", end=f"1970-01-0{days}")) == days
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(1)
    assert peak_bytes(5) < 1.5 * peak_bytes(1)


@on_sqlite
@pytest.mark.parametrize("query", ["every=0d", "every=1x", "every=13mo", "tz=Mars", "tz=../x", "tz=Europe"])
def test_bad_parameters_are_named(store, query):
    store.fleet("f")
    with pytest.raises(httpx.HTTPStatusError) as refusal:
        rest(store, 0)(f"/f/aggregates?{query}")
    assert refusal.value.response.json()["detail"].startswith(query.partition("=")[0] + ": ")
