"""The collision channel, which MQTT does not have: too many readings in one slot destroy each other.

Only the live value suffers, as in the paper. History still gets the reading, as it would from a later frame.
"""

from hushwire.protocol import frames, topics
from hushwire.protocol.frames import Message, Part


def collide(messages: list[Message], capacity: int) -> list[Message]:
    """What is left of `messages`, which must hold all the frames of one slot."""
    sent = {
        index: frames.decode_frame(payload, now=0)
        for index, (topic, payload, _) in enumerate(messages)
        if isinstance(topics.parse_uplink(topic), topics.FramesTopic)
    }
    if sum(_speaks(part) for frame in sent.values() for part in frame.parts) <= capacity:
        return messages
    left = messages.copy()
    for index, frame in sent.items():
        damaged = frame._replace(parts=list(map(_collided, frame.parts)))
        left[index] = messages[index]._replace(payload=frames.encode_frame(damaged))
    return left


def _speaks(part: Part) -> bool:
    return part.cause and part.run is not None and part.run.forecast is not None


def _collided(part: Part) -> Part:
    if not (part.cause and part.run and part.run.forecast):
        return part
    run = part.run._replace(forecast=part.run.forecast._replace(collided=True))
    return frames.part_of(part.channel, part.age, run, cause=True)
