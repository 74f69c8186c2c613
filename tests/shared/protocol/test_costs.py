import pytest

from hushwire.protocol import costs


@pytest.mark.parametrize(("topic", "size"), [("y", 10), ("fusion/plant1/y", 24)])
def test_framing_of_five_bytes(topic, size):
    assert costs.mqtt_bytes(topic, 5) == size


def test_framing_takes_a_second_length_byte_past_127():
    assert [costs.mqtt_bytes("t", size) for size in (124, 125)] == [129, 131]
