import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.config import checked
from hushwire.errors import MalformedPacket
from hushwire.protocol import forecast, frames, topics
from hushwire.protocol.control import GOODBYE, Announcement, Notice, Presence
from hushwire.protocol.frames import Event
from hushwire.settings import FleetSettings

BODY = forecast.plain(21.5, 0.25)

events = st.builds(
    lambda kind, **fields: Event(kind, body=BODY if kind <= frames.COLLIDED else b"", **fields),
    st.integers(0, 3),
    boot=st.integers(0, 2**16 - 1),
    seq=st.integers(0, 2**32 - 1),
    slot=st.integers(-(2**40), 2**40),
    span=st.integers(0, 2**16 - 1),
    unplaced=st.booleans(),
    summary=st.binary(max_size=255),
    urgent=st.booleans(),
)


def test_an_event_has_these_bytes():
    event = Event(frames.FAULT, boot=0x0102, seq=3, slot=0x0400, span=5, summary=b"\xaa\xbb", urgent=True)
    assert frames.encode_event(event).hex(" ") == "2e 01 02 00 00 00 03 00 00 04 00 00 05 aa bb 02"


def test_an_acknowledgement_has_these_bytes():
    payload = bytes.fromhex("20 4004000000000000 0102 00000003 00000009")
    assert frames.encode_ack(2.5, [(0x0102, 3, 9)]) == payload
    assert frames.decode_ack(payload) == (2.5, [(0x0102, 3, 9)])


@given(events, st.integers(-(2**31) + 1, 2**31 - 1))
def test_an_event_survives_the_wire_at_any_age_of_the_fleet(event, distance):
    assert frames.decode_event(frames.encode_event(event), event.slot + distance) == event


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "at least 13 bytes"),
        (b"\x42" + bytes(12), "version 2"),
        (b"\x22" + bytes(13), "only a reading has a body"),
        (b"\x26" + bytes(12) + b"\x09", "summary's length"),
    ],
)
def test_a_malformed_event_names_its_fault(payload, cause):
    with pytest.raises(MalformedPacket, match=cause):
        frames.decode_event(payload)


@given(st.integers(0x20, 0x3F), st.binary(min_size=10, max_size=40))
def test_whatever_decodes_encodes_to_the_same_bytes(flags, rest):
    payload = bytes([flags]) + rest
    with contextlib.suppress(MalformedPacket):
        assert frames.encode_event(frames.decode_event(payload)) == payload


@pytest.mark.parametrize("model", [Announcement, Notice, Presence])
@pytest.mark.parametrize("payload", [b"", b"\xff", b"[]", b'{"v":2}', b"[" * 100_000, b'{"token":NaN}'])
def test_bad_json_is_a_malformed_packet(model, payload):
    with pytest.raises(MalformedPacket):
        model.decode(payload)


def test_control_messages_leave_out_what_is_empty_but_not_zero():
    assert Presence().encode() == GOODBYE
    assert Presence(token=0, sensors=("a",)).encode() == b'{"v":1,"token":0,"sensors":["a"]}'


@pytest.mark.parametrize(("topic", "size"), [("y", 10), ("fusion/plant1/y", 24)])
def test_framing_of_five_bytes(topic, size):
    assert frames.framed_bytes(topic, 5) == size


def test_framing_takes_a_second_length_byte_past_127():
    assert [frames.framed_bytes("t", size) for size in (124, 125)] == [129, 131]


@pytest.mark.parametrize(
    ("topic", "parts"),
    [
        (topics.events("f", "pi", "t1"), topics.EventsTopic("f", "pi", "t1")),
        (topics.presence("f", "pi"), topics.PresenceTopic("f", "pi")),
        (topics.sums("f", 255), topics.SumsTopic("f", 255)),
        ("hw/f/s/-1", topics.SumsTopic("f", None)),
        (topics.announcement("f"), None),
        ("other/f/u/pi", None),
    ],
)
def test_topics_parse_back(topic, parts):
    assert topics.parse_uplink(topic) == parts


@pytest.mark.parametrize("name", ["", "a/b", "+", "#", "a\n", "..", "-x", "é", "x" * 65])
def test_a_name_that_could_leave_its_topic_level_is_refused(name):
    with pytest.raises(MalformedPacket):
        topics.checked_name(name)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["sums", "a", "a/b", 10**400]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.sampled_from(list(FleetSettings.model_fields)), json_values)
def test_an_agent_takes_no_setting_that_the_service_would_refuse(name, value):
    payload = json.dumps({"settings": {name: value}, "origin_s": 0, "owner": 1}).encode()
    with contextlib.suppress(MalformedPacket):
        heard = Announcement.decode(payload).settings
        assert checked(FleetSettings, heard.model_dump(mode="json"), "heard").heartbeat_s == heard.heartbeat_s


@given(st.sampled_from([Notice, Presence]), st.data())
def test_any_json_is_a_message_or_a_malformed_packet(model, data):
    keys = st.sampled_from(list(model.model_fields))
    payload = json.dumps(data.draw(st.dictionaries(keys, json_values, max_size=2))).encode()
    with contextlib.suppress(MalformedPacket):
        message = model.decode(payload)
        assert model.decode(message.encode()).token == message.token


def test_an_announcement_survives_the_wire_and_settings_of_a_later_release():
    chosen = FleetSettings(
        mode="sums", period_s=60, unit="°C", max_error=0, heartbeat_slots=5, rule="average"
    )
    announcement = Announcement(settings=chosen, origin_s=1e9, owner=0)
    notice = Notice(token=1, position=0, announcement=announcement, rows={"a": (3, [0.5, -1.0])})
    assert Notice.decode(notice.encode()) == notice
    assert Announcement.decode(announcement.encode().replace(b'"mode"', b'"new":1,"mode"')) == announcement
