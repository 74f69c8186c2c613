"""`hushwire-agent check`: read each sensor once, and follow the way to the service as far as it goes.

It dials with the agent's keepalive, will topic and subscriptions. A running agent is not disturbed: the check
adds a suffix to the client id, sends only a probe, which is its last will too, and leaves the journal alone.
"""

import json
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path
from random import Random

from hushwire.errors import MalformedPacket
from hushwire.mqtt.connect import Dialler, Fate
from hushwire.mqtt.link import Link
from hushwire.protocol import topics
from hushwire.protocol.control import Announcement, Group, Notice, Presence
from hushwire.protocol.frames import VERSION, Message
from hushwire.protocol.limits import MESSAGE_BYTES
from hushwire.settings import FleetSettings
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.agent import Agent
from hushwire_agent.runtime.loop import subscriptions
from hushwire_agent.runtime.sampler import Reading, Sampler
from hushwire_agent.setup.period import exact_readings_per_s, suitable_period_s
from hushwire_agent.setup.survey import inline, offered, options, selected
from hushwire_agent.sources import Feeds, Source

PROMPT_ANSWER_S = 2.0
"""After this much silence, the broker is asked what became of the probe."""
_TURN_S = 0.05
_DOT_ADVICE = "RabbitMQ and NATS cannot carry a dot in a topic, so choose a `name` and `fleet` without one"

Say = Callable[[str], None]


class Outcome(IntEnum):
    """The exit status. As in every command, 1 is an unusable config and 2 a mistyped command line."""

    OK = 0
    SENSOR = 3
    BROKER = 4
    ACL = 5
    NO_SERVICE = 6
    REFUSED = 7


class _Failure(Exception):
    def __init__(self, outcome: Outcome, cause: str) -> None:
        super().__init__(cause)
        self.outcome = outcome


def survey(sysfs: Path, agent: AgentConfig | None, say: Say) -> None:
    """Show each sensor that the kernel offers and the agent lacks, its reading, and its options."""
    found = offered(sysfs)
    if not (found or agent):
        say("Linux offers no 1-Wire, hwmon, IIO or thermal sensor here.")
    taken = selected(found, agent.sensors.values() if agent else ())
    if found := [each for each in found if each not in taken]:
        say("Sensors on this machine that no config names:")
    sources = {str(number): config.open(Feeds()) for number, (_, config, *_) in enumerate(found)}
    for (description, config, *_), reading in zip(found, _read_once(sources, time.sleep), strict=True):
        say(f"  {description}: {_shown(reading)}")
        say(f"    {inline(options(config))}")


def check(config: AgentConfig, say: Say, patience_s: float) -> Outcome:
    """Say how each step went. A failure on the way to the service outranks a sensor's."""
    with closing(_Check(config)) as trial:
        outcome = Outcome.OK
        try:
            say(f"ok    {trial.connect()}")
            say(f"ok    {trial.probe(patience_s)}")
            _describe_fleets(config, trial.settings, say)
        except _Failure as failure:
            say(f"FAIL  {failure}")
            outcome = failure.outcome
        for reading in _read_once(trial.sources, trial.listen):
            say(f"{'FAIL' if reading.error else 'ok  '}  sensor {reading.sensor}: {_shown(reading)}")
            if reading.error:
                outcome = outcome or Outcome.SENSOR
        return outcome


def _describe_fleets(config: AgentConfig, fleets: Mapping[str, FleetSettings], say: Say) -> None:
    sensors, readings_per_s = config.fleets, 0.0
    for fleet, settings in fleets.items():
        say(f"ok    fleet {fleet} is in {settings.mode} mode and reads every {settings.period_s:g} s")
        if settings.mode == "events":
            readings_per_s += len(sensors[fleet]) / settings.period_s
    if readings_per_s > exact_readings_per_s(config):
        period_s = suitable_period_s(config)
        say(f"WARN  at these periods, {config.data_plan} may have to coarsen history. To keep it exact, run")
        say("      on the service's machine:")
        change = json.dumps({"period_s": period_s})
        for fleet in (fleet for fleet, settings in fleets.items() if settings.period_s < period_s):
            say(f"        curl -X PATCH localhost:8000/v1/fleets/{fleet} -d '{change}'")


class _Check:
    def __init__(self, config: AgentConfig) -> None:
        self._config = config
        self._feeds, self._fleets = Feeds(), config.fleets
        self._home, several = next(iter(self._fleets)), len(self._fleets) > 1
        self.sources = {
            f"{fleet}/{sensor}" if several else sensor: source.open(self._feeds)
            for fleet, sensors in self._fleets.items()
            for sensor, source in sensors.items()
        }
        self._token = secrets.randbits(32)
        groups = tuple(Group(fleet=fleet, sensors=tuple(sensors)) for fleet, sensors in self._fleets.items())
        hello = Presence(token=self._token, groups=groups, probe=True)
        self._probe = Message(topics.presence(self._home, config.name), hello.encode())
        self._answer: Notice | None = None
        self._announcements: dict[str, Announcement] = {}
        self._altered: str | None = None
        """A topic of ours that arrived with slashes for its dots."""
        # With no journal, this is the longest keepalive that the agent would ask for.
        agent = Agent(config.setup, Random(), time.time(), time.monotonic())
        self._keepalive_s, self._filters = agent.keepalive_s, subscriptions(agent, self._feeds)
        own = [self._probe.topic, *agent.subscriptions, *self._feeds.topics]
        self._dotted = {topic.replace(".", "/"): topic for topic in own if "." in topic}
        self._link = Link(dialler := self._dialler(), keepalive_s=agent.keepalive_s, longest_retry_s=60)
        self._address = dialler.address
        self._link.subscribe(self._filters)

    @property
    def settings(self) -> dict[str, FleetSettings]:
        """Of each fleet, once `probe` has succeeded."""
        return {fleet: self._announcements[fleet].settings for fleet in self._fleets}

    def close(self) -> None:
        self._link.close()
        self._feeds.close()

    def connect(self) -> str:
        link = self._link
        while not link.subscribed:
            if link.problem and link.session:
                cause = f"the broker at {self._address} hung up on the subscriptions; its ACL must allow"
                raise _Failure(Outcome.ACL, f"{cause} {', '.join(self._filters[:3])}")
            if link.problem:
                raise _Failure(Outcome.BROKER, link.problem)
            self.listen(_TURN_S)
        if link.refusal:
            dots = f"; {_DOT_ADVICE}" if self._dotted else ""
            raise _Failure(Outcome.ACL, f"{link.refusal}; check its ACL{dots}")
        keepalive = f"a keepalive of {min(self._keepalive_s, link.keepalive_cap_s):,} s"
        if link.keepalive_cap_s < self._keepalive_s:
            keepalive += f", as it refused {self._keepalive_s:,} s"
        secrecy = "over TLS" if self._config.broker.secure else "without TLS"
        return f"the broker at {self._address} accepts this agent, {secrecy}, with {keepalive}"

    def probe(self, patience_s: float) -> str:
        name, asked_at = self._config.name, time.monotonic()
        self._link.publish([self._probe])
        self._await(lambda: self._answer, asked_at + min(PROMPT_ANSWER_S, patience_s))
        if self._answer is None:
            self._explain_silence(asked_at + patience_s)
        assert self._answer
        round_trip_ms = 1000 * (time.monotonic() - asked_at)
        if errors := {fleet: told.error for fleet, told in self._answer.fleets.items() if told.error}:
            request = f"add-agent {name} --keep-password --period {suitable_period_s(self._config):g}"
            raise _Failure(
                Outcome.REFUSED,
                f"{'; '.join(errors.values())}. Correct `fleet`, or run this on the service's machine, with "
                f"any unit after its `=`:\n        sudo /opt/hushwire/bin/hushwire-fusion {request}"
                + "".join(f" --fleet {fleet}=" for fleet in errors),
            )
        for told in self._answer.fleets.values():
            if told.refused:
                raise _Failure(Outcome.REFUSED, "; ".join(told.refused.values()))
        fleets = self._fleets
        if topics.announcement("+") in self._filters:  # some brokers give a wildcard no retained message
            for fleet, told in self._answer.fleets.items():
                if told.announcement:
                    self._announcements[fleet] = told.announcement
        self._await(
            lambda: self._altered or len(self._announcements) == len(fleets), time.monotonic() + patience_s
        )
        self._refuse_dots()
        for fleet in fleets:
            if fleet not in self._announcements:
                cause = f"the fleet's settings do not arrive; the broker's ACL must let {name!r} read"
                raise _Failure(Outcome.ACL, f"{cause} {topics.announcement(fleet)}")
        return f"the service answered in {round_trip_ms:.0f} ms"

    def listen(self, timeout_s: float) -> None:
        for topic, payload, retained in self._link.poll(timeout_s):
            self._feeds.deliver(topic, payload, retained)
            self._altered = self._altered or self._dotted.get(topic)
            with suppress(MalformedPacket):
                if topic == topics.notices(self._home, self._config.name):
                    notice = Notice.decode(payload)
                    if notice.token == self._token:  # any other is for the running agent
                        self._answer = notice
                elif (fleet := topics.fleet_of(topic)) in self._fleets and topic == topics.announcement(
                    fleet
                ):
                    self._announcements[fleet] = Announcement.decode(payload)

    def _explain_silence(self, deadline: float) -> None:
        """Returns only if the answer comes after all."""
        fleet, name = self._home, self._config.name
        if any(announcement.v < VERSION for announcement in self._announcements.values()):
            raise _Failure(Outcome.NO_SERVICE, "the service is of release 0.1, and must be upgraded")
        if self._link.losses:
            cause = f"the broker hung up on the hello; its ACL must let {name!r} write to {self._probe.topic}"
            if (size := len(self._probe.payload)) > MESSAGE_BYTES:
                cause = f"the broker hung up on a hello of {size:,} bytes; split the sensors between agents"
            raise _Failure(Outcome.ACL, cause + (f"; {_DOT_ADVICE}" if "." in self._probe.topic else ""))
        if "." in self._probe.topic:  # see under which topic the probe comes back
            self._link.subscribe([*self._filters, self._probe.topic])
            self._await(lambda: self._link.subscribed, time.monotonic() + PROMPT_ANSWER_S)
            self._link.publish([self._probe])
            self._await(lambda: self._altered or self._answer, time.monotonic() + PROMPT_ANSWER_S)
        self._refuse_dots()
        fate = self._dialler().trace(self._probe)
        if fate is Fate.DENIED:
            raise _Failure(
                Outcome.ACL,
                f"the broker's ACL denies writing to {self._probe.topic}; "
                f"the user name, or the certificate's common name, must be the agent's name, {name!r}",
            )
        if fate is Fate.UNHEARD:
            raise _Failure(
                Outcome.NO_SERVICE, "no service listens at this broker; start `hushwire-fusion serve`"
            )
        self._await(lambda: self._answer, deadline)
        if self._answer is None:
            raise _Failure(
                Outcome.NO_SERVICE,
                "no answer came; either the service is not running well (see its /healthz), or the broker's "
                f"ACL keeps this agent from {self._probe.topic} or {topics.notices(fleet, name)}",
            )

    def _refuse_dots(self) -> None:
        if topic := self._altered:
            cause = f"the broker delivers {topic} as {topic.replace('.', '/')}"
            raise _Failure(Outcome.BROKER, f"{cause}; {_DOT_ADVICE}")

    def _await(self, arrived: Callable[[], object], deadline: float) -> None:
        while not arrived() and time.monotonic() < deadline:
            self.listen(_TURN_S)

    def _dialler(self) -> Dialler:
        return Dialler(self._config.broker, f"{self._config.client_id}:{secrets.token_hex(3)}", self._probe)


def _read_once(sources: Mapping[str, Source], wait: Callable[[float], object]) -> list[Reading]:
    """In the order of `sources`. They are read side by side, each under its own timeout."""
    sampler = Sampler(sources, wake=lambda: None, quiet=True)
    sampler.start(0, time.monotonic(), period_s=0)
    readings: dict[str, Reading] = {}
    while len(readings) < len(sources):
        wait(_TURN_S)
        readings |= {reading.sensor: reading for reading in sampler.collect(time.monotonic())}
    return [readings[sensor] for sensor in sources]


def _shown(reading: Reading) -> str:
    return reading.error or f"{reading.value:.10g}"
