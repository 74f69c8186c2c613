"""What can go wrong. Each fault begins at once, and returns what ends it if it lasts."""

from collections.abc import Callable
from functools import partial
from random import Random
from threading import Event

from hushwire_testbed.simulation.device import Device
from hushwire_testbed.simulation.network import Network, Peer, Timeline
from hushwire_testbed.simulation.server import Server

LONGEST_DELAY_S = 3.0
PERIOD_PACES = (2, 3, 5)

Undo = Callable[[], None] | None
Fault = Callable[[Device], Undo]


def clock_error_s(rng: Random) -> float:
    """Seconds, an hour or years, either way."""
    return rng.choice([20, 3600, 1e8]) * rng.uniform(-1, 1)


class Faults:
    """`pace_s` is the scenario's unit of time."""

    def __init__(
        self, timeline: Timeline, network: Network, server: Server, rng: Random, pace_s: float
    ) -> None:
        self._timeline, self._network, self._server, self._rng = timeline, network, server, rng
        self._pace_s = pace_s
        self._clock_errors_s: list[float] = []
        self.harmless: list[Fault] = [self.burst, self.failing_probe]
        """Live bounds must hold even while these last."""
        self.usual: list[Fault] = [
            *self.harmless,
            self.lossy_network,
            self.partition,
            self.flapping_link,
            self.broker_crash,
            self.service_crash,
            self.agent_crash,
            self.agent_restart,
            self.restart_loop,
            self.power_cut,
            self.agent_stall,
            self.wall_clock_jump,
            self.service_clock_jump,
            self.service_power_cut,
            self.new_settings,
            self.new_period,
        ]

    def burst(self, device: Device) -> Undo:
        def set_loudness(loudness: float) -> None:
            for probe in device.probes:
                probe.loudness = loudness

        set_loudness(100)
        return partial(set_loudness, 1)

    def failing_probe(self, device: Device) -> Undo:
        probe = self._rng.choice(device.probes)
        probe.failing_share = self._rng.choice([0.3, 0.7, 1])
        return partial(setattr, probe, "failing_share", 0)

    def lossy_network(self, _: Device) -> Undo:
        def set_quality(loss: float, repeats: float, jitter_s: float) -> None:
            self._network.loss, self._network.repeats = loss, repeats
            self._network.jitter_s = jitter_s

        set_quality(
            self._rng.uniform(0, 0.6), self._rng.uniform(0, 0.3), self._rng.uniform(0, LONGEST_DELAY_S)
        )
        return partial(set_quality, 0, 0, 0)

    def partition(self, device: Device) -> Undo:
        peers: list[Peer] = [device, device, self._server]
        peer = self._rng.choice(peers)
        self._network.cut.add(peer)
        if self._rng.random() < 0.5:  # a keepalive notices
            self._timeline.after(self._rng.uniform(0, 1), partial(self._network.drop, peer))

        def heal() -> None:
            self._network.cut.discard(peer)
            if peer is self._server:  # TCP loses a retained announcement only with the connection
                self._network.drop(peer)

        return heal

    def flapping_link(self, device: Device) -> Undo:
        return self._repeatedly(partial(self._network.drop, device))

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

    def restart_loop(self, device: Device) -> Undo:
        end = self._rng.choice([device.crash, device.stop, device.lose_power])

        def restart() -> None:
            end()
            device.start()

        return self._repeatedly(restart)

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

    def wall_clock_jump(self, device: Device) -> Undo:
        device.wall_error_s = self._rng.choice([1, 60, 1e8]) * self._rng.uniform(-1, 1)
        return None

    def service_clock_jump(self, _: Device) -> Undo:
        return self._wrong_clock(None)

    def service_power_cut(self, _: Device) -> Undo:
        """It boots at once with the wrong time, which is then corrected.

        Unless the service has seen the right time, only it restarts: after a new boot, nothing would
        contradict the last clock that it saw.
        """
        knows_time = self._server.is_running and not self._clock_errors_s
        self._server.crash()
        correct = self._wrong_clock(f"boot at {self._timeline.now}" if knows_time else None)
        self._server.start()
        return correct

    def _wrong_clock(self, boot: str | None) -> Undo:
        errors_s = self._clock_errors_s
        errors_s.append(error_s := clock_error_s(self._rng))
        self._server.set_clock(sum(errors_s), boot)

        def correct() -> None:
            errors_s.remove(error_s)
            self._server.set_clock(sum(errors_s))

        return correct

    def new_settings(self, device: Device) -> Undo:
        budget, max_error = self._rng.uniform(0.1, 0.4), self._rng.choice([None, None, 0.0, 0.2])
        self._server.configure(self._rng.choice(device.probes).fleet, budget=budget, max_error=max_error)
        return None

    def new_period(self, device: Device) -> Undo:
        period_s = self._rng.choice(PERIOD_PACES) * self._pace_s
        if device.event_probes:
            self._server.configure(self._rng.choice(device.event_probes).fleet, period_s=period_s)
        return None

    def _repeatedly(self, action: Callable[[], None]) -> Undo:
        interval_s, has_ended = self._rng.uniform(3, 15) * self._pace_s, Event()

        def again() -> None:
            if not has_ended.is_set():
                action()
                self._timeline.after(interval_s * self._rng.uniform(0.5, 1.5), again)

        again()
        return has_ended.set
