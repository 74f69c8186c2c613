import contextlib
import itertools
import json
import math
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from hushwire_agent.sources import Feeds, ReadError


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


def test_match_takes_one_device_from_a_shared_topic(open_source, feeds):
    source = open_source("mqtt", feeds, topic="events", field="t", match={"id": 7, "radio": {"band": "A"}})
    feeds.deliver("events", b'{"id":8,"radio":{"band":"A"},"t":-16.0}', retained=False)
    with pytest.raises(ReadError, match="its id is not 7"):
        source.read(0)
    feeds.deliver("events", b'{"id":"7","radio":{"band":"A"},"t":19.5}', retained=False)
    for other in (b'{"id":7,"radio":{"band":"B"},"t":1}', b'{"id":8,"t":null}', b'{"t":2}', b"Online", b"3"):
        feeds.deliver("events", other, retained=False)
    assert source.read(1) == 19.5


def test_a_wildcard_gives_the_latest_message_that_has_the_field(open_source, feeds):
    source = open_source("mqtt", feeds, topic="tele/+/#", field="t")
    for topic, payload in [
        ("tele/a/SENSOR", b'{"t":1}'),
        ("tele/b/SENSOR", b'{"t":2}'),
        ("tele/b/LWT", b"Online"),
        ("stat/a/SENSOR", b'{"t":3}'),
    ]:
        feeds.deliver(topic, payload, retained=False)
    assert source.read(0) == 2


FILTERS = st.builds(
    lambda levels, tail: "/".join(levels + tail),
    st.lists(st.sampled_from("ab+"), min_size=1, max_size=2),
    st.sampled_from([[], ["#"]]),
) | st.just("#")


@given(st.lists(FILTERS, min_size=1, max_size=4))
def test_the_subscriptions_lose_no_topic_and_each_sensor_hears_it_once(open_source, filters):
    feeds = Feeds()
    sources = [open_source("mqtt", feeds, topic=each, reduce="sum") for each in filters]
    topics = ["/".join(levels) for depth in (1, 2, 3) for levels in itertools.product("abc", repeat=depth)]
    for topic in topics:
        if any(topic_matches_sub(each, topic) for each in feeds.topics):
            feeds.deliver(topic, b"1", retained=False)
    for each, source in zip(filters, sources, strict=True):
        assert source.read(0) == sum(topic_matches_sub(each, topic) for topic in topics)


@given(st.lists(st.lists(st.integers(-9999, 9999), max_size=4), max_size=4))
def test_each_period_is_reduced_exactly(open_source, periods):
    feeds = Feeds(lambda: 0)
    ways = ("last", "mean", "min", "max", "sum")
    sources = [open_source("mqtt", feeds, topic="t", reduce=way, scale=0.1) for way in ways]
    for tenths in [[7], *periods]:
        for value in tenths:
            feeds.deliver("t", b"%d" % value, retained=False)
        if tenths:
            last = tenths[-1] / 10
            expected = [
                last,
                sum(tenths) / (10 * len(tenths)),
                *(way(tenths) / 10 for way in (min, max, sum)),
            ]
        else:
            expected = [last, last, last, last, 0]
        assert [source.read(0) for source in sources] == expected


def test_a_reduction_leaves_out_bad_values_and_keeps_an_early_spike(open_source, feeds, clock):
    mean, peak = (open_source("mqtt", feeds, topic="t", reduce=way, min=-40) for way in ("mean", "max"))
    for payload in (b"90", b"-127", b"garbage", b"10"):
        feeds.deliver("t", payload, retained=False)
    clock.now = 600
    assert (mean.read(0), peak.read(0)) == (50, 90)
    with pytest.raises(ReadError, match="max_age_s"):
        peak.read(1)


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
        await_value(b)
        assert (a.read(0), b.read(0)) == (1, 2)
        clock.now = 61
        assert "max_age_s" in fault_once_ended(a)


def test_the_tail_of_an_overlong_line_is_not_a_value(open_source, tmp_path):
    lines = tmp_path / "lines"
    lines.write_text("x" * 65_537 + "42\n")
    with lines.open() as stdin:
        source = open_source("stdin", Feeds(stdin_fd=stdin.fileno()), timeout_s=60)
        await_value(source)
        assert fault_once_ended(source).startswith("more than 65,536 bytes")


def await_value(source):
    heard = threading.Event()
    source.when_heard(heard.set)
    assert heard.wait(60)


def fault_once_ended(source):
    while True:
        with pytest.raises(ReadError) as fault:
            source.read(0)
        if "has ended" in str(fault.value):
            return str(fault.value)
        time.sleep(0.01)
