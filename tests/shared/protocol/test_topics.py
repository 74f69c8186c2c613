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
