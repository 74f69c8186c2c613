"""Sources that are told their values, and so need no thread of their own."""

from collections.abc import Callable
from functools import partial
from typing import Literal, SupportsFloat

from pydantic import Field, field_validator

from hushwire.errors import InputError
from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.inbox import Inbox, Reduction
from hushwire_agent.sources.source import Blocking, Source
from hushwire_agent.sources.subscriptions import Follower, SourceBroker
from hushwire_agent.sources.text import Parser, Textual


class Held(Blocking):
    """The options of a source whose values wait in an inbox for the next slot."""

    max_age_s: float = Field(default=60.0, gt=0)
    reduce: Reduction = "last"


class Push(Held):
    """Numbers from the program that the agent runs in."""

    kind: Literal["push"] = "push"

    def inbox(self, clock: Callable[[], float]) -> Inbox[SupportsFloat]:
        return Inbox(self.calibrate, self.reduce, self.max_age_s, clock)

    def open(self, feeds: Feeds) -> Source:
        raise InputError('kind = "push" is for a program that runs hushwire_agent.embedded.EmbeddedAgent')


class Pushed(Held, Textual):
    def _inbox(self, feeds: Feeds, parser: Parser) -> Inbox[bytes]:
        """Each value is calibrated as it comes, so that one out of range cannot hide in a mean."""
        return Inbox(
            lambda text: self.calibrate(parser.parse(text)), self.reduce, self.max_age_s, feeds.clock
        )


class Stdin(Pushed):
    """A value on each line of standard input. Several sensors can take a `field` each from JSON lines."""

    kind: Literal["stdin"] = "stdin"

    def open(self, feeds: Feeds) -> Source:
        inbox = self._inbox(feeds, Parser(self))
        feeds.stdin.inboxes.append(inbox)

        def when_heard(call: Callable[[], None]) -> None:
            feeds.stdin.start()
            inbox.when_heard(call)

        return Source(inbox.read, self.timeout_s, when_heard=when_heard)


class Mqtt(Pushed):
    """What something else publishes on the agent's broker, or on `broker`."""

    kind: Literal["mqtt"] = "mqtt"
    topic: str = Field(min_length=1, max_length=1024)
    broker: SourceBroker | None = None

    @field_validator("topic")
    @classmethod
    def _check_topic(cls, topic: str) -> str:
        levels = topic.split("/")
        if not topic.isprintable():
            raise ValueError("a topic holds no control character")
        if "#" in levels[:-1] or any(len(level) > 1 and set(level) & set("+#") for level in levels):
            raise ValueError("a wildcard stands for a whole level: + for any one, and # only at the end")
        if levels[0] == "$share":
            raise ValueError("a shared subscription would give the sensor only some of its messages")
        return topic

    def open(self, feeds: Feeds) -> Source:
        mixed = self.field is not None and bool(set(self.topic) & set("+#"))
        inbox = self._inbox(feeds, Parser(self, mixed=mixed))
        if self.broker:
            feeds.share(self.broker, partial(Follower, self.broker)).add(self.topic, inbox)
        else:
            feeds.subscriptions.add(self.topic, inbox)
        return Source(inbox.read, self.timeout_s, when_heard=inbox.when_heard)
