"""Faults done to a running testbed, and the time that each takes to get over."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from random import Random
from typing import Literal, NamedTuple

from docker.models.containers import Container

from hushwire_testbed.containers.service import Service
from hushwire_testbed.containers.stack import SENSORS, Stack

Action = Literal["kill", "pause", "cut"]
Scenario = tuple[tuple[Action, str], ...]
"""Actions, each on one container in a role. Each begins while those before it last, and ends before them."""

ACTIONS: tuple[Action, ...] = ("kill", "pause", "cut")
SCENARIOS: tuple[Scenario, ...] = (
    *((fault,) for fault in product(ACTIONS, ("events", "sums", "broker", "fusion"))),
    # In these an agent dies with readings that are nowhere but in its journal.
    (("kill", "fusion"), ("kill", "events")),
    (("cut", "broker"), ("kill", "events")),
)
RECOVERY_TIMEOUT_S = 180.0


class Outcome(NamedTuple):
    """Seconds from the repair until each fleet was whole again; None if it never was."""

    fault: str
    events_s: float | None
    sums_s: float | None


def run(stack: Stack, service: Service, rng: Random, *, faults: int, fault_s: float) -> Iterator[Outcome]:
    """Go through the scenarios in a shuffled order. An interruption repairs the fault under way."""
    sensors = {
        fleet: {stack.short_name(agent): int(agent.labels[SENSORS]) for agent in stack.containers(fleet)}
        for fleet in ("events", "sums")
    }
    order: list[Scenario] = []
    for _ in range(faults):
        order = order or rng.sample(SCENARIOS, len(SCENARIOS))
        steps = [(action, rng.choice(stack.containers(role))) for action, role in order.pop()]
        with ExitStack() as lasting:
            for action, container in steps:
                lasting.enter_context(fault(stack, action, container))
                time.sleep(fault_s)
        yield Outcome(
            ", then ".join(f"{action} {stack.short_name(container)}" for action, container in steps),
            *_times_until(
                lambda since_s: service.has_heard(sensors["events"], since_s),
                lambda since_s: service.has_whole_window(sum(sensors["sums"].values()), since_s),
            ),
        )


@contextmanager
def fault(stack: Stack, action: Action, container: Container) -> Iterator[None]:
    def kill() -> None:
        container.kill()
        container.wait()

    moves: dict[Action, tuple[Callable[[], None], Callable[[], None]]] = {
        "kill": (kill, container.start),
        "pause": (container.pause, container.unpause),
        "cut": (lambda: stack.cut(container), lambda: stack.heal(container)),
    }
    harm, repair = moves[action]
    harm()
    try:
        yield
    finally:
        repair()


def _times_until(*conditions: Callable[[float], bool]) -> list[float | None]:
    """Each condition is given the Unix time at which the wait began."""
    since_s, started = time.time(), time.monotonic()
    times: list[float | None] = [None] * len(conditions)
    while None in times and time.monotonic() - started < RECOVERY_TIMEOUT_S:
        time.sleep(0.2)
        for index, holds in enumerate(conditions):
            with suppress(OSError):  # the service may be the one that is starting
                if times[index] is None and holds(since_s):
                    times[index] = time.monotonic() - started
    return times
