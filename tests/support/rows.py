"""Things to store."""

from hushwire.protocol import forecast
from hushwire.protocol.frames import READING, Event, encode_event
from hushwire_fusion.records import Changes, Member, serial


def event(slot, *, kind=READING, boot=1, seq=None, span=0):
    seq = slot % 2**32 if seq is None else seq
    return Event(kind, boot, seq, slot, span, forecast.plain(seq / 4, 0.5) if kind == READING else b"")


def changes(by_sensor):
    """Each sensor's events, by its number. Sensor 7 is named `s7`."""
    rows = [
        (number, e.slot, serial(e.kind, e.boot, e.seq), encode_event(e))
        for number, events in by_sensor.items()
        for e in events
    ]
    return Changes(events=rows, members={number: Member(number, f"s{number}", "pi") for number in by_sensor})
