"""The agent's core on a simulated device, which does for it what the agent's loop, link and journal do."""

import json
import math
from dataclasses import replace
from functools import partial
from random import Random

from hushwire.protocol.frames import Message
from hushwire_agent.core.agent import Agent, Setup
from hushwire_agent.core.outbox import Entry
from hushwire_agent.runtime.loop import LONGEST_REDIAL_S, WRITE_INTERVAL_S
from hushwire_fusion.series import slot_us
from hushwire_testbed.simulation.network import Bill, Network, Timeline
from hushwire_testbed.simulation.probe import SUMS_FLEET, Boot, Probe
from hushwire_testbed.simulation.server import EPOCH_S

CRASH_LOSS_S = 1.0
SYNC_PACES = 20
FIRST_REDIAL_S = 0.25


def longest_redial_s(pace_s: float) -> float:
    return max(LONGEST_REDIAL_S, 10 * pace_s)


class Device:
    """`dropped` has the readings that a full buffer took. `pace_s` is the scenario's unit of time."""

    def __init__(
        self, timeline: Timeline, network: Network, rng: Random, setup: Setup, pace_s: float
    ) -> None:
        self.name, self.setup = setup.name, setup
        self.probes = [Probe(fleet, name, rng) for fleet, names in setup.sensors.items() for name in names]
        self.event_probes = [probe for probe in self.probes if probe.fleet != SUMS_FLEET]
        self.core: Agent | None = None
        self.will: Message | None = None
        self.bill = Bill()
        self.wall_error_s = 0.0
        self.stalled = False
        self.dropped: set[float] = set()
        self._timeline, self._network, self._rng, self._pace_s = timeline, network, rng, pace_s
        self._rate = 1 + rng.choice([0, 1e-4, 2e-3]) * rng.uniform(-1, 1)
        self._entries: dict[int, Entry] = {}
        self._state: dict[str, str] = {}
        self._turns = self._numbering = 0
        self._sync()
        self.start()

    @property
    def _now(self) -> float:
        return (self._timeline.now - self._booted_at) * self._rate

    def start(self) -> None:
        if self.core is None:
            self._booted_at = self._news_at = self._dial_at = self._write_at = self._timeline.now
            self._boot, self._slots, self._numbering = Boot(), dict[str, int](), self._numbering + 1
            self._redial_s, self._keepalive_s, self.bill.seen_bytes = FIRST_REDIAL_S, 0, 0
            held = [replace(entry) for _, entry in sorted(self._entries.items())]
            saved = {key: json.loads(text) for key, text in self._state.items()}
            wall_s = EPOCH_S + self._timeline.now + self.wall_error_s
            self.core = Agent(self.setup, self._rng, wall_s, self._now, held, saved)
            self.will, self._topics = self.core.goodbye(), set(self.core.subscriptions)
            self._plan_turn(0)

    def stop(self) -> None:
        if core := self.core:
            self._network.publish(self, [*core.stop(self._now), core.goodbye()])
            self._write(core, last=True)
            self._sync()
            self._end(loss_s=0, with_will=False)

    def crash(self, *, with_will: bool = True) -> None:
        self._end(loss_s=CRASH_LOSS_S, with_will=with_will)

    def lose_power(self) -> None:
        self.crash(with_will=False)
        since_s = self._timeline.now - SYNC_PACES * self._pace_s
        for probe in self.probes:
            for reading in reversed(probe.taken.values()):
                if reading.time_s < since_s:
                    break
                reading.boot.forfeit_from_s = min(reading.boot.forfeit_from_s, since_s)
        self._sync_if_due()
        self._entries, self._state = dict(self._disk[0]), dict(self._disk[1])

    def wants(self, topic: str) -> bool:
        return topic in self._topics

    def on_connect(self) -> None:
        assert self.core
        self._news_at = self._timeline.now
        self.core.connected(self._now)

    def on_disconnect(self) -> None:
        assert self.core
        self.core.disconnected(self._now)
        self._redial_s = FIRST_REDIAL_S
        self._plan_turn(FIRST_REDIAL_S)

    def on_message(self, message: Message) -> None:
        assert self.core
        self._news_at = self._timeline.now
        before = _timing(self.core)
        self.core.receive(message, self._now)
        self._numbering += _timing(self.core) != before
        self._boot.met_service |= self.core.clock.synchronised
        self._plan_turn(0)

    def _end(self, *, loss_s: float, with_will: bool) -> None:
        if self.core:
            self._network.drop(self, cleanly=not with_will)
            self._boot.forfeit_from_s, self.core = self._timeline.now - loss_s + 1e-9, None

    def _plan_turn(self, wait_s: float) -> None:
        """In place of the turn that was planned before."""
        self._turns += 1
        self._timeline.after(wait_s, partial(self._turn, self._turns))

    def _turn(self, number: int) -> None:
        if number != self._turns or (core := self.core) is None:
            return
        if self.stalled:
            self._plan_turn(self._pace_s)
            return
        true_s, now = self._timeline.now, self._now
        self.bill.ping_until(true_s)
        core.meter.correct(self.bill.seen_bytes)
        # The real loop turns every second. Turns that follow no news are mostly idle, so they thin out.
        waits = [self._sample(core, now), max(true_s - self._news_at, 1)]
        if (messages := core.tick(now)) or true_s >= self._write_at:
            self._write(core)
        else:
            waits.append(self._write_at - true_s)
        self._network.publish(self, messages)
        waits.append(self._steer_link(core))
        if core.frame_at is not None:
            waits.append(core.frame_at - now)
        self._plan_turn(min(waits) / self._rate + 0.003)

    def _sample(self, core: Agent, now: float) -> float:
        """Returns the wait until the next slot."""
        time_s, wait_s = core.clock.time_s(now), 5 * self._pace_s
        for name, fleet in core.fleets.items():
            if (schedule := fleet.announcement) is None:
                continue
            slot, period_s = fleet.slot_at(time_s), schedule.settings.period_s
            wait_s = min(wait_s, -schedule.position(time_s) % 1 * period_s)
            if slot is None or self._slots.get(name) == (
                at_us := slot_us(fleet.origin_slot + slot, period_s)
            ):
                continue
            self._slots[name] = at_us
            for probe in (probe for probe in self.probes if probe.fleet == name):
                read_slot, probe.last = fleet.events[probe.name].read_slot if fleet.events else None, None
                if read_slot is None or slot > read_slot:  # a clock that was corrected can repeat a slot
                    value = probe.read(self._timeline.now, at_us, self._boot, self._numbering)
                    self._observe(core, probe, slot, value)
        return wait_s

    def _observe(self, core: Agent, probe: Probe, slot: int, value: float | None) -> None:
        outbox = core.outbox
        held, dropped = list(outbox.entries.values()), outbox.dropped
        core.observe(probe.fleet, probe.name, slot, value, self._now)
        if outbox.dropped > dropped:
            gone = (entry for entry in held if entry.key not in outbox.entries and entry.has_readings)
            self.dropped.update(*map(Entry.values, gone))

    def _steer_link(self, core: Agent) -> float:
        """Returns the wait until the next attempt to connect."""
        network, true_s = self._network, self._timeline.now
        if core.paused or core.keepalive_s != self._keepalive_s:
            network.drop(self, cleanly=True)
            self._keepalive_s = core.keepalive_s
        if network.is_connected(self) or not core.may_dial:
            return math.inf
        if true_s >= self._dial_at:
            if network.dial(self, self._keepalive_s):
                return 1.0
            self._dial_at = true_s + self._redial_s * self._rng.uniform(0.5, 1)
            longest_s = max(longest_redial_s(self._pace_s), core.plan.redial_s if core.plan else 0)
            self._redial_s = min(2 * self._redial_s, longest_s)
        return self._dial_at - true_s

    def _write(self, core: Agent, *, last: bool = False) -> None:
        self._sync_if_due()
        writes = core.drain(self._now, last=last)
        for key, entry in writes.entries.items():
            if entry:
                self._entries[key] = entry
            else:
                self._entries.pop(key, None)
        self._state |= {key: json.dumps(value) for key, value in writes.state.items()}
        self._write_at = self._timeline.now + WRITE_INTERVAL_S * bool(writes.entries)
        if writes.sync:
            self._sync()

    def _sync_if_due(self) -> None:
        if self._timeline.now >= self._sync_at:
            self._sync()

    def _sync(self) -> None:
        self._disk = dict(self._entries), dict(self._state)
        self._sync_at = self._timeline.now + SYNC_PACES * self._pace_s - CRASH_LOSS_S


def _timing(core: Agent) -> tuple[object, ...]:
    """All that gives a reading its slot."""
    schedules = (fleet.announcement for fleet in core.fleets.values())
    return core.clock.time_s(0), *(each and each.settings.period_s for each in schedules)
