import pytest

from hushwire.errors import MalformedPacket
from hushwire.protocol import topics


@pytest.mark.parametrize(
    ("topic", "parts"),
    [
        (topics.frames(12, "pi"), topics.FramesTopic(12, "pi")),
        (topics.plain("f", "pi", "t1"), topics.PlainTopic("f", "pi", "t1")),
        ("hw/f/u/pi/f", topics.Wire1Topic("f", "pi", "f")),
        (topics.presence("f", "pi"), topics.PresenceTopic("f", "pi")),
        (topics.sums("f", 255), topics.SumsTopic("f", 255)),
        (topics.sums("f", -255), topics.SumsTopic("f", -255)),
        ("hw/f/s/0x1", topics.SumsTopic("f", None)),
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


def test_filters_are_widened_only_past_a_brokers_limit_and_never_overlap():
    def service(fleets):
        own = [(topics.frames(n, "+"), topics.by_sensor(f"f{n}")) for n in range(fleets)]
        return [topics.presence("+", "+"), topics.sums("f0", None), *(t for pair in own for t in pair)]

    assert topics.fitted(service(24)) == service(24)
    for fleets in (25, 300):
        assert sorted(topics.fitted(service(fleets))) == ["hw/+/+/+/+", "hw/+/u/+", "hw/f0/s/+"]
