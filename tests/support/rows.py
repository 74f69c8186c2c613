"""Things to store, and what the store then holds."""

import math

from hushwire.protocol.runs import encode_run
from hushwire_fusion import series
from hushwire_fusion.records import Changes, Member
from hushwire_fusion.series import LAST_US, RunRow, slot_us
from hushwire_fusion.store.packer import DUE_RUNS
from tests.support.scripted import run_of


def row(last_slot, run, *, period_s=1.0, sent_us=None):
    """Of sensor 0, and by default sent at once. A run of no slots is a stop."""
    last_us = slot_us(last_slot, period_s) - (not run.slots)
    first_us = slot_us(last_slot - run.slots + 1, period_s) if run.slots else last_us
    return RunRow(
        0, last_us, last_us if sent_us is None else sent_us, first_us, float(period_s), encode_run(run)
    )


def reading(slot):
    return row(slot, run_of(slot / 4))


def changes(by_sensor):
    """Each sensor's rows, by its number. Sensor 7 is named `s7`."""
    runs = [each._replace(sensor=number) for number, rows in by_sensor.items() for each in rows]
    return Changes(runs=runs, members={number: Member(number, f"s{number}", "pi") for number in by_sensor})


def settle(writer, fleet, sensors=(0,)):
    """Pack all but the latest runs now, however few they are."""
    writer.packer.note(fleet.id, [(sensor, DUE_RUNS) for sensor in sensors])
    writer.packer.work([fleet.id], LAST_US / 1e6, math.inf)
    writer.commit()


def stored(reader, fleet, sensor=0):
    """The values by their time in seconds, with None for a failed read or a stop."""
    found = series.joined(reader.readings(fleet, sensor).between(0, LAST_US))
    times, values = (found.time_us / 1e6).tolist(), found.value.tolist()
    assert times == sorted(set(times))
    return {time: None if math.isnan(value) else value for time, value in zip(times, values, strict=True)}
