import contextlib
import json
import math
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire_agent.sources import Feeds, ReadError


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def feeds(clock):
    return Feeds(lambda: clock.now)


@pytest.mark.parametrize(
    ("payload", "field", "value"),
    [
        (b"0", None, 0),
        (b'{"BME280": {"Temperature": 21.5}}', "BME280.Temperature", 21.5),
        (b'{"SDS": {"PM2.5": "7"}}', ["SDS", "PM2.5"], 7),
        (b'{"contact": true}', "contact", 1),
    ],
)
def test_mqtt_gives_a_number_or_a_field(open_source, feeds, payload, field, value):
    source = open_source("mqtt", feeds, topic="t", field=field)
    feeds.deliver("t", payload, retained=False)
    feeds.deliver("other", b"99", retained=False)
    assert source.read(0) == value


def test_a_value_expires_and_other_fields_do_not_renew_it(open_source, feeds, clock):
    warmth, charge = (open_source("mqtt", feeds, topic="t", field=field, max_age_s=10) for field in "wc")
    assert feeds.topics == ["t"]
    feeds.deliver("t", b'{"w": 20}', retained=False)
    clock.now = 9
    feeds.deliver("t", b'{"c": 80}', retained=False)
    assert warmth.read(0) == 20
    clock.now = 11
    assert charge.read(1) == 80
    with pytest.raises(ReadError, match="max_age_s = 10: the JSON has no field w"):
        warmth.read(1)


def test_a_retained_message_is_no_reading(open_source, feeds):
    source = open_source("mqtt", feeds, topic="t", timeout_s=0.01)
    feeds.deliver("t", b"20", retained=True)
    with pytest.raises(ReadError, match="retained"):
        source.read(0)


@pytest.mark.parametrize(
    "payload",
    [b"offline", b'{"t": null}', b'{"t": NaN}', b'{"t": 1' + b"0" * 400 + b"}", b"[" * 60_000, b" " * 70_000],
    ids=lambda payload: payload[:12].decode(),
)
def test_a_bad_message_is_a_fault_at_once(open_source, feeds, payload):
    source = open_source("mqtt", feeds, topic="t", field="t")
    feeds.deliver("t", b'{"t": 1}', retained=False)
    feeds.deliver("t", payload, retained=False)
    with pytest.raises(ReadError):
        source.read(0)
    feeds.deliver("t", b'{"t": 2}', retained=False)
    assert source.read(1) == 2


DOCUMENTS = st.recursive(
    st.none() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("a0"), inner),
    max_leaves=4,
)


@given(
    st.binary() | DOCUMENTS.map(lambda value: json.dumps(value).encode()), st.sampled_from([None, "a", "0.a"])
)
def test_any_message_gives_a_finite_value_or_a_fault(open_source, payload, field):
    feeds = Feeds()
    source = open_source("mqtt", feeds, topic="t", field=field, timeout_s=1e-6)
    feeds.deliver("t", payload, retained=False)
    with contextlib.suppress(ReadError):
        assert math.isfinite(source.read(0))


def test_sensors_share_stdin_and_its_end_shows_as_a_fault(open_source, clock, tmp_path):
    lines = tmp_path / "lines"
    lines.write_text('{"a": 1, "b": 2}\n\n')
    with lines.open() as stdin:
        feeds = Feeds(lambda: clock.now, stdin.fileno())
        a, b = (open_source("stdin", feeds, field=field, timeout_s=60) for field in "ab")
        assert (a.read(0), b.read(0)) == (1, 2)
        clock.now = 61
        assert "max_age_s" in fault_once_ended(a)


def test_the_tail_of_an_overlong_line_is_not_a_value(open_source, tmp_path):
    lines = tmp_path / "lines"
    lines.write_text("x" * 65_537 + "42\n")
    with lines.open() as stdin:
        source = open_source("stdin", Feeds(stdin_fd=stdin.fileno()), timeout_s=60)
        assert fault_once_ended(source) == "standard input has ended"


def fault_once_ended(source):
    while True:
        with pytest.raises(ReadError) as fault:
            source.read(0)
        if "has ended" in str(fault.value):
            return str(fault.value)
        time.sleep(0.01)
