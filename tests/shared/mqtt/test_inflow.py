import socket

import paho.mqtt.client as paho
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.inflow import Inflow
from hushwire.protocol.frames import Message
from tests.support.crowd import publish

PINGRESP = b"\xd0\x00"
MESSAGES = st.builds(
    Message,
    st.text("hw/é0", min_size=1, max_size=150),
    st.binary(max_size=8) | st.sampled_from([120, 16_380, 70_000]).map(bytes),
    st.booleans(),
)


def received(pieces):
    """The messages in these pieces of a stream, and whether the connection is still open."""
    client, inbox = paho.Client(paho.CallbackAPIVersion.VERSION2), []
    client._sock, far = socket.socketpair()
    with client.socket() as near, far:
        near.setblocking(False)
        inflow = Inflow(client, inbox)
        for piece in pieces:
            for start in range(0, len(piece), 4000):
                far.sendall(piece[start : start + 4000])
                while inflow.read():
                    pass
        return inbox, client.socket() is not None


@given(st.lists(MESSAGES | st.none(), max_size=12), st.lists(st.integers(0, 400)))
def test_messages_arrive_whole_and_in_order_however_the_stream_is_cut(messages, cuts):
    stream = b"".join(publish(*message) if message else PINGRESP for message in messages)
    ends = [0, *sorted(cuts), None]
    pieces = [stream[ends[k] : ends[k + 1]] for k in range(len(cuts) + 1)]
    assert received(pieces) == ([message for message in messages if message], True)


def test_a_topic_that_is_not_text_is_skipped():
    good = publish("a", b"1")
    assert received([good + b"\x30\x04\x00\x01\xff!" + good]) == ([Message("a", b"1")] * 2, True)


@pytest.mark.parametrize("packet", [b"\x30\xff\xff\xff\xff\xff", b"\x30\x04\x00\x09ab", b"\x00\x00"])
def test_a_packet_that_is_not_mqtt_ends_the_connection(packet):
    assert received([publish("a", b"1") + packet]) == ([Message("a", b"1")], False)
