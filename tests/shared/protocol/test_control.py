import contextlib
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.config import checked
from hushwire.errors import MalformedPacket
from hushwire.protocol.control import GOODBYE, Announcement, FleetNotice, Group, Notice, Presence
from hushwire.settings import FleetSettings


@pytest.mark.parametrize("model", [Announcement, Notice, Presence])
@pytest.mark.parametrize("payload", [b"", b"\xff", b"[]", b'{"v":3}', b"[" * 100_000, b'{"token":NaN}'])
def test_bad_json_is_a_malformed_packet(model, payload):
    with pytest.raises(MalformedPacket):
        model.decode(payload)


def test_control_messages_leave_out_what_is_empty_but_not_zero():
    assert Presence().encode() == GOODBYE
    assert Presence(token=0, groups=(Group(fleet="f", sensors=("a",)),)).encode() == (
        b'{"v":2,"token":0,"groups":[{"fleet":"f","sensors":["a"]}]}'
    )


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
    told = FleetNotice(announcement=announcement, rows={"a": (3, [0.5, -1.0])})
    notice = Notice(token=1, time_s=0, number=0, fleets={"f": told})
    assert Notice.decode(notice.encode()) == notice
    assert Announcement.decode(announcement.encode().replace(b'"mode"', b'"new":1,"mode"')) == announcement


@pytest.mark.parametrize("later", [{"forecast": "neural"}, {"kind": "colour", "buffer": 10**7}])
def test_a_value_of_a_later_release_costs_only_its_own_setting(later):
    announced = {"settings": {"period_s": 60, "budget": 0.2} | later, "origin_s": 0, "owner": 1}
    notice = Notice.decode(json.dumps({"fleets": {"f": {"announcement": announced}}}).encode())
    heard = Announcement.decode(json.dumps(announced).encode())
    assert heard.settings == FleetSettings(period_s=60, budget=0.2)
    assert notice.fleets["f"].announcement == heard


def test_an_unknown_mode_is_not_guessed_and_spoils_no_other_fleet():
    known, later = ({"settings": {"mode": mode}, "origin_s": 0, "owner": 1} for mode in ("sums", "later"))
    with pytest.raises(MalformedPacket, match="mode"):
        Announcement.decode(json.dumps(later).encode())
    fleets = {"f": {"announcement": known}, "g": {"announcement": later}}
    told = Notice.decode(json.dumps({"fleets": fleets}).encode()).fleets
    assert told["f"].announcement.settings.mode == "sums"
    assert told["g"] == FleetNotice(error="the settings of fleet 'g' need a later agent")


def test_the_hello_of_the_most_sensors_fits_a_hosted_broker():
    names = tuple(
        f"building-{n // 500}.floor-{n // 50 % 10}.room-{n % 50}.temperature" for n in range(10_000)
    )
    hello = Presence(token=1, groups=(Group(fleet="f", sensors=names),))
    assert len(hello.encode()) < 128_000
    assert Presence.decode(hello.encode()) == hello


@pytest.mark.parametrize("payload", [b"x", b"xyz", zlib.compress(b"{}" + b" " * 5_000_000)], ids=len)
def test_bad_or_oversized_compressed_messages_are_malformed(payload):
    with pytest.raises(MalformedPacket):
        Presence.decode(payload)
