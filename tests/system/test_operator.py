"""The operator's job: a hub and three sites, installed and set up by the manual's commands, through outages.

The hub is installed from a wheel. The Pis share one installation from a git URL. Each has a BME280, two
probes, a door and a meter in a fake /sys, and reaches Mosquitto over TLS. Users, file systems, links,
Mosquitto and InfluxDB are real; a script stands in for systemd.

**What is scaled.** The sites are set up, checked and started on `data_plan = "2 MB/month"`, for which `init`
picks a reading a minute. A month cannot be waited for, so the outages are played twice, each time with the
period and the plan sped up alike. No clock is faked: timeouts, TCP and an alarm's delay take their real time.

- A minute in a second. The plan has as much in hand for a burst as the real one. This run shows that every
  reading arrives, that alarms are on time, and what a power cut loses.
- A day in a minute, with a day's share of the plan in each minute. That is a stricter cap than the month's,
  and the run is longer than its span. This run shows that the kernel's count stays inside the plan.

`sync_s` is 5 in place of 60. `make test-operator` prints the figures.
"""

import shutil
from bisect import bisect_right
from datetime import datetime
from itertools import groupby
from statistics import fmean
from zoneinfo import ZoneInfo

import pytest

from tests.support import closed_broker, hosts
from tests.support.operator_job import LIMIT_C, REAL_PERIOD_S, SITES, SYNC_S, UNITS, Operator, seconds
from tests.support.rig import eventually
from tests.support.sysfs import FREEZER

pytestmark = [pytest.mark.operator, pytest.mark.timeout(900)]

SPAN_S, SPAN_BYTES = 60, 64_000
"""A 31st of 2 MB is 64.5 kB."""
ZONE = "Europe/Berlin"
LATE_S = 5
"""A read may take this long by default. So long may lie between a reading's slot and its read."""
ROUNDING = {"pressure": 1e-6}
"""The kernel gives pressure in twelve digits, and nine are kept."""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    missing = hosts.lacking() + closed_broker.missing_programs() + ["influxd"] * (not shutil.which("influxd"))
    if missing:
        pytest.skip(f"needs {', '.join(missing)}")
    with Operator() as job:
        job.install(tmp_path_factory.mktemp("operator"))
        job.set_up_hub()
        for site in SITES:
            job.set_up(site)
        job.add_alarms_and_outputs()
        job.slow = job.play(period_s=1, plan="3870 kB/day")
        job.fast = job.play(period_s=0.04, plan=f"{SPAN_BYTES} bytes/minute")
        job.finish()
        yield job


def measured(points):
    return [point for point in points if point.state == "measured"]


def between(items, start_s, end_s):
    return [item for item in items if start_s <= item.time_s < end_s]


def unstored(reads, points):
    """Each reading among the points must have been read, in its order and at its time.

    Gives the other reads, each with the readings before and after it, where there are any.
    """
    others, reads, before = [], iter(reads), None
    for point in measured(points):
        for read in reads:
            if (
                abs(read.value - point.value) <= point.bound + 1e-12
                and abs(read.time_s - point.time_s) < LATE_S
            ):
                break
            others.append((read, before, point))
        else:
            pytest.fail(f"{point} was never read")
        before = point
    return others + [(read, before, None) for read in reads]


def test_history_has_only_what_was_read_and_has_it_exactly(job):
    for (fleet, sensor), points in job.history.items():
        assert {point.confirmed for point in measured(points)} == {True}
        assert max(point.bound for point in measured(points)) <= ROUNDING.get(fleet, 0)
        unstored(job.reads[fleet, sensor], points)


def test_every_reading_arrives_but_for_the_last_before_the_power_cut(job):
    """When an agent's clock is set back, it may read a slot twice. History keeps one reading for a slot."""
    run, read, lost, repeats = job.slow, 0, 0, 0
    for (fleet, sensor), points in job.history.items():
        reads = between(job.reads[fleet, sensor], run.began_s, run.stopped_s)
        read += len(between(reads, run.began_s, run.ended_s))
        powered = [(run.began_s - run.period_s, run.stopped_s)]
        if sensor.startswith("farm"):
            powered = [(run.began_s - run.period_s, run.dark_s), (run.dark_s, run.stopped_s)]
        for start_s, end_s in powered:
            own = between(reads, start_s, end_s)
            for other, before, after in unstored(own, between(points, start_s, end_s)):
                if before and after:
                    assert after.time_s - before.time_s == pytest.approx(run.period_s), (sensor, other)
                    repeats += 1
                elif end_s == run.dark_s:
                    assert own[-1].time_s - (before.time_s + run.period_s) <= SYNC_S, (sensor, other)
                    lost += 1
                else:
                    assert other.time_s > run.ended_s, (sensor, other)
    print(f"{read:,} reads: {lost} lost in the power cut, and {repeats} of a slot that had been read")
    assert read > 500


def test_the_power_cut_is_the_only_gap(job):
    for run in job.slow, job.fast:
        stored = 0
        for (fleet, sensor), points in job.history.items():
            reads = between(job.reads[fleet, sensor], run.began_s, run.ended_s)
            points = between(points, reads[0].time_s + LATE_S, run.ended_s)
            gap = [point for point in points if point.state not in ("measured", "fault")]
            stored += len(measured(points))
            if sensor.startswith("farm"):
                last_s = between(reads, 0, run.dark_s)[-1].time_s
                first_s = between(reads, run.dark_s, run.ended_s)[0].time_s
                assert {point.state for point in gap} == {"stale"}
                assert (
                    last_s - SYNC_S - LATE_S
                    < gap[0].time_s
                    <= run.dark_s
                    <= gap[-1].time_s
                    < first_s + LATE_S
                )
            else:
                assert gap == [], sensor
        print(f"{stored:,} readings at a period of {run.period_s} s")


def test_the_alarm_is_on_time_and_one_during_an_outage_has_its_true_time(job):
    run = job.slow
    for site in "barn", "shop":
        key = ("temperature", f"{site}-{FREEZER}")
        warm = [read for read in between(job.reads[key], run.began_s, run.stopped_s) if read.value > LIMIT_C]
        crossing = next(point for point in measured(job.history[key]) if point.value > LIMIT_C)
        opened, closed = [
            event for event in job.webhook.of_freezer(site) if seconds(event["opened"]) < run.ended_s
        ]
        assert (opened["event"], closed["event"], opened["label"]) == ("opened", "closed", "Freezer")
        assert seconds(opened["opened"]) == crossing.time_s
        assert closed["value"] == max(read.value for read in warm)
        delay_s = opened["arrived"] - (warm[0].time_s if site == "barn" else run.mended_s)
        print(f"{site}: the alarm reached the webhook {delay_s:.2f} s after the read, or the link's return")
        assert delay_s > 0
        # The link returns a dozen seconds after the barn's thaw, and a real slot lasts a minute.
        assert opened["arrived"] < (run.mended_s if site == "barn" else run.mended_s + REAL_PERIOD_S)
    assert job.webhook.of_freezer("farm") == []


def test_the_daily_report_adds_up(job):
    def day(point):
        return datetime.fromtimestamp(point.time_s, ZoneInfo(ZONE)).date()

    report = {fleet: job.table(f"{fleet}/aggregates", every="1d", tz=ZONE) for fleet in UNITS}
    for (fleet, sensor), points in job.history.items():
        rows = [row for row in report[fleet] if row["sensor"] == sensor]
        readings = measured(points)
        days = [[point.value for point in own] for _, own in groupby(readings, day)]
        for row, values in zip((row for row in rows if int(row["readings"])), days, strict=True):
            figures = [float(row[name]) for name in ("readings", "min", "max", "mean")]
            assert figures == pytest.approx([len(values), min(values), max(values), fmean(values)], rel=1e-9)
        gaps = [
            point for point in between(points, readings[0].time_s, readings[-1].time_s) if point.value is None
        ]
        assert sum(int(row["gaps"]) for row in rows) >= sum(point.state != "offline" for point in gaps)
        if fleet == "meters":
            used = sum(float(row["increase"] or 0) for row in rows)
            assert used == pytest.approx(readings[-1].value - readings[0].value)


def test_influxdb_has_every_reading_and_no_other(job):
    def copied():
        found = {key: {} for key in job.history}
        for tags, values in job.influx.series():
            assert tags.get("unit", "") == UNITS[tags["fleet"]]
            found[tags["fleet"], tags["sensor"]] |= values
        return found

    stored = {key: {p.time_s: p.value for p in measured(points)} for key, points in job.history.items()}
    eventually(lambda: all(stored[key].keys() <= values.keys() for key, values in copied().items()))
    assert copied() == stored
    print(f"{sum(map(len, stored.values())):,} readings in InfluxDB")


def test_the_kernels_count_is_inside_the_plan_in_every_span(job):
    """Each span is widened to the samples around it, so the figure can only be too high."""
    times, counts = zip(*job.fast.counts, strict=True)
    assert times[-1] - times[0] > SPAN_S
    for site in SITES:
        ends = (min(bisect_right(times, start + SPAN_S), len(times) - 1) for start in times[1:])
        worst = max(counts[end][site] - count[site] for count, end in zip(counts, ends, strict=False))
        print(f"{site}: {worst:,} bytes in the worst minute, {worst / SPAN_BYTES:.0%} of the plan")
        assert SPAN_BYTES / 4 < worst <= SPAN_BYTES
