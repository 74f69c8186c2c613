from hushwire.protocol import forecast
from hushwire.protocol.frames import COLLIDED, FAULT, READING, STOP, Event
from hushwire_fusion.query.history import Point, history, live

STALE = 5


def reading(slot, span, value=1.0, boot=1, **more):
    return Event(READING, boot, slot, slot, span, forecast.plain(value, 0.5), **more)


def sketch(events, slots):
    """A letter for each point's state, in capitals if it is confirmed."""
    points = history(events, slots, STALE)
    return "".join(point.state[0].upper() if point.confirmed else point.state[0] for point in points)


def test_the_next_event_confirms_a_silence_and_the_last_silence_goes_stale():
    assert sketch([reading(2, 0), reading(5, 3)], range(13)) == "ooMIIMiiiiiss"


def test_a_new_boot_confirms_nothing():
    assert sketch([reading(0, 0), reading(3, 3, boot=2)], range(4)) == "MiiM"


def test_a_lost_event_shows_as_a_gap():
    assert sketch([reading(0, 0), reading(5, 2)], range(6)) == "MiissM"


def test_a_fault_and_a_stop_confirm_the_silence_before_them():
    events = [reading(0, 0), Event(FAULT, 1, 1, 2, 2), reading(4, 2), Event(STOP, 1, 3, 6, 2)]
    assert sketch(events, range(8)) == "MIFFMIOo"


def test_events_on_a_guessed_clock_are_neither_confirmed_nor_bounded():
    points = list(history([reading(0, 0, unplaced=True), reading(2, 2, unplaced=True)], range(3), STALE))
    assert [(point.value, point.bound, point.confirmed) for point in points] == [(1.0, None, False)] * 3


def test_a_collision_voids_only_its_own_slot():
    points = history([reading(0, 0)._replace(kind=COLLIDED)], range(2), STALE)
    assert [point.bound for point in points] == [None, 0.5]


def test_a_step_takes_the_same_points_as_the_whole():
    events = [reading(2, 0), reading(5, 3, 2.0), reading(6, 1, 3.0), reading(11, 5)]
    assert list(history(events, range(1, 20, 3), STALE)) == list(history(events, range(20), STALE))[1::3]


def test_a_dead_sensor_shows_no_value():
    assert live(reading(0, 0), STALE, STALE, online=True) == Point(STALE, 1.0, 0.5, "inferred", False)
    assert live(reading(0, 0), STALE + 1, STALE, online=True) == Point(STALE + 1, None, None, "stale", False)
    assert live(reading(0, 0), 1, STALE, online=False) == Point(1, None, None, "offline", False)


def test_an_event_from_a_slightly_fast_clock_is_the_estimate():
    assert live(reading(9, 0), 8, STALE, online=True) == Point(9, 1.0, 0.0, "measured", True)
