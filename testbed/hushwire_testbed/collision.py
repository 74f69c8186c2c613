"""The collision channel, which MQTT does not have: too many readings in one slot destroy each other."""

from collections import defaultdict

from hushwire.protocol import topics
from hushwire.protocol.frames import READING, Message, collided, decode_event


def collide(messages: list[Message], capacity: int) -> list[Message]:
    """What is left of `messages`, which must hold all the readings of each slot that they touch."""
    by_slot: defaultdict[int, list[int]] = defaultdict(list)
    for index, (topic, payload, _) in enumerate(messages):
        uplink = topics.parse_uplink(topic)
        if isinstance(uplink, topics.EventsTopic) and (event := decode_event(payload)).kind == READING:
            by_slot[event.slot].append(index)
    lost = {index for indices in by_slot.values() if len(indices) > capacity for index in indices}
    return [
        message._replace(payload=collided(message.payload)) if index in lost else message
        for index, message in enumerate(messages)
    ]
