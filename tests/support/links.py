"""Waiting on links."""

import time

from hushwire.protocol.frames import Message
from tests.support.rig import eventually

MARK = b"mark"


def drive(link, condition):
    """Poll until the condition holds, and return what arrived meanwhile."""
    heard = []
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"timed out; the link's problem is: {link.problem}"
        heard += link.poll(0.02)
    return heard


def heard_before_mark(speaker, listener, topic):
    """All that the listener gets before a mark from the speaker, which then has nothing more on its way.

    The first call also waits for the listener's subscriptions.
    """
    mark = Message(topic, MARK + str(time.monotonic_ns()).encode())
    heard = []

    def arrived():
        speaker.publish([mark])
        if speaker is not listener:
            speaker.poll(0)
        heard.extend(listener.poll(0.05))
        return mark in heard

    eventually(arrived)
    return [message for message in heard if not message.payload.startswith(MARK)]
