"""One seeded run: a storm of faults, calm in which all must recover, and a device that dies in silence.

In some runs the first device also sends sums, a third sends only sums, and the clock steps in the calm too.

Lengths are in *paces*: a second, with data plans by the minute, or else a minute, with plans by the hour.
"""

import math
from collections import Counter
from collections.abc import Iterator
from random import Random

from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_testbed.simulation import promises, sums
from hushwire_testbed.simulation.device import Device, longest_redial_s
from hushwire_testbed.simulation.faults import LONGEST_DELAY_S, PERIOD_PACES, Faults, Undo, clock_error_s
from hushwire_testbed.simulation.network import Network, Timeline
from hushwire_testbed.simulation.probe import SUMS_FLEET
from hushwire_testbed.simulation.server import Server

STORM_PACES = 170
CALM_PACES = 80
FAULTS = 10
SEEDS_PER_SUMS_FLEET = 4
WINDOW_PACES = 10
CLOSING_PACES = 2 * WINDOW_PACES + 2
"""From a window's start to the service's first tick after its grace."""


def simulate(seed: int) -> Counter[str]:
    """Counts what happened and what was checked. Raises `Broken`, with the seed, if a promise fails."""
    try:
        return _Scenario(Random(seed), has_sums=seed % SEEDS_PER_SUMS_FLEET == 1).run()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


def _with_sums(setup: Setup) -> Setup:
    """No plan is sized for sums."""
    sensors = {**setup.sensors, SUMS_FLEET: [f"{setup.name}0", f"{setup.name}1"]}
    return setup._replace(sensors=sensors, data_plan=None)


def _states_in_calm(device: Device) -> set[str]:
    """A plan that is spent withdraws the bounds. While it is short, the end of a fault waits for a frame."""
    core = device.core
    if core and core.paused:
        return {"offline"}
    sensors = (sensor for fleet in (core.fleets.values() if core else ()) for sensor in fleet.events.values())
    return {"measured", "inferred", *("fault" for sensor in sensors if sensor.defers_recovery)}


class _Scenario:
    def __init__(self, rng: Random, *, has_sums: bool) -> None:
        self._rng = rng
        self._pace_s = pace_s = rng.choice([1.0, 60.0])
        self._skew_s = LONGEST_DELAY_S + pace_s
        self._timeline = timeline = Timeline()
        network = Network(timeline, rng)
        fleets = {
            name: FleetSettings(
                period_s=paces * pace_s,
                budget=0.2,
                heartbeat_slots=rng.choice([10, 20]),
                forecast=rng.choice(["learned", "constant"]),
            )
            for name, paces in zip("fgh", PERIOD_PACES, strict=True)
        }
        if has_sums:
            fleets[SUMS_FLEET] = FleetSettings(mode="sums", period_s=WINDOW_PACES / 2 * pace_s, window=2)
        self._server = Server(timeline, network, rng, fleets, pace_s)
        self._devices = [
            Device(timeline, network, rng, setup, pace_s) for setup in self._setups(has_sums=has_sums)
        ]
        self._faults = Faults(timeline, network, self._server, rng, pace_s)
        self._tally: Counter[str] = Counter()
        self._lasting, self._calm_since_s = 0, 0.0
        self._allowance, self._readings = 0.0, Counter[str]()

    def run(self) -> Counter[str]:
        server, pace_s = self._server, self._pace_s
        for _ in range(FAULTS):
            self._timeline.after(self._rng.uniform(0, STORM_PACES - 1) * pace_s, self._begin_fault)
        while self._timeline.now < (STORM_PACES + CALM_PACES) * pace_s:
            self._wait(self._rng.uniform(0, 10) * pace_s)
            self._check_live()
        self._credit_budget()
        promises.check_budget(len(server.frames), self._allowance, len(self._readings))
        for device in self._devices:
            promises.check_states(server, device, _states_in_calm(device))
            if plan := device.setup.data_plan:
                self._tally["plans kept"] += 1
                self._tally["plans over 80% used"] += promises.check_plan(device.bill, plan) > 0.8
        if SUMS_FLEET in server.fleets:
            self._check_sums()
        self._check_silent_death(self._devices[0])
        self._deliver_journals()
        for device in self._devices:
            promises.check_states(server, device, {"offline"})
            self._tally += promises.check_history(server, device, self._skew_s)
        return self._tally

    def _setups(self, *, has_sums: bool) -> Iterator[Setup]:
        first = self._setup("a", list("fgh"))
        yield _with_sums(first) if has_sums else first
        yield self._setup("b", list("fgh"))
        if has_sums:
            yield _with_sums(Setup("c", {}))

    def _setup(self, name: str, fleets: list[str]) -> Setup:
        """A plan is between the smallest that is allowed and twice that."""
        rng = self._rng
        sensors = {
            fleet: [f"{name}{fleet}{index}" for index in range(rng.choice([1, 1, 1, 2]))]
            for fleet in rng.sample(fleets, rng.randint(1, 3))
        }
        setup = Setup(name, sensors, buffer_events=rng.choice([1, 1000, 1000]))
        if rng.random() < 0.5:
            plan = Allowance(0, rng.random() < 0.6, "minute" if self._pace_s == 1 else "hour")
            amount = math.ceil(setup.prices(plan).smallest_plan * (1 + rng.random() ** 2))
            return setup._replace(data_plan=plan._replace(amount=amount))
        return setup

    def _wait(self, length_s: float) -> None:
        self._timeline.run_until(self._timeline.now + length_s)

    def _begin_fault(self) -> None:
        """Begin one fault, and plan its end, which is no later than the storm's."""
        faults, timeline = self._faults, self._timeline
        fault = self._rng.choice(faults.usual)
        self._tally[fault.__name__.replace("_", " ")] += 1
        self._credit_budget()
        harms = fault not in faults.harmless
        self._lasting += harms
        undo: Undo = fault(self._rng.choice(self._devices))

        def end() -> None:
            if undo:
                undo()
            if harms:  # what it has delayed is still on its way
                self._lasting, self._calm_since_s = self._lasting - 1, timeline.now + 2 * LONGEST_DELAY_S

        length_s = self._rng.choice([0.3, 5, 30, 120]) * self._rng.random() * self._pace_s if undo else 0
        timeline.after(min(length_s, STORM_PACES * self._pace_s - timeline.now), end)

    def _credit_budget(self) -> None:
        """Credit the readings since the last call at today's budgets. `max_error` wins over a budget."""
        for probe in (probe for device in self._devices for probe in device.event_probes):
            settings = self._server.fleets[probe.fleet].settings
            new, self._readings[probe.name] = len(probe.taken) - self._readings[probe.name], len(probe.taken)
            self._allowance += new * (settings.budget if settings.max_error is None else 1)

    def _check_live(self) -> None:
        if not self._lasting:
            for device in self._devices:
                checked = promises.check_live(self._server, device, self._timeline.now, self._calm_since_s)
                self._tally["live values within their bounds"] += checked

    def _check_sums(self) -> None:
        """Windows are whole after the storm, after a step of the clock, and after its correction."""
        server, pace_s = self._server, self._pace_s
        stored = server.fleets[SUMS_FLEET]
        probes = [probe for device in self._devices for probe in device.probes if probe.fleet == SUMS_FLEET]

        def check_since(since_s: float) -> int:
            """Waits until a window that begins after this time has closed."""
            self._wait(max(since_s + (WINDOW_PACES + CLOSING_PACES) * pace_s - self._timeline.now, 0))
            until_s = self._timeline.now - CLOSING_PACES * pace_s
            return sums.check_whole(stored, probes, server.clock, since_s, until_s)

        redialled_s = STORM_PACES * pace_s + longest_redial_s(pace_s)
        self._tally["whole windows after the storm"] += check_since(redialled_s + WINDOW_PACES * pace_s)
        for error_s in (clock_error_s(self._rng), 0):
            self._wait(self._rng.uniform(0, WINDOW_PACES) * pace_s)
            server.set_clock(error_s)
            # The first window that begins a window after the step begins within two.
            since_s = self._timeline.now + WINDOW_PACES * pace_s
            self._tally["whole windows after a step"] += check_since(since_s)
        self._tally["sums in the window of their time"] += sums.check_times(stored, probes, self._skew_s)

    def _check_silent_death(self, device: Device) -> None:
        """The service's clock is put forward for a moment, which is cheaper than waiting."""
        server, error_s = self._server, self._server.clock_error_s
        device.crash(with_will=False)
        self._wait(1)
        server.clock_error_s += 3 * max(fleet.settings.heartbeat_s for fleet in server.fleets.values()) + 30
        promises.check_states(server, device, {"stale", "offline"})
        server.clock_error_s = error_s

    def _deliver_journals(self) -> None:
        """Run without plans for a moment, so that no reading is left in a journal."""
        for device in self._devices:
            device.stop()
            device.setup = device.setup._replace(data_plan=None)
            device.start()
        self._wait(10)
        for device in self._devices:
            device.stop()
        self._wait(1)
