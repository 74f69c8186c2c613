"""One seeded run: a storm of faults, a sensor that dies in silence, and calm in which all must recover."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random

from hushwire.settings import FleetSettings
from hushwire_testbed.simulation import promises
from hushwire_testbed.simulation.device import Device
from hushwire_testbed.simulation.network import Network, Peer, Timeline
from hushwire_testbed.simulation.server import Server

STORM_S = 300.0
CALM_S = 110.0
FAULTS = 14
SKEW_S = 4.0
"""How far a slot may be from the true time of its reading, with delays of up to three seconds."""

Undo = Callable[[], None] | None


def simulate(seed: int) -> Counter[str]:
    """Counts what happened and what was checked. Raises `Broken`, with the seed, if a promise fails."""
    try:
        return _Scenario(Random(seed)).run()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


class _Scenario:
    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self._timeline = Timeline()
        self._network = Network(self._timeline, rng)
        self._settings = FleetSettings(
            budget=0.2,
            heartbeat_slots=rng.choice([8, 20]),
            forecast=rng.choice(["learned", "learned", "constant"]),
        )
        self._server = Server(self._timeline, self._network, rng, self._settings)
        self._devices = [
            Device(self._timeline, self._network, rng, name, rng.choice([10, 1000, 1000])) for name in "abc"
        ]
        self._tally: Counter[str] = Counter()
        self._service_clock_moves = rng.random() < 0.25

    def run(self) -> Counter[str]:
        timeline, server, (victim, *survivors) = self._timeline, self._server, self._devices
        for _ in range(FAULTS):
            timeline.after(self._rng.uniform(0, STORM_S - 1), self._strike)
        timeline.run_until(STORM_S + CALM_S)
        for device in self._devices:
            promises.check_states(server, device, {"measured", "inferred"})

        victim.crash(with_will=False)
        timeline.run_until(timeline.now + self._settings.stale_slots * self._settings.period_s + 2)
        promises.check_states(server, victim, {"stale", "offline"})
        victim.start()
        timeline.run_until(timeline.now + 5)
        for device in (victim, *survivors):
            device.stop()
        timeline.run_until(timeline.now + 1)

        for device in self._devices:
            promises.check_states(server, device, {"offline"})
            self._tally += promises.check_delivery(server, device)
            self._tally += promises.check_bounds(
                server, device, math.inf if self._service_clock_moves else SKEW_S
            )
        return self._tally

    def _strike(self) -> None:
        """Begin one fault, and plan its end, which is no later than the storm's."""
        faults = [
            self.lossy_network,
            self.partition,
            self.broker_crash,
            self.service_crash,
            self.agent_crash,
            self.agent_restart,
            self.power_cut,
            self.agent_stall,
            self.sensor_failure,
            self.wall_clock_jump,
            self.new_settings,
            *([self.service_clock_jump] if self._service_clock_moves else []),
        ]
        fault = self._rng.choice(faults)
        self._tally[fault.__name__.replace("_", " ")] += 1
        if undo := fault(self._rng.choice(self._devices)):
            length_s = self._rng.choice([0.3, 5, 30, 120]) * self._rng.random()
            self._timeline.after(min(length_s, STORM_S - self._timeline.now), undo)

    def lossy_network(self, _: Device) -> Undo:
        def set_weather(loss: float, repeats: float, longest_delay_s: float) -> None:
            self._network.loss, self._network.repeats = loss, repeats
            self._network.longest_delay_s = longest_delay_s

        set_weather(self._rng.uniform(0, 0.6), self._rng.uniform(0, 0.3), self._rng.uniform(0, 3))
        return partial(set_weather, 0, 0, 0.02)

    def partition(self, device: Device) -> Undo:
        peers: list[Peer] = [device, device, self._server]
        peer = self._rng.choice(peers)
        self._network.cut.add(peer)
        if self._rng.random() < 0.5:  # a keepalive notices
            self._timeline.after(self._rng.uniform(0, 1), partial(self._network.drop, peer))
        return partial(self._network.cut.discard, peer)

    def broker_crash(self, _: Device) -> Undo:
        self._network.crash()
        return partial(setattr, self._network, "up", True)

    def service_crash(self, _: Device) -> Undo:
        self._server.crash()
        return self._server.start

    def agent_crash(self, device: Device) -> Undo:
        device.crash()
        return device.start

    def agent_restart(self, device: Device) -> Undo:
        device.stop()
        return device.start

    def power_cut(self, device: Device) -> Undo:
        """It comes back with the wrong time, and often before its link does."""
        device.lose_power()
        self.wall_clock_jump(device)
        self._timeline.after(self._rng.uniform(0, 0.9), device.start)
        self._network.cut.add(device)
        return partial(self._network.cut.discard, device)

    def agent_stall(self, device: Device) -> Undo:
        device.stalled = True
        return partial(setattr, device, "stalled", False)

    def sensor_failure(self, device: Device) -> Undo:
        sensor = self._rng.choice(device.sensors)
        device.failing.add(sensor)
        return partial(device.failing.discard, sensor)

    def wall_clock_jump(self, device: Device) -> Undo:
        device.wall_error_s = self._rng.choice([1, 60, 1e8]) * self._rng.uniform(-1, 1)
        return None

    def service_clock_jump(self, _: Device) -> Undo:
        self._server.clock_error_s += self._rng.choice([1, 20]) * self._rng.uniform(-1, 1)
        return None

    def new_settings(self, _: Device) -> Undo:
        budget, max_error = self._rng.uniform(0.05, 0.5), self._rng.choice([None, 0.0, 0.2])
        self._server.configure(self._settings.model_copy(update={"budget": budget, "max_error": max_error}))
        if self._server.core:
            self._server.core.open_round(self._server.now, None)
        return None
