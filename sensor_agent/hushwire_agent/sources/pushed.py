"""Sources that are told their values. A reading is the latest one, until it is `max_age_s` old."""

from typing import Literal

from pydantic import Field, field_validator

from hushwire_agent.sources.feeds import Feeds, Latest
from hushwire_agent.sources.source import Reader
from hushwire_agent.sources.text import Textual


class Pushed(Textual):
    max_age_s: float = Field(60.0, gt=0)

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

    @field_validator("topic")
    @classmethod
    def _is_one_topic(cls, topic: str) -> str:
        if set(topic) & set("+#") or not topic.isprintable():
            raise ValueError("a sensor reads one topic, with no wildcard (+ or #) or control character")
        return topic

    def reader(self, feeds: Feeds) -> Reader:
        latest = self._latest(feeds)
        feeds.listen_to_topic(self.topic, latest)
        return latest.read
