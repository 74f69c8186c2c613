"""Sources that are told their values. A reading is the latest one, until it is `max_age_s` old."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hushwire_agent.sources.feeds import Feeds, Latest
from hushwire_agent.sources.source import Reader
from hushwire_agent.sources.text import Textual


class Pushed(Textual):
    max_age_s: float = Field(default=60.0, gt=0)

    def _latest(self, feeds: Feeds) -> Latest:
        return Latest(self.parse, self.max_age_s, self.timeout_s, feeds.clock)


class Stdin(Pushed):
    """A value on each line of standard input. Several sensors can take a `field` each from JSON lines."""

    kind: Literal["stdin"] = "stdin"

    def reader(self, feeds: Feeds) -> Reader:
        latest = self._latest(feeds)
        feeds.listen_to_stdin(latest)

        def read(slot: int) -> float:
            feeds.start_stdin()
            return latest.read(slot)

        return read


class Mqtt(Pushed):
    """A topic that something else publishes on the agent's broker."""

    kind: Literal["mqtt"] = "mqtt"
    topic: str = Field(min_length=1, max_length=1024)

    @model_validator(mode="after")
    def _check_topic(self) -> Self:
        if set(self.topic) & set("+#") or not self.topic.isprintable():
            raise ValueError("a sensor reads one topic, with no wildcard (+ or #) or control character")
        return self

    def reader(self, feeds: Feeds) -> Reader:
        latest = self._latest(feeds)
        feeds.listen_to_topic(self.topic, latest)
        return latest.read
