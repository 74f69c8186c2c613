"""What an agent costs a Pi: bytes on the link, memory and start-up time. Needs Linux, Mosquitto and `ss`.

On the live link a minute is compressed to a slot. Heartbeats, acknowledgements and rounds count slots, the
keepalive is scaled to match, and a slot outlasts Linux's delayed ACK, so no two share a TCP segment. A live
run is too short to forget its start, so a month's bytes come from playback, which the live run checks.
"""

import math
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks.measure import cost, median_s, peak_mb, python, table
from hushwire.config import checked
from hushwire.settings import FleetSettings
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.agent import Writes
from hushwire_agent.core.outbox import ENTRY_SLOTS, Channel, Outbox
from hushwire_agent.runtime.journal import Journal
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_agent.sources import Feeds, Synthetic
from hushwire_testbed.demo import running
from hushwire_testbed.playback import Link, play_events
from hushwire_testbed.rivals import MESSAGE_BYTES, READING_BYTES
from tests.support.closed_broker import ClosedBroker
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually

LIVE_S = 30
LIVE_PERIOD_S = 0.1
KEEPALIVE_SLOTS = 20
FAST_PERIOD_S = 0.01
LEARNING_SLOTS = 2500
SLOTS_A_MONTH = 31 * 24 * 60
SLOTS_IN_70_DAYS = 70 * 24 * 60
HEADER_BYTES = 52
"""IPv4, and TCP with timestamps."""

ROOM = {"kind": "synthetic", "sensor_seed": 1, "period_slots": 1440}
EACH_MINUTE = FleetSettings(period_s=60, budget=0.1)
DEVICE = {"air": 0, "probe-1": 0, "probe-2": 0, "humidity": 1, "pressure": 2, "door": 3, "meter": 4}
"""Each sensor's fleet."""

BARE = python("import paho.mqtt.client, click, numpy")


def main(data: Path | None) -> None:
    with (
        tempfile.TemporaryDirectory() as name,
        ClosedBroker(Path(name), ["shed"]) as broker,
        Rig(Path(name), broker=broker, config={"broker": broker.by_password("hushwire")}) as rig,
    ):
        table(
            "Over TLS",
            ["Agent", "Measured", "Beside"],
            chain(month(), live_bytes(rig), start_up(rig), memory(rig)),
        )


def start_up(rig):
    """From exec until the agent tells systemd that it is ready."""
    address = rig.folder / "notify"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        mock.patch.dict("os.environ", NOTIFY_SOCKET=str(address)),
    ):
        systemd.bind(str(address))

        def start():
            process = rig.agent_process("absent", "shed", {"air": ROOM}, broker=rig.broker.by_tls("shed"))
            systemd.recv(100)
            process.kill()

        yield "start-up, s", median_s(start), median_s(lambda: subprocess.run(BARE, check=True))


def room(slots, digits):
    read = Synthetic(**ROOM).open(Feeds()).read
    return [round(read(slot), digits) for slot in range(slots)]


def memory(rig):
    """Each agent reads with no link until its forecasters have learned, and then delivers what it holds."""
    cases = {"7 sensors": (1, False), "70 days buffered": (1, True), "70 sensors": (10, False)}
    with Relay(("127.0.0.1", rig.broker.tls_port)) as relay, ExitStack() as started:
        devices = []
        for copies, is_buffered in cases.values():
            devices.append(device := Device(rig, f"device{len(devices)}", relay, copies))
            started.enter_context(device.process)
            eventually(device.stored)
            device.process.stop()
            if is_buffered:
                device.fill_buffer(room(SLOTS_IN_70_DAYS, digits=17))
        relay.is_cut = True
        for device in devices:
            device.process.start()
        time.sleep(LEARNING_SLOTS * FAST_PERIOD_S)
        relay.is_cut = False
        for device in devices:
            eventually(device.has_caught_up, 300)
        for case, device in zip(cases, devices, strict=True):
            yield f"peak MB, {case}", peak_mb(device.process.process.pid), cost(BARE).peak_mb


class Device:
    def __init__(self, rig, name, relay, copies):
        self._rig, self._held = rig, 0
        self._fleets = {
            f"{sensor}{k}": f"{name}-{number}" for k in range(copies) for sensor, number in DEVICE.items()
        }
        for fleet in set(self._fleets.values()):
            rig.fleet(fleet, period_s=FAST_PERIOD_S)
        sensors = {sensor: ROOM | {"fleet": fleet} for sensor, fleet in self._fleets.items()}
        broker = rig.broker.by_tls("shed") | {"port": relay.port}
        self.process = rig.agent_process(self._fleets["air0"], "shed", sensors, broker=broker)

    def stored(self):
        return sum(
            self._rig.get(f"/{fleet}")["counters"].get("readings", 0) for fleet in set(self._fleets.values())
        )

    def has_caught_up(self):
        return self.stored() > len(self._fleets) * (self._held + LEARNING_SLOTS)

    def fill_buffer(self, values):
        """As if every sensor had read these, one a minute, until an hour ago."""
        self._held, first_slot = len(values), int(time.time() / 60) - len(values) - 60
        with closing(Journal(self._rig.folder / f"{self._fleets['air0']}+shed.db")) as journal:
            outbox = Outbox(journal.entries())
            outbox.limits = dict.fromkeys(self._fleets.values(), math.inf)
            for start in range(0, len(values), ENTRY_SLOTS):
                some = values[start : start + ENTRY_SLOTS]
                for sensor, fleet in self._fleets.items():
                    outbox.add(
                        Channel(fleet, sensor, 60.0), first_slot + start + len(some), some, unplaced=False
                    )
            journal.record(Writes(outbox.drain(), {}))


def live_bytes(rig):
    """The same readings through a live agent and through playback, from the first packet on."""
    values = room(2000, digits=2)
    (path := rig.folder / "room.csv").write_text("air\n" + "".join(f"{value}\n" for value in values))
    rig.fleet("live", period_s=LIVE_PERIOD_S, budget=EACH_MINUTE.budget)
    own = rig.agent_config(
        "live", "shed", {"air": {"kind": "csv", "path": path}}, broker=rig.broker.by_tls("shed")
    )
    # Shorter than a config may ask for.
    keepalive = {"keepalive_s": round(KEEPALIVE_SLOTS * LIVE_PERIOD_S)}
    before, runner = (
        own_ports(rig),
        AgentLoop(checked(AgentConfig, own, "benchmark").model_copy(update=keepalive)),
    )
    with running(runner):
        eventually(lambda: runner.agent.welcome)
        (port,) = own_ports(rig) - before
        time.sleep(LIVE_S)
        fleet = runner.agent.fleets["live"]
        readings, kernel = fleet.events["air"].read_slot - fleet.first_slot + 1, wire_bytes(port)
    played = played_bytes(values[: readings + 1], 60 * KEEPALIVE_SLOTS)[:-1]  # the last slot has the goodbye
    yield "bytes of a short playback", int(played.sum()), kernel


def month():
    """The peer sends each reading in a message of its own."""
    every_mb = SLOTS_A_MONTH * (MESSAGE_BYTES + READING_BYTES) / 1e6
    cases = ("two decimals", 2, None), ("with a 6,000 s keepalive", 2, 6000), ("doubles", 17, None)
    for name, digits, keepalive_s in cases:
        total = played_bytes(room(SLOTS_A_MONTH, digits), keepalive_s).sum()
        yield f"MB a month, {name}", total / 1e6, every_mb


def played_bytes(values, keepalive_s=None):
    return play_events(np.array(values)[:, None], EACH_MINUTE, link=Link(keepalive_s=keepalive_s)).slot_bytes


def own_ports(rig):
    connections = psutil.Process().net_connections("tcp")
    return {each.laddr.port for each in connections if each.raddr and each.raddr.port == rig.broker.tls_port}


def wire_bytes(port):
    """The kernel's own counts for the connection from this port, with each segment's headers."""
    listing = subprocess.check_output(["ss", "-tinH", f"src 127.0.0.1:{port}"], text=True)
    count = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", listing)}
    return (
        count["bytes_sent"] + count["bytes_received"] + HEADER_BYTES * (count["segs_out"] + count["segs_in"])
    )
