import math

from hushwire.protocol.rounds import Decision
from hushwire.protocol.runs import runs_of
from hushwire.settings import FleetSettings
from hushwire_agent.events.sensor import EventsSensor


def frames(values, **options):
    """The slots in which a frame is due, and all that was handed over to keep. Ellipsis skips a slot."""
    sensor, due, kept, waiting = EventsSensor(FleetSettings(**options)), [], [], []
    sensor.hear(Decision(1))
    for slot, value in enumerate(values):
        if value is not ...:
            waiting += sensor.observe(slot, value)
        if sensor.due:
            due.append(slot)
            sensor.renew(runs_of(waiting)[-1])
            kept, waiting = kept + waiting, []
    return due, [None if math.isnan(value) else value for value in kept + waiting]


def test_one_or_two_failed_reads_wait_for_the_next_frame():
    values = [5.0, None, 5.0, None, None, 5.0]
    assert frames(values) == ([0], values)


def test_a_third_failed_read_shows_at_once_and_so_does_the_recovery():
    values = [5.0, None, None, None, None, 5.0, 5.0]
    assert frames(values) == ([0, 3, 5], values)


def test_skipped_slots_are_gaps():
    assert frames([5.0, ..., ..., 5.0])[1] == [5.0, None, None, 5.0]


def test_a_heartbeat_comes_with_readings_and_without():
    assert frames([5.0] * 11, heartbeat_slots=5)[0] == [0, 5, 10]
    assert frames([None] * 13, heartbeat_slots=5)[0] == [0, 2, 7, 12]  # the third failure is an alarm
