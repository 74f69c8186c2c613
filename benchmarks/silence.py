"""How soon live values go when the broker does, and come back when the service's clock has stepped."""

import contextlib
import json
import os
import random
import sqlite3
import tempfile
import time
from datetime import datetime
from pathlib import Path
from unittest import mock

from benchmarks.measure import table
from hushwire_testbed.brokers import start_broker
from tests.support.faketime import LIBRARY, WallClock
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually

UPTIME = {"kind": "file", "path": "/proc/uptime", "pattern": r"^(\S+)"}
CLOCK_ERRORS_S = 8, -20, 3600, 0
WINDOW = 4


def main(_data: Path | None) -> None:
    faults = "broker killed", "connection reset", "cut silently", "database locked"
    table(
        "Seconds from the service's trouble to no live value",
        ["Trouble", "REST", "Metrics", "MQTT"],
        map(longest_outage, faults),
    )
    if LIBRARY:
        header = ["Period s", "Live value, slots", "First whole window read, windows", "and shown in REST"]
        table("From a step of the service's clock", header, map(steps, (1.0, 0.1)))


def first_true_s(probes):
    """Seconds until each probe is true."""
    began, found = time.monotonic(), {}
    while len(found) < len(probes):
        assert time.monotonic() < began + 120
        found |= {probe: time.monotonic() - began for probe in probes if probe not in found and probe()}
        time.sleep(0.01)
    return [found[probe] for probe in probes]


def longest_outage(fault):
    """Mosquitto looks for dead clients only every few seconds, so a silent cut is tried several times."""
    trials = [outage(fault, wait_s) for wait_s in (range(6) if fault == "cut silently" else [0])]
    return fault, *map(max, zip(*trials, strict=True))


def outage(fault, wait_s):
    """Only the service's link goes through the relay. A killed broker has no subscribers to mislead."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(start_broker(folder))
        relay = stack.enter_context(Relay(("127.0.0.1", broker.port)))
        config = {
            "broker": {"port": broker.port if fault == "broker killed" else relay.port},
            "republish": {"prefix": "out"},
        }
        rig = stack.enter_context(Rig(folder, broker=broker, config=config))
        rig.fleet("f", period_s=1)
        rig.agent_process("f", "pi", {"up": UPTIME})
        link, retained = rig.link("out/#"), {}

        def mqtt():
            """As Home Assistant sees it: both the instance and the sensor must be available."""
            retained.update((topic.split("/")[1], payload) for topic, payload, _ in link.poll(0))
            is_available = retained.get("status") == retained.get("availability") == b"online"
            return not is_available or json.loads(retained.get("estimates", "{}")).get("value") is None

        def rest():
            return all(each["value"] is None for each in rig.get("/f/estimates")["estimates"])

        def metrics():
            return "hushwire_estimate_value{" not in rig.http.get("/metrics").text

        eventually(lambda: not (rest() or metrics() or mqtt()))
        time.sleep(wait_s)
        if fault == "broker killed":
            broker.kill()
            return *first_true_s([rest, metrics]), "no broker"
        if fault == "database locked":
            connection = stack.enter_context(contextlib.closing(sqlite3.connect(rig.database)))
            connection.execute("BEGIN IMMEDIATE")
        else:
            relay.is_cut = True
        if fault == "connection reset":
            relay.drop()
        return first_true_s([rest, metrics, mqtt])


def steps(period_s):
    with tempfile.TemporaryDirectory() as name, start_broker(folder := Path(name)) as broker:
        clock = WallClock(folder)
        with mock.patch.dict(os.environ, clock.environment):
            rig = Rig(folder, broker=broker)
        with rig:
            rig.fleet("f", period_s=period_s)
            rig.fleet("s", period_s=period_s, mode="sums", window=WINDOW)
            rig.agent_process("f", "pi", {"up": UPTIME, "sum": UPTIME | {"fleet": "s"}})
            recovery_s(rig, 0, period_s)
            found, rng = [], random.Random(0)
            for error_s in CLOCK_ERRORS_S:
                time.sleep(rng.random())
                clock.set(error_s)
                found.append(recovery_s(rig, error_s, period_s))
    live_s, read_s, shown_s = map(max, zip(*found, strict=True))
    return period_s, live_s / period_s, read_s / period_s / WINDOW, shown_s / period_s / WINDOW


def recovery_s(rig, error_s, period_s):
    """Until REST has a reading by the new clock, until a window has been read, and until REST has that."""
    since_s, confirmed_s = time.time() + error_s, {}

    def is_live(fleet):
        (estimate,) = rig.get(f"/{fleet}/estimates")["estimates"] or [{"value": None}]
        if estimate["value"] is None:
            return False
        confirmed_s[fleet] = datetime.fromisoformat(estimate["confirmed_until"]).timestamp()
        return since_s - period_s < confirmed_s[fleet] < time.time() + error_s + period_s

    live_s, shown_s = first_true_s([lambda: is_live("f"), lambda: is_live("s")])
    return live_s, confirmed_s["s"] - since_s, shown_s
