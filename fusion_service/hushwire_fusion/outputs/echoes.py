"""Retained messages that are sent until the broker gives them back.

A broker may drop what passes its rate limit, and in MQTT 3.1.1 it does not say so. And a fleet's last owner
may wake and overwrite what its successor has published.
"""

from collections.abc import Container
from itertools import islice

from hushwire.protocol.frames import Message

FEWEST_RESENT = 50


class Echoes:
    """Keeps each topic's latest message, with the fleet that it is about."""

    def __init__(self) -> None:
        self._awaited: dict[str, tuple[str, Message]] = {}
        self._standing: dict[str, tuple[str, Message]] = {}
        self._heard = 0
        self.served: Container[str] = ()
        """The fleets whose messages are sent again if another replaces them."""

    def expect(self, fleet: str, message: Message) -> None:
        self._awaited.pop(message.topic, None)
        self._standing.pop(message.topic, None)
        self._awaited[message.topic] = fleet, message

    def hear(self, message: Message) -> None:
        if (awaited := self._awaited.get(message.topic)) and awaited[1].payload == message.payload:
            self._standing[message.topic] = self._awaited.pop(message.topic)
            self._heard += 1
        elif (own := self._standing.get(message.topic)) and own[1].payload != message.payload:
            del self._standing[message.topic]
            if own[0] in self.served:
                self.expect(*own)

    def overdue(self, fleets: Container[str]) -> list[tuple[str, Message]]:
        """Of these fleets, the longest awaited: at most twice as many as came back since the last call."""
        most, self._heard = max(FEWEST_RESENT, 2 * self._heard), 0
        return list(islice((each for each in self._awaited.values() if each[0] in fleets), most))
